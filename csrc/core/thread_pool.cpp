#include "core/thread_pool.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>

#ifndef _WIN32
#include <pthread.h>
#include <sched.h>
#endif

namespace fastelm {
namespace {

// Long enough to bridge the Python between two kernels, which is cheaper than sleeping and waking.
constexpr std::chrono::microseconds kSpin{300};

#ifdef __linux__
int current_cpu() { return sched_getcpu(); }

// When the other cores look busy, as they do while a BLAS pool spins after a call, Linux wakes a
// worker on the caller's own core and leaves it there. One step aside halves a short job's time.
void move_off(int cpu) {
  cpu_set_t allowed;
  if (cpu < 0 || cpu != current_cpu() || sched_getaffinity(0, sizeof allowed, &allowed)) return;
  cpu_set_t others = allowed;
  CPU_CLR(cpu, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0)
    sched_setaffinity(0, sizeof allowed, &allowed);
}
#else
int current_cpu() { return -1; }
void move_off(int) {}
#endif

class ThreadPool {
 public:
  void run(int workers, const std::function<void(int)>& job) {
    const std::unique_lock<std::mutex> turn(in_use_, std::try_to_lock);
    if (!turn) return job(0);
    grow(workers - 1);
    {
      const std::lock_guard<std::mutex> lock(mutex_);
      job_ = &job;
      caller_cpu_ = current_cpu();
      vacancies_ = workers - 1;
    }
    for (int i = 1; i < workers; ++i) posted_.notify_one();
    job(0);
    {
      const std::lock_guard<std::mutex> lock(mutex_);
      vacancies_ = 0;
    }
    wait(finished_, [&] { return running_ == 0; });
  }

 private:
  void grow(int threads) {
    try {
      for (; threads_ < threads; ++threads_) std::thread([this] { serve(); }).detach();
    } catch (const std::system_error&) {
      // The process may start no more threads; those it has do the work.
    }
  }

  template <class Ready>
  std::unique_lock<std::mutex> wait(std::condition_variable& signal, Ready ready) {
    const auto deadline = std::chrono::steady_clock::now() + kSpin;
    while (!ready() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    std::unique_lock<std::mutex> lock(mutex_);
    signal.wait(lock, ready);
    return lock;
  }

  [[noreturn]] void serve() {
    for (;;) {
      auto lock = wait(posted_, [&] { return vacancies_ > 0; });
      const int worker = vacancies_--, caller_cpu = caller_cpu_;
      const auto& job = *job_;
      ++running_;
      lock.unlock();
      move_off(caller_cpu);
      job(worker);
      lock.lock();
      if (--running_ == 0) finished_.notify_one();
    }
  }

  std::mutex in_use_, mutex_;
  std::condition_variable posted_, finished_;
  const std::function<void(int)>* job_ = nullptr;
  std::atomic<int> vacancies_{0}, running_{0};
  int threads_ = 0, caller_cpu_ = -1;
};

// Never destroyed: its threads outlive main(), and a forked child has the memory but not the
// threads, so it starts a pool of its own.
ThreadPool* pool = [] {
#ifndef _WIN32
  pthread_atfork(nullptr, nullptr, [] { pool = new ThreadPool; });
#endif
  return new ThreadPool;
}();

}  // namespace

void run_on_pool(int workers, const std::function<void(int)>& job) { pool->run(workers, job); }

}  // namespace fastelm
