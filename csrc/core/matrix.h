// Views of memory that someone else owns. They check nothing: the bindings validate shapes once.
#pragma once

#include <cstddef>

#include "math/elementary.h"

namespace fastelm {

using Index = std::ptrdiff_t;

FASTELM_INLINE constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
FASTELM_INLINE constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }

// Strides count elements, and may be negative.
template <class T>
struct Matrix {
  T* data;
  Index rows, cols, row_stride, col_stride;

  FASTELM_INLINE T& operator()(Index i, Index j) const {
    return data[i * row_stride + j * col_stride];
  }
  FASTELM_INLINE T* row(Index i) const { return data + i * row_stride; }
  FASTELM_INLINE Matrix transposed() const { return {data, cols, rows, col_stride, row_stride}; }
  FASTELM_INLINE Matrix<const T> view() const { return {data, rows, cols, row_stride, col_stride}; }

  // Up to `count` rows or columns, stopping at the edge.
  FASTELM_INLINE Matrix some_rows(Index first, Index count) const {
    return {row(first), math::min(count, rows - first), cols, row_stride, col_stride};
  }
  FASTELM_INLINE Matrix some_cols(Index first, Index count) const {
    return transposed().some_rows(first, count).transposed();
  }
};

template <class T>
FASTELM_INLINE Matrix<T> row_major(T* data, Index rows, Index cols) {
  return {data, rows, cols, cols, 1};
}

// The lower triangle of a symmetric or triangular matrix, in half the memory of a square. It is a
// run of row-major panels of `block` rows, each as wide as its last row. What a panel holds above
// the diagonal is unspecified.
template <class T>
struct Triangle {
  T* data;
  Index size, block;

  Index panels() const { return ceil_div(size, block); }
  Index elements() const {
    const Matrix<T> last = panel(panels() - 1);
    return (last.data - data) + last.rows * last.cols;
  }
  Matrix<T> panel(Index p) const {
    const Index width = math::min(size, (p + 1) * block);
    return row_major(data + block * block * (p * (p + 1) / 2), width - p * block, width);
  }
  // From row i to the end of its panel.
  Matrix<T> from_row(Index i) const { return panel(i / block).some_rows(i % block, block); }
};

}  // namespace fastelm
