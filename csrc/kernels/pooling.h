// The loops around a convolution. Like elementwise.h, but over kPoolingLanes filters at a
// time, so that a window's sum stays in a register.
#pragma once

#include "kernels/kernels.h"

namespace fastelm {
namespace {

// Calls loop(kind) with the pooling as a constant, so that each kind gets a loop of its own.
template <class Loop>
void with_constant(Pooling pooling, Loop loop) {
  switch (pooling) {
    case Pooling::kNone:
      return loop(std::integral_constant<Pooling, Pooling::kNone>());
    case Pooling::kSqrt:
      return loop(std::integral_constant<Pooling, Pooling::kSqrt>());
    case Pooling::kRectified:
      return loop(std::integral_constant<Pooling, Pooling::kRectified>());
  }
}

// out[i] = the sum of values[i + k * stride], for k below `terms`.
template <class Total>
void sum_shifted(const Total* values, Index terms, Index stride, Index count,
                 Total* __restrict out) {
  for (Index i = 0; i < count; ++i) out[i] = values[i];
  for (Index k = 1; k < terms; ++k) {
    for (Index i = 0; i < count; ++i) out[i] += values[i + k * stride];
  }
}

// Sums over a pixel's channels, then down, then across. Each loop runs over the whole image as one
// line, so it also sums the windows that wrap around an edge, which are never read.
template <class Code>
void normalise_patches(const Code* pixels, const ImageGeometry& g, double unit, double floor,
                       math::PatchTotal<Code>* scratch,
                       PixelScale<Real<Code>>* __restrict patches) {
  using Total = math::PatchTotal<Code>;
  const Index area = g.height * g.width, size = g.filter_size;
  const Index columns = g.map_rows() * g.width, corners = columns - size + 1;
  Total* __restrict sums = scratch;
  Total* __restrict squares = scratch + area;
  Total* __restrict down = scratch + 2 * area;
  for (Index i = 0; i < area; ++i) sums[i] = squares[i] = 0;
  for (Index c = 0; c < g.channels; ++c) {
    for (Index i = 0; i < area; ++i) {
      const Total code = pixels[i * g.channels + c];
      sums[i] += code;
      squares[i] += code * code;
    }
  }
  const auto sum_patches = [&](Total* totals) {
    sum_shifted(totals, size, g.width, columns, down);
    sum_shifted(down, size, 1, corners, totals);
  };
  sum_patches(sums);
  sum_patches(squares);
  const Index count = size * size * g.channels;
  for (Index i = 0; i < corners; ++i) {
    patches[i] = math::normalised_scale<Real<Code>>(sums[i], squares[i], count, unit, floor);
  }
}

template <class Code>
void respond(const Sum<Code>* sums, Index positions, Filters<Code> filters,
             const PixelScale<Real<Code>>* patches, Real<Code>* terms) {
  with_constant(filters.pooling, [=](auto pooling) {
    Real<Code>* __restrict positive = terms;
    Real<Code>* __restrict negative = terms + positions * kMaxTileCols;
    for (Index first = 0; first < filters.count; first += kPoolingLanes) {
      Real<Code> total[kPoolingLanes], unit[kPoolingLanes];
      memcpy(total, filters.total + first, sizeof total);
      memcpy(unit, filters.unit + first, sizeof unit);
      for (Index x = 0, at = first; x < positions; ++x, at += kMaxTileCols) {
        const PixelScale<Real<Code>> patch = patches[x];
        FASTELM_VECTOR for (Index f = 0; f < kPoolingLanes; ++f) {
          const auto response = math::response(Real<Code>(sums[at + f]), patch, total[f], unit[f]);
          positive[at + f] = math::before_pooling(pooling, response, filters.threshold);
          if (pooling != Pooling::kRectified) continue;
          negative[at + f] = math::before_pooling(pooling, -response, filters.threshold);
        }
      }
    }
  });
}

// Falls through to fewer groups when those cover the filters. Their sums overlap in the pipeline.
template <class Real, Index Groups = kMaxTileCols / kPoolingLanes>
void pool_row(Matrix<const Real> terms, Window window, Matrix<Real> pooled) {
  constexpr Index lanes = Groups * kPoolingLanes;
  for (; terms.cols > lanes - kPoolingLanes; terms.cols -= lanes) {
    for (Index i = 0; i < pooled.cols; ++i) {
      Real sum[Groups][kPoolingLanes] = {};
      for (Index x = window.begin(i), end = window.end(i, terms.rows); x < end; ++x) {
        FASTELM_UNROLL for (Index g = 0; g < Groups; ++g) {
          const Real* term = terms.row(x) + g * kPoolingLanes;
          FASTELM_VECTOR for (Index f = 0; f < kPoolingLanes; ++f) sum[g][f] += term[f];
        }
      }
      for (Index y = 0; y < pooled.rows; ++y) {
        FASTELM_UNROLL for (Index g = 0; g < Groups; ++g) {
          Real* total = &pooled(y, i) + g * kPoolingLanes;
          FASTELM_VECTOR for (Index f = 0; f < kPoolingLanes; ++f) total[f] += sum[g][f];
        }
      }
    }
    terms.data += lanes;
    pooled.data += lanes;
  }
  if constexpr (Groups > 1) {
    if (terms.cols > 0) pool_row<Real, Groups - 1>(terms, window, pooled);
  }
}

template <class Code>
void encode_pooled(Pooling pooling, Window window, const Real<Code>* sums, const Real<Code>* offset,
                   const Real<Code>* gain, Index count, Code* codes) {
  with_constant(pooling, [=](auto kind) {
    Code* __restrict out = codes;
    for (Index j = 0; j < count; ++j) {
      out[j] = math::encode<Code>(math::after_pooling(kind, sums[j], window), offset[j], gain[j]);
    }
  });
}

}  // namespace
}  // namespace fastelm
