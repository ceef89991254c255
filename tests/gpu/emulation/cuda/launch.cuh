// Stands in for csrc/cuda/launch.cuh, so that the kernels compile as C++ and run on the CPU.
//
// Blocks run one after another. A block's threads are fibres that take turns from one barrier to
// the next, forwards in one block and backwards in the next, so that a missing barrier shows as a
// wrong result. Grids are capped, so that every kernel's loop over its work is exercised.
#pragma once

#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <vector>

#define __global__
#define __device__
#define __shared__ static

inline struct {
  unsigned x;
} threadIdx, blockIdx, gridDim;

namespace emulation {

struct Fibre {
  jmp_buf place;
  bool started = false, finished = false;
  std::vector<char> stack = std::vector<char>(64 << 10);
};

inline std::vector<Fibre> fibres;
inline jmp_buf scheduler;
inline std::function<void()> kernel;

// _setjmp and _longjmp switch stacks without the system call that swapcontext makes.
__attribute__((noinline)) inline void yield() {
  if (!_setjmp(fibres[threadIdx.x].place)) _longjmp(scheduler, 1);
}

[[noreturn]] inline void serve() {
  for (;;) {
    kernel();
    fibres[threadIdx.x].finished = true;
    yield();
  }
}

// Runs thread threadIdx.x to its next barrier, or to its end.
__attribute__((noinline)) inline void resume() {
  if (_setjmp(scheduler)) return;
  Fibre& fibre = fibres[threadIdx.x];
  if (fibre.started) _longjmp(fibre.place, 1);
  fibre.started = true;
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {fibres[threadIdx.x].stack.data(), 0, fibres[threadIdx.x].stack.size()};
  makecontext(&context, serve, 0);
  setcontext(&context);
}

inline void run_block(unsigned threads, bool backwards) {
  for (unsigned finished = 0; finished < threads;) {
    for (unsigned turn = 0; turn < threads; ++turn) {
      threadIdx.x = backwards ? threads - 1 - turn : turn;
      fibres[threadIdx.x].finished = false;
      resume();
      finished += fibres[threadIdx.x].finished;
    }
    if (finished % threads != 0) {
      fibres.clear();
      throw std::logic_error("only some threads of a block reached a barrier");
    }
  }
}

}  // namespace emulation

inline void __syncthreads() { emulation::yield(); }

namespace fastelm::cuda {

template <class... Parameters, class... Arguments>
void launch_grid(void (*kernel)(Parameters...), unsigned blocks, unsigned threads, std::uintptr_t,
                 Arguments... arguments) {
  emulation::kernel = [&] { kernel(arguments...); };
  emulation::fibres.resize(threads);
  gridDim.x = std::min(blocks, 3u);
  for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) {
    emulation::run_block(threads, blockIdx.x % 2);
  }
}

}  // namespace fastelm::cuda
