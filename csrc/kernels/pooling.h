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

template <class Real>
void pool_row(Matrix<const Real> terms, Window window, Matrix<Real> pooled) {
  for (Index i = 0; i < pooled.cols; ++i) {
    const Index begin = window.begin(i), end = window.end(i, terms.rows);
    for (Index first = 0; first < terms.cols; first += kPoolingLanes) {
      Real sum[kPoolingLanes] = {};
      for (Index x = begin; x < end; ++x) {
        const Real* term = terms.row(x) + first;
        FASTELM_VECTOR for (Index f = 0; f < kPoolingLanes; ++f) sum[f] += term[f];
      }
      for (Index y = 0; y < pooled.rows; ++y) {
        Real* total = &pooled(y, i) + first;
        FASTELM_VECTOR for (Index f = 0; f < kPoolingLanes; ++f) total[f] += sum[f];
      }
    }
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
