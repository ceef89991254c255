// A group of dilated convolutions along one series, pooled as they are computed.
#pragma once

#include "kernels/kernels.h"

namespace fastelm {
namespace {

void pool_series(const float* __restrict x, Index positions, Index dilation,
                 const SeriesGroup& group, float* __restrict pooled) {
  constexpr Index kLanes = kSeriesLanes;
  const SeriesGroup g = group;
  float excess[kLanes] = {}, places[kLanes] = {};
  std::int32_t count[kLanes] = {}, stretch[kLanes] = {}, longest[kLanes] = {};
  for (Index t = 0; t < positions; ++t) {
    const auto place = math::bit_cast<std::int32_t>(float(2 * t + 1 - positions));
    FASTELM_VECTOR for (Index f = 0; f < kLanes; ++f) {
      float sum = -g.thresholds[f];
      FASTELM_UNROLL for (Index k = 0; k < kSeriesTaps; ++k) sum += g.weights[k][f] * x[t + k * dilation];
      // All ones where the sum is positive. A branch or a select would stop the vectorising.
      const auto bits = math::bit_cast<std::int32_t>(sum);
      const std::int32_t passes = -std::int32_t(bits > 0);
      count[f] -= passes;
      excess[f] += math::bit_cast<float>(bits & passes);
      places[f] += math::bit_cast<float>(place & passes);
      stretch[f] = (stretch[f] + 1) & passes;
      longest[f] = math::max(longest[f], stretch[f]);
    }
  }
  const float each = 1 / float(positions);
  FASTELM_VECTOR for (Index f = 0; f < kLanes; ++f) {
    const float some = math::max(float(count[f]), 1.0f);
    pooled[f] = float(count[f]) * each;
    pooled[kLanes + f] = excess[f] / some;
    pooled[2 * kLanes + f] = places[f] / some * each;
    pooled[3 * kLanes + f] = float(longest[f]) * each;
  }
}

}  // namespace
}  // namespace fastelm
