// Codes times a thin matrix of doubles, such as targets. cuBLAS has no product of mixed types.
#pragma once

#include <cmath>

#include "cuda/grid.cuh"

namespace fastelm::cuda {

// A block's tile of the result, and how much of the depth it holds at a time. Half of its threads
// take the first eight columns of a row, and half the others.
inline constexpr int kProductRows = 128, kProductCols = 16, kProductDepth = 32;

template <class Code>
struct alignas(16) Wide {
  static constexpr int kSize = 16 / sizeof(Code);
  Code codes[kSize];
};

// Calls put(i, j, source(i, j)) over Rows x Cols, with 0 beyond the edges. Loads take 16 bytes of
// a row wherever its layout allows.
template <int Rows, int Cols, class Code, class Put>
__device__ void load_tile(Matrix<const Code> source, Put put) {
  constexpr int kSize = Wide<Code>::kSize, kAcross = Cols / kSize;
  for (int t = threadIdx.x; t < Rows * kAcross; t += kThreads) {
    const int i = t / kAcross, j = t % kAcross * kSize;
    Wide<Code> wide{};
    if (i < source.rows && j < source.cols) {
      const Code* first = &source(i, j);
      if (source.col_stride == 1 && j + kSize <= source.cols && std::uintptr_t(first) % 16 == 0) {
        wide = *reinterpret_cast<const Wide<Code>*>(first);
      } else {
        FASTELM_UNROLL for (int k = 0; k < kSize; ++k) {
          if (j + k < source.cols) wide.codes[k] = source(i, j + k);
        }
      }
    }
    FASTELM_UNROLL for (int k = 0; k < kSize; ++k) put(i, j + k, wide.codes[k]);
  }
}

// `sums` is a stack of matrices, one for each slice of the depth, and each gains weight * codes *
// factors over its slice. No two blocks share a sum, so the result does not depend on their order.
template <class Code>
__global__ void add_product(Matrix<const Code> codes, Matrix<const double> factors, double weight,
                            bool squared, Matrix<double> sums) {
  constexpr int kOwn = kProductCols * kProductRows / kThreads;
  __shared__ double left[kProductDepth][kProductRows + 1], right[kProductDepth][kProductCols];
  const int lane = threadIdx.x % kProductRows, own = threadIdx.x / kProductRows * kOwn;
  const Index down = ceil_div(codes.rows, kProductRows), across = ceil_div(sums.cols, kProductCols);
  const Index slices = sums.rows / codes.rows;
  const Index depth = round_up(ceil_div(codes.cols, slices), kProductDepth);
  const auto value = [&](double code) { return squared ? code * code : code; };

  for (Index task = blockIdx.x; task < slices * down * across; task += gridDim.x) {
    const Index first = task % across * kProductCols, top = task / across % down * kProductRows;
    const Index slice = task / across / down, end = math::min((slice + 1) * depth, codes.cols);
    const bool busy = top + lane < codes.rows && first + own < sums.cols;
    double totals[kOwn] = {};
    for (Index k = slice * depth; k < end; k += kProductDepth) {
      const auto tile = codes.some_rows(top, kProductRows).some_cols(k, kProductDepth);
      if (codes.col_stride == 1) {
        load_tile<kProductRows, kProductDepth>(
            tile, [&](int i, int j, Code c) { left[j][i] = value(c); });
      } else {
        load_tile<kProductDepth, kProductRows>(
            tile.transposed(), [&](int j, int i, Code c) { left[j][i] = value(c); });
      }
      load_tile<kProductDepth, kProductCols>(
          factors.some_rows(k, kProductDepth).some_cols(first, kProductCols),
          [&](int i, int j, double f) { right[i][j] = f; });
      __syncthreads();
      for (int d = 0; busy && d < kProductDepth; ++d) {
        FASTELM_UNROLL for (int j = 0; j < kOwn; ++j) {
          totals[j] = fma(left[d][lane], right[d][own + j], totals[j]);
        }
      }
      __syncthreads();
    }
    FASTELM_UNROLL for (int j = 0; j < kOwn; ++j) {
      if (busy && first + own + j < sums.cols) {
        sums(slice * codes.rows + top + lane, first + own + j) += weight * totals[j];
      }
    }
  }
}

}  // namespace fastelm::cuda
