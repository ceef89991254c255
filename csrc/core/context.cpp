#include "core/context.h"

#include <algorithm>
#include <atomic>
#include <exception>

#include "core/thread_pool.h"

namespace fastelm {
namespace {

constexpr double kInstructionsPerWorker = 4e5;  // about as long as it takes to wake a thread
constexpr std::chrono::milliseconds kPollInterval{100};

// Small scratch passes from one context to the next: for a small fit, faulting in fresh pages takes
// longer than the arithmetic.
thread_local Buffer spare_left, spare_right, spare_scratch;

}  // namespace

Context::Context(int threads, void (*check_interrupt)())
    : threads_(std::max(threads, 1)),
      scratch_(threads_),
      check_interrupt_(check_interrupt),
      last_poll_(std::chrono::steady_clock::now()) {
  left.adopt_if_small(spare_left);
  right.adopt_if_small(spare_right);
  scratch_[0].adopt_if_small(spare_scratch);
}

Context::~Context() {
  spare_left.adopt_if_small(left);
  spare_right.adopt_if_small(right);
  spare_scratch.adopt_if_small(scratch_[0]);
}

int Context::workers_for(double instructions) const {
  return int(std::clamp(instructions / kInstructionsPerWorker, 1.0, double(threads_)));
}

void Context::poll() {
  const auto now = std::chrono::steady_clock::now();
  if (!check_interrupt_ || now - last_poll_ < kPollInterval) return;
  last_poll_ = now;
  check_interrupt_();
}

void Context::parallel_for(Index tasks, int workers, const std::function<void(Index, int)>& body) {
  std::atomic<Index> next{0};
  std::atomic<bool> failed{false};
  std::exception_ptr failure;
  const auto work = [&](int worker) {
    try {
      for (Index task; !failed && (task = next++) < tasks;) {
        body(task, worker);
        if (worker == 0) poll();
      }
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  };
  if (workers > 1 && tasks > 1) {
    run_on_pool(int(std::min<Index>(workers, tasks)), work);
  } else {
    work(0);
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace fastelm
