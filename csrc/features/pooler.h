#pragma once

#include <algorithm>
#include <vector>

#include "core/context.h"
#include "kernels/kernels.h"

namespace fastelm {

// Pools one image's maps as their rows go by, so that no map is ever stored.
template <class Code>
class Pooler {
 public:
  Pooler(const PrecisionKernels<Code>& kernels, const ImageGeometry& geometry)
      : kernels_(kernels),
        g_(geometry),
        depth_(round_up(g_.filters, kPoolingLanes)),
        sums_(memory_.reserve<Real<Code>>(g_.pools() * depth_)) {}

  void clear() { std::fill_n(sums_, g_.pools() * depth_, 0); }

  // Adds row y of the maps of some filters, from `first` on, to every window that covers it.
  void add_row(Index y, Index sign, Index first, Matrix<const Real<Code>> terms) {
    const Window& window = g_.window;
    const Index top = window.first_over(y), bottom = window.end_over(y, g_.map_rows());
    if (top >= bottom) return;
    const Index col_stride = g_.signs * depth_, row_stride = g_.pooled_cols() * col_stride;
    Real<Code>* corner = sums_ + top * row_stride + sign * depth_ + first;
    kernels_.pool_row(terms, window,
                      {corner, bottom - top, g_.pooled_cols(), row_stride, col_stride});
  }

  // Features go by row, then column, then sign, then filter.
  void encode(Pooling pooling, const Real<Code>* offset, const Real<Code>* gain, Code* codes) {
    for (Index i = 1; depth_ != g_.filters && i < g_.pools(); ++i) {
      memmove(sums_ + i * g_.filters, sums_ + i * depth_, g_.filters * sizeof *sums_);
    }
    kernels_.encode_pooled(pooling, g_.window, sums_, offset, gain, g_.features(), codes);
  }

 private:
  const PrecisionKernels<Code>& kernels_;
  const ImageGeometry g_;
  const Index depth_;
  Buffer memory_;
  Real<Code>* sums_;
};

// Square-root pooling alone, of maps that are stored: one image's to a row of `maps`. The geometry
// is that of a convolution with filters of size 1.
template <class T>
void sqrt_pool(Context& context, const PrecisionKernels<T>& kernels, const ImageGeometry& g,
               Matrix<const T> maps, Matrix<T> pooled) {
  constexpr Index kTaskImages = 8;
  const std::vector<T> zeros(g.features(), 0), ones(g.features(), 1);
  const int workers = context.workers_for(double(maps.rows) * double(maps.cols));
  context.parallel_for(ceil_div(maps.rows, kTaskImages), workers, [&](Index task, int) {
    Pooler<T> pooler(kernels, g);
    const Index depth = round_up(g.filters, kPoolingLanes);
    std::vector<T> squares(g.width * depth);
    for (Index i = task * kTaskImages; i < std::min((task + 1) * kTaskImages, maps.rows); ++i) {
      pooler.clear();
      const T* value = maps.row(i);
      for (Index y = 0; y < g.height; ++y) {
        for (Index x = 0; x < g.width; ++x, value += g.filters) {
          for (Index f = 0; f < g.filters; ++f) squares[x * depth + f] = value[f] * value[f];
        }
        pooler.add_row(y, 0, 0, row_major(squares.data(), g.width, depth).view());
      }
      pooler.encode(Pooling::kSqrt, zeros.data(), ones.data(), pooled.row(i));
    }
  });
}

}  // namespace fastelm
