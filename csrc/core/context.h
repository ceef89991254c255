#pragma once

#include <chrono>
#include <functional>
#include <vector>

#include "core/buffer.h"

namespace fastelm {

// What one fit or prediction may use: threads, scratch memory and a way to be stopped. A context
// serves one caller at a time.
class Context {
 public:
  // `check_interrupt` throws to abandon the work. Only the calling thread runs it.
  explicit Context(int threads, void (*check_interrupt)() = nullptr);
  ~Context();

  // How many threads a job of about this many vector instructions can keep busy.
  int workers_for(double instructions) const;

  // Runs body(task, worker) for each task, in any order. `worker` is below `workers`, and no two
  // tasks have the same one at once. The first exception stops the rest and is rethrown.
  void parallel_for(Index tasks, int workers, const std::function<void(Index, int)>& body);

  // Cheap enough to call between any two steps of a long job.
  void poll();

  // Memory that is a worker's own during a `parallel_for`.
  Buffer& scratch_of(int worker) { return scratch_[worker]; }

  Buffer left, right, digits, partial;

 private:
  int threads_;
  std::vector<Buffer> scratch_;
  void (*check_interrupt_)();
  std::chrono::steady_clock::time_point last_poll_;
};

}  // namespace fastelm
