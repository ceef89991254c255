// The loops that follow a convolution. Like elementwise.h, but over kPoolingLanes filters at a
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
