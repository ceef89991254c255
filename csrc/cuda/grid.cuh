// Every kernel has blocks of kThreads in one dimension, and loops over its work, so that a grid of
// any size is correct.
#pragma once

#include "core/matrix.h"
#include "cuda/launch.cuh"

namespace fastelm::cuda {

inline constexpr int kThreads = 256;

template <class Kernel, class... Arguments>
void launch(Kernel kernel, Index blocks, std::uintptr_t stream, Arguments... arguments) {
  if (blocks <= 0) return;
  launch_grid(kernel, unsigned(math::min<Index>(blocks, 1 << 16)), kThreads, stream, arguments...);
}

// For kernels that use `for_each`.
inline constexpr Index kRun = 4 * kThreads;
inline Index blocks_for(Index rows, Index cols) { return rows * ceil_div(cols, kRun); }

// Calls body(i, j) for each element. A block takes a run of a row, so accesses along rows coalesce.
template <class Body>
__device__ void for_each(Index rows, Index cols, Body body) {
  const Index runs = ceil_div(cols, kRun);
  for (Index task = blockIdx.x; task < rows * runs; task += gridDim.x) {
    const Index i = task / runs, first = task % runs * kRun;
    for (Index j = first + threadIdx.x; j < math::min(first + kRun, cols); j += kThreads)
      body(i, j);
  }
}

// Combines the block's values. Every thread must call it, and every thread gets the result.
template <class Combine>
__device__ double block_reduce(double value, Combine combine) {
  __shared__ double values[kThreads];
  values[threadIdx.x] = value;
  __syncthreads();
  for (unsigned half = kThreads / 2; half > 0; half /= 2) {
    if (threadIdx.x < half) {
      values[threadIdx.x] = combine(values[threadIdx.x], values[threadIdx.x + half]);
    }
    __syncthreads();
  }
  const double result = values[0];
  __syncthreads();
  return result;
}

__device__ inline double block_max(double value) {
  return block_reduce(value, [](double a, double b) { return math::max(a, b); });
}

__device__ inline double block_sum(double value) {
  return block_reduce(value, [](double a, double b) { return a + b; });
}

template <class T>
__device__ bool is_finite(T value) {
  return value - value == 0;
}

}  // namespace fastelm::cuda
