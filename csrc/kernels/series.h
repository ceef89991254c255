// A group of dilated convolutions along one series, pooled as they are computed.
#pragma once

#include "kernels/kernels.h"

namespace fastelm {
namespace {

struct SeriesPools {
  float excess[kSeriesLanes], places[kSeriesLanes];
  std::int32_t count[kSeriesLanes], stretch[kSeriesLanes], longest[kSeriesLanes];
};

// Several positions at once keep the adders busy, since each sum is one long chain.
template <int Positions>
FASTELM_INLINE void pool_positions(const float* __restrict x, Index dilation, float first_place,
                                   const SeriesGroup& g, SeriesPools& pools) {
  FASTELM_VECTOR for (Index f = 0; f < kSeriesLanes; ++f) {
    float sums[Positions];
    FASTELM_UNROLL for (int t = 0; t < Positions; ++t) sums[t] = -g.thresholds[f];
    FASTELM_UNROLL for (Index k = 0; k < kSeriesTaps; ++k) {
      FASTELM_UNROLL for (int t = 0; t < Positions; ++t) sums[t] +=
          g.weights[k][f] * x[t + k * dilation];
    }
    FASTELM_UNROLL for (int t = 0; t < Positions; ++t) {
      // All ones where the sum is positive. A branch or a select would stop the vectorising.
      const auto bits = math::bit_cast<std::int32_t>(sums[t]);
      const std::int32_t passes = -std::int32_t(bits > 0);
      const auto place = math::bit_cast<std::int32_t>(first_place + float(2 * t));
      pools.count[f] -= passes;
      pools.excess[f] += math::bit_cast<float>(bits & passes);
      pools.places[f] += math::bit_cast<float>(place & passes);
      pools.stretch[f] = (pools.stretch[f] + 1) & passes;
      pools.longest[f] = math::max(pools.longest[f], pools.stretch[f]);
    }
  }
}

void pool_series(const float* __restrict x, Index positions, Index dilation,
                 const SeriesGroup& group, float* __restrict pooled) {
  constexpr Index kLanes = kSeriesLanes, kRun = 4;
  const SeriesGroup g = group;
  SeriesPools pools{};
  const auto place = [=](Index t) { return float(2 * t + 1 - positions); };
  Index t = 0;
  for (; t + kRun <= positions; t += kRun)
    pool_positions<kRun>(x + t, dilation, place(t), g, pools);
  for (; t < positions; ++t) pool_positions<1>(x + t, dilation, place(t), g, pools);
  const auto& [excess, places, count, stretch, longest] = pools;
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
