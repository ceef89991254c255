// What cuBLAS does not do for the statistics: packing, and exact accumulation.
#pragma once

#include "cuda/grid.cuh"

namespace fastelm::cuda {

inline constexpr int kPackSide = 64;

// Copies `source` to the corner of `lines`, and zeroes the rest. It goes through shared memory, so
// that reads and writes both coalesce when the copy is a transposition.
template <class T>
__global__ void pack(Matrix<const T> source, Matrix<T> lines) {
  __shared__ T tile[kPackSide][kPackSide + 4];
  const Index across = ceil_div(lines.cols, kPackSide);
  const bool transposing = source.col_stride != 1;
  for (Index task = blockIdx.x; task < ceil_div(lines.rows, kPackSide) * across;
       task += gridDim.x) {
    const Index top = task / across * kPackSide, left = task % across * kPackSide;
    for (int t = threadIdx.x; t < kPackSide * kPackSide; t += kThreads) {
      const int slow = t / kPackSide, fast = t % kPackSide;
      const int i = transposing ? fast : slow, j = transposing ? slow : fast;
      tile[i][j] = top + i < source.rows && left + j < source.cols ? source(top + i, left + j) : 0;
    }
    __syncthreads();
    for (int t = threadIdx.x; t < kPackSide * kPackSide; t += kThreads) {
      const int i = t / kPackSide, j = t % kPackSide;
      if (top + i < lines.rows && left + j < lines.cols) lines(top + i, left + j) = tile[i][j];
    }
    __syncthreads();
  }
}

// total += weight * sums. 32-bit integers stay exact in the 53 bits of a double, as on the CPU.
template <class T>
__global__ void accumulate(Matrix<const T> sums, double weight, Matrix<double> total) {
  for_each(total.rows, total.cols,
           [&](Index i, Index j) { total(i, j) += weight * double(sums(i, j)); });
}

// Copies the lower triangle to the upper one.
__global__ void mirror(Matrix<double> square) {
  for_each(square.rows, square.cols, [&](Index i, Index j) {
    if (j < i) square(j, i) = square(i, j);
  });
}

// See solve/cholesky.h. The three rows of `terms` are scale, u and v.
__global__ void assemble(Matrix<const double> gram, Matrix<const double> terms, double ridge,
                         Matrix<double> out) {
  for_each(out.rows, out.cols, [&](Index i, Index j) {
    if (j > i) return;
    const double correction = terms(1, i) * terms(2, j) + terms(2, i) * terms(1, j);
    out(i, j) = terms(0, i) * terms(0, j) * gram(i, j) - correction + (i == j ? ridge : 0);
  });
}

}  // namespace fastelm::cuda
