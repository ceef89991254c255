// Works the thread pool from several callers at once, for ThreadSanitizer to watch.
#include <atomic>
#include <cstdio>
#include <numeric>
#include <stdexcept>
#include <thread>
#include <vector>

#include "core/context.h"

using namespace fastelm;

namespace {

// Plain counters, so that two tasks with one worker number, or a late write, are a data race.
bool every_task_runs_once(Context& context, Index tasks, int workers) {
  std::vector<Index> runs(tasks), by_worker(workers);
  context.parallel_for(tasks, workers, [&](Index task, int worker) {
    ++runs[task];
    std::this_thread::yield();
    ++by_worker[worker];
  });
  return runs == std::vector<Index>(tasks, 1) &&
         std::accumulate(by_worker.begin(), by_worker.end(), Index(0)) == tasks;
}

bool a_failure_is_rethrown(Context& context, Index tasks, int workers) {
  try {
    context.parallel_for(tasks, workers, [](Index task, int) {
      if (task % 3 == 0) throw std::runtime_error("stop");
    });
  } catch (const std::runtime_error&) {
    return true;
  }
  return false;
}

}  // namespace

int main() {
  std::atomic<int> failures{0};
  std::vector<std::thread> callers;
  for (int caller = 0; caller < 3; ++caller) {
    callers.emplace_back([&] {
      Context context(5);
      for (int round = 0; round < 2000; ++round) {
        failures += !every_task_runs_once(context, 1 + round % 37, 1 + round % 5);
        failures += !a_failure_is_rethrown(context, 1 + round % 37, 1 + round % 5);
        // Long enough for the workers to stop spinning and sleep.
        if (round % 100 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
      }
    });
  }
  for (std::thread& caller : callers) caller.join();
  std::printf("thread pool: %s\n", failures ? "WRONG" : "ok");
  return failures != 0;
}
