// A group of dilated convolutions along one series, pooled as they are computed.
#pragma once

#include "kernels/kernels.h"

namespace fastelm {
namespace {

void pool_series(const float* x, Index positions, Index dilation, const SeriesGroup& group,
                 float* pooled) {
  constexpr Index kLanes = kSeriesLanes;
  const SeriesGroup g = group;
  float count[kLanes] = {}, excess[kLanes] = {}, places[kLanes] = {};
  float stretch[kLanes] = {}, longest[kLanes] = {};
  for (Index t = 0; t < positions; ++t) {
    float taps[kSeriesTaps];
    FASTELM_UNROLL for (Index k = 0; k < kSeriesTaps; ++k) taps[k] = x[t + k * dilation];
    const float place = float(2 * t + 1 - positions);
    FASTELM_VECTOR for (Index f = 0; f < kLanes; ++f) {
      float sum = -g.thresholds[f];
      FASTELM_UNROLL for (Index k = 0; k < kSeriesTaps; ++k) sum += g.weights[k][f] * taps[k];
      const float on = sum > 0 ? 1.0f : 0.0f;
      count[f] += on, excess[f] += on * sum, places[f] += on * place;
      stretch[f] = on * stretch[f] + on;
      longest[f] = math::max(longest[f], stretch[f]);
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
