// The loops that follow a convolution. Like elementwise.h, but over kPoolingLanes filters at a
// time, so that a window's sum stays in a register.
#pragma once

#include "kernels/kernels.h"

namespace fastelm {
namespace {

template <class Code>
void respond(const Sum<Code>* sums, Index positions, Filters<Code> filters,
             PixelScale<Real<Code>> pixels, Real<Code>* __restrict terms) {
  const auto loop = [&](Pooling pooling) {
    for (Index first = 0; first < filters.count; first += kPoolingLanes) {
      Real<Code> total[kPoolingLanes], unit[kPoolingLanes];
      memcpy(total, filters.total + first, sizeof total);
      memcpy(unit, filters.unit + first, sizeof unit);
      for (Index x = 0, at = first; x < positions; ++x, at += kMaxTileCols) {
        FASTELM_VECTOR for (Index f = 0; f < kPoolingLanes; ++f) {
          const auto response = math::response(Real<Code>(sums[at + f]), pixels, total[f], unit[f]);
          terms[at + f] = math::before_pooling(pooling, response);
        }
      }
    }
  };
  filters.pooling == Pooling::kSqrt ? loop(Pooling::kSqrt) : loop(Pooling::kNone);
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
void encode_pooled(Pooling pooling, const Real<Code>* sums, const Real<Code>* offset,
                   const Real<Code>* gain, Index count, Code* __restrict codes) {
  const auto loop = [&](Pooling kind) {
    for (Index j = 0; j < count; ++j) {
      codes[j] = math::encode<Code>(math::after_pooling(kind, sums[j]), offset[j], gain[j]);
    }
  };
  pooling == Pooling::kSqrt ? loop(Pooling::kSqrt) : loop(Pooling::kNone);
}

}  // namespace
}  // namespace fastelm
