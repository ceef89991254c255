// What comes before and after the GEMM of a dense layer. The arithmetic is the CPU's, from math/.
#pragma once

#include "cuda/grid.cuh"
#include "math/activation.h"
#include "math/random.h"
#include "math/rounding.h"

namespace fastelm::cuda {

__global__ void draw_rows(Distribution distribution, std::uint64_t seed, Matrix<float> out) {
  for_each(out.rows, out.cols, [&](Index i, Index j) {
    out(i, j) = math::draw(distribution, math::row_key(seed, i), j);
  });
}

// As in features/columns.h, with a row of `lows` and `highs` for each block to widen. The two rows
// of `scaling` are centre and gain.
template <class Input>
__global__ void survey_rows(Matrix<const Input> x, Matrix<const double> scaling,
                            Matrix<double> lows, Matrix<double> highs, double* distances) {
  for (Index top = Index(blockIdx.x) * kThreads; top < x.rows; top += Index(gridDim.x) * kThreads) {
    const auto some = x.some_rows(top, kThreads);
    for (Index j = threadIdx.x; j < x.cols; j += kThreads) {
      double low = lows(blockIdx.x, j), high = highs(blockIdx.x, j);
      for (Index i = 0; i < some.rows; ++i) {
        const double value = some(i, j);
        low = value < low ? value : low;
        high = value > high ? value : high;
      }
      lows(blockIdx.x, j) = low;
      highs(blockIdx.x, j) = high;
    }
    if (threadIdx.x >= some.rows) continue;
    double distance = 0;
    for (Index j = 0; j < x.cols; ++j) {
      const double z = (some(threadIdx.x, j) - scaling(0, j)) * scaling(1, j);
      distance += z * z > 0 ? z * z : 0;
    }
    distances[top + threadIdx.x] = distance;
  }
}

// Standardises row i of x into `digits` rows of `lines`, and gives it a unit, in which its length
// is 1 if `normalises`. Sets `refused` if a value is not finite. A block takes a row.
template <class Input, class Code>
__global__ void read_rows(Matrix<const Input> x, const double* centre, const double* gain,
                          int digits, int levels, bool normalises, Matrix<Code> lines,
                          Real<Code>* units, int* refused) {
  for (Index i = blockIdx.x; i < x.rows; i += gridDim.x) {
    const auto value = [&](Index j) {
      return math::standardise<Real<Code>>(x(i, j), centre[j], gain[j]);
    };
    Real<Code> largest = 0, unit = 1;
    for (Index j = threadIdx.x; j < x.cols; j += kThreads) {
      const Real<Code> v = value(j);
      if (!is_finite(v)) *refused = 1;
      largest = math::max(largest, math::max(v, -v));
      if constexpr (!kRounded<Code>) lines(i, j) = v;
    }
    if constexpr (kRounded<Code>) {
      unit = math::row_unit(float(block_max(largest)), levels);
      const float per_unit = 1 / unit;
      for (Index j = threadIdx.x; j < x.cols; j += kThreads) {
        lines(i * digits, j) = math::first_digit(value(j) * per_unit);
        if (digits == 2) lines(i * digits + 1, j) = math::second_digit(value(j) * per_unit);
      }
    }
    if (normalises) {
      double squares = 0;  // of the values that this thread has written
      for (Index j = threadIdx.x; j < x.cols; j += kThreads) {
        squares += double(lines(i * digits, j)) * double(lines(i * digits, j));
      }
      unit = math::normalising_unit<Real<Code>>(block_sum(squares));
    }
    if (threadIdx.x == 0) units[i] = unit;
  }
}

// The four rows of `neurons` are unit, bias, offset and gain: see Neurons in kernels/kernels.h.
template <class Code>
__global__ void activate(Matrix<const Sum<Code>> sums, int digits, const Real<Code>* row_units,
                         Matrix<const Real<Code>> neurons, Activation activation,
                         Matrix<Code> codes) {
  for_each(codes.rows, codes.cols, [&](Index i, Index j) {
    auto sum = Real<Code>(sums(i * digits, j));
    if constexpr (kRounded<Code>) {
      if (digits == 2) sum = math::join_digits(sums(2 * i, j), sums(2 * i + 1, j));
    }
    const Real<Code> z = sum * row_units[i] * neurons(0, j) + neurons(1, j);
    codes(i, j) = math::encode<Code>(math::activate(activation, z), neurons(2, j), neurons(3, j));
  });
}

}  // namespace fastelm::cuda
