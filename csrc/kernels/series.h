// A group of dilated convolutions along one series, pooled as they are computed.
#pragma once

#include "kernels/kernels.h"

namespace fastelm {
namespace {

// Without a branch or a select, which would stop compilers from vectorising over the filters.
FASTELM_INLINE float is_positive(float x) {
  return float(std::int32_t(std::uint32_t(math::bit_cast<std::int32_t>(0.0f - x)) >> 31));
}

void pool_series(const float* __restrict x, Index positions, Index dilation,
                 const SeriesGroup& group, float* __restrict pooled) {
  constexpr Index kLanes = kSeriesLanes, kRun = 64;
  const SeriesGroup g = group;
  float count[kLanes] = {}, excess[kLanes] = {}, places[kLanes] = {};
  float stretch[kLanes] = {}, longest[kLanes] = {}, sums[kRun][kLanes];
  for (Index first = 0; first < positions; first += kRun, x += kRun) {
    const Index run = math::min(kRun, positions - first);
    for (Index t = 0; t < run; ++t) {
      FASTELM_VECTOR for (Index f = 0; f < kLanes; ++f) {
        float sum = -g.thresholds[f];
        FASTELM_UNROLL for (Index k = 0; k < kSeriesTaps; ++k) sum +=
            g.weights[k][f] * x[t + k * dilation];
        sums[t][f] = sum;
      }
    }
    for (Index t = 0; t < run; ++t) {
      const float place = float(2 * (first + t) + 1 - positions);
      FASTELM_VECTOR for (Index f = 0; f < kLanes; ++f) {
        const float on = is_positive(sums[t][f]);
        count[f] += on, excess[f] += on * sums[t][f], places[f] += on * place;
        stretch[f] = on * stretch[f] + on;
        longest[f] = math::max(longest[f], stretch[f]);
      }
    }
  }
  const float each = 1 / float(positions);
  FASTELM_VECTOR for (Index f = 0; f < kLanes; ++f) {
    const float some = math::max(count[f], 1.0f);
    pooled[f] = count[f] * each;
    pooled[kLanes + f] = excess[f] / some;
    pooled[2 * kLanes + f] = places[f] / some * each;
    pooled[3 * kLanes + f] = longest[f] * each;
  }
}

}  // namespace
}  // namespace fastelm
