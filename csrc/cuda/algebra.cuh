// What cuBLAS does not do for the statistics: packing, exact accumulation and mixed products.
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

inline constexpr int kProductRows = 32, kProductCols = 16, kSlices = kThreads / kProductRows;

// total += weight * codes * factors, in double precision, for thin factors such as targets. The
// threads of a row each sum a slice of it, and the slices are added in a fixed order.
template <class Code>
__global__ void add_product(Matrix<const Code> codes, Matrix<const double> factors, double weight,
                            Matrix<double> total) {
  __shared__ double partial[kProductCols][kSlices][kProductRows];
  const int lane = threadIdx.x % kProductRows, slice = threadIdx.x / kProductRows;
  const Index across = ceil_div(total.cols, kProductCols), depth = ceil_div(codes.cols, kSlices);
  for (Index task = blockIdx.x; task < ceil_div(total.rows, kProductRows) * across;
       task += gridDim.x) {
    const Index i = task / across * kProductRows + lane, first = task % across * kProductCols;
    const int count = i < total.rows ? int(math::min<Index>(kProductCols, total.cols - first)) : 0;
    const Index end = count ? math::min((slice + 1) * depth, codes.cols) : 0;
    double sums[kProductCols] = {};
    for (Index k = slice * depth; k < end; ++k) {
      const double code = codes(i, k), *row = factors.row(k) + first;
      FASTELM_UNROLL for (int j = 0; j < kProductCols; ++j) {
        if (j < count) sums[j] += code * row[j];
      }
    }
    FASTELM_UNROLL for (int j = 0; j < kProductCols; ++j) partial[j][slice][lane] = sums[j];
    __syncthreads();
    for (int j = slice; j < count; j += kSlices) {
      double sum = 0;
      for (int s = 0; s < kSlices; ++s) sum += partial[j][s][lane];
      total(i, first + j) += weight * sum;
    }
    __syncthreads();
  }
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
