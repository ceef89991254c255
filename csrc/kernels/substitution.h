// The two products of a triangular solve with a few right sides, each of them a row of `x`. They
// read the factor once and in place, where BLAS would pack it. `V` is as in product.h, and can
// also `widen` floats as it loads them.
#pragma once

#include "kernels/kernels.h"

namespace fastelm {
namespace {

// A factor in single precision halves the memory to read, and the sums still keep all their digits.
template <class V, class Real>
FASTELM_INLINE typename V::Vector load_widened(const Real* values) {
  if constexpr (math::kSingle<Real>) {
    return V::widen(values);
  } else {
    return V::load(values);
  }
}

template <class V, int Rows, int Sides, class Real>
void subtract_dot_tile(Matrix<const Real> a, Matrix<const double> x, Matrix<double> out) {
  const double zero = 0;
  const Index whole = a.cols - a.cols % V::kLanes;
  typename V::Vector sums[Rows][Sides], own[Sides];
  FASTELM_UNROLL for (int t = 0; t < Rows * Sides; ++t) sums[t / Sides][t % Sides] =
      V::broadcast(&zero);
  for (Index j = 0; j < whole; j += V::kLanes) {
    FASTELM_UNROLL for (int k = 0; k < Sides; ++k) own[k] = V::load(x.row(k) + j);
    FASTELM_UNROLL for (int i = 0; i < Rows; ++i) {
      const auto values = load_widened<V>(a.row(i) + j);
      FASTELM_UNROLL for (int k = 0; k < Sides; ++k) {
        sums[i][k] = V::multiply_add(sums[i][k], values, own[k]);
      }
    }
  }
  FASTELM_UNROLL for (int t = 0; t < Rows * Sides; ++t) {
    const int i = t / Sides, k = t % Sides;
    double lanes[V::kLanes], total = 0;
    V::store(lanes, sums[i][k]);
    for (const double lane : lanes) total += lane;
    for (Index j = whole; j < a.cols; ++j) total += a.row(i)[j] * x.row(k)[j];
    out.row(k)[i] -= total;
  }
}

// Takes as many sides at a time as the registers hold, and falls through to fewer for the rest.
template <class V, int Rows, int Sides = V::kRows / 2 + 1, class Real>
void subtract_dot_rows(Matrix<const Real> a, Matrix<const double> x, Matrix<double> out) {
  for (; x.rows >= Sides; x = x.some_rows(Sides, x.rows), out = out.some_rows(Sides, out.rows)) {
    subtract_dot_tile<V, Rows, Sides>(a, x, out);
  }
  if constexpr (Sides > 1) subtract_dot_rows<V, Rows, Sides - 1>(a, x, out);
}

template <class V, class Real>
void subtract_dots(Matrix<const Real> a, Matrix<const double> x, Matrix<double> out) {
  Index i = 0;
  for (; i + 4 <= a.rows; i += 4)
    subtract_dot_rows<V, 4>(a.some_rows(i, 4), x, out.some_cols(i, 4));
  for (; i < a.rows; ++i) subtract_dot_rows<V, 1>(a.some_rows(i, 1), x, out.some_cols(i, 1));
}

template <class V, int Rows, class Real>
void subtract_multiple_rows(Matrix<const Real> a, Matrix<const double> x, Matrix<double> out) {
  double amounts[kFewSides][Rows];
  for (Index k = 0; k < x.rows; ++k) {
    for (int i = 0; i < Rows; ++i) amounts[k][i] = -x.row(k)[i];
  }
  Index j = 0;
  for (; j + V::kLanes <= a.cols; j += V::kLanes) {
    typename V::Vector values[Rows];
    FASTELM_UNROLL for (int i = 0; i < Rows; ++i) values[i] = load_widened<V>(a.row(i) + j);
    for (Index k = 0; k < x.rows; ++k) {
      auto sum = V::load(out.row(k) + j);
      FASTELM_UNROLL for (int i = 0; i < Rows; ++i) {
        sum = V::multiply_add(sum, V::broadcast(&amounts[k][i]), values[i]);
      }
      V::store(out.row(k) + j, sum);
    }
  }
  for (; j < a.cols; ++j) {
    for (Index k = 0; k < x.rows; ++k) {
      for (int i = 0; i < Rows; ++i) out.row(k)[j] += amounts[k][i] * a.row(i)[j];
    }
  }
}

template <class V, class Real>
void subtract_multiples(Matrix<const Real> a, Matrix<const double> x, Matrix<double> out) {
  Index i = 0;
  for (; i + 8 <= a.rows; i += 8)
    subtract_multiple_rows<V, 8>(a.some_rows(i, 8), x.some_cols(i, 8), out);
  for (; i < a.rows; ++i) subtract_multiple_rows<V, 1>(a.some_rows(i, 1), x.some_cols(i, 1), out);
}

}  // namespace
}  // namespace fastelm
