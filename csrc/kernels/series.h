// A group of dilated convolutions along one series, pooled a run of positions at a time.
//
// Filtering and pooling take turns, so that first the sums and then the pools stay in registers.
// `V` is the float vector type of product.h, with an `unfused_multiply_add`. That rounds a product
// before it is added, so that a CPU that cannot fuse the two gives the same codes.
#pragma once

#include "kernels/kernels.h"

namespace fastelm {
namespace {

inline constexpr Index kSeriesRun = 128;  // positions, whose responses stay in the L1 cache
using SeriesResponses = float[kSeriesLanes];

struct SeriesPools {
  float excess[kSeriesLanes], places[kSeriesLanes];
  std::int32_t count[kSeriesLanes], stretch[kSeriesLanes], longest[kSeriesLanes];
};

// Writes each filter's response plus its bias. Several positions at once keep the adders busy,
// since each sum is one long chain.
template <class V, int Positions>
FASTELM_INLINE void filter_positions(const float* x, Index dilation, const SeriesGroup& group,
                                     const float* biases, SeriesResponses* responses) {
  constexpr int kVectors = kSeriesLanes / V::kLanes;
  typename V::Vector sums[Positions][kVectors];
  FASTELM_UNROLL for (int t = 0; t < Positions; ++t) {
    FASTELM_UNROLL for (int v = 0; v < kVectors; ++v) sums[t][v] = V::load(biases + v * V::kLanes);
  }
  FASTELM_ROLLED for (Index k = 0; k < kSeriesTaps; ++k, x += dilation) {
    FASTELM_UNROLL for (int t = 0; t < Positions; ++t) {
      const auto value = V::broadcast(x + t);
      FASTELM_UNROLL for (int v = 0; v < kVectors; ++v) {
        const auto weights = V::load(group.weights[k] + v * V::kLanes);
        sums[t][v] = V::unfused_multiply_add(sums[t][v], weights, value);
      }
    }
  }
  FASTELM_UNROLL for (int t = 0; t < Positions; ++t) {
    FASTELM_UNROLL for (int v = 0; v < kVectors; ++v) {
      V::store(responses[t] + v * V::kLanes, sums[t][v]);
    }
  }
}

// Adds a run to the pools. Places are 2 apart, and `end_place` is that of the step after the run.
FASTELM_INLINE void pool_run(const SeriesResponses* responses, Index positions, float end_place,
                             SeriesPools& pools) {
  // These count down. A sum of running counts has each step as often as it is far from the end.
  std::int32_t count[kSeriesLanes] = {}, distances[kSeriesLanes] = {};
  for (Index t = 0; t < positions; ++t) {
    FASTELM_VECTOR for (Index f = 0; f < kSeriesLanes; ++f) {
      // All ones where the response is positive. A branch or a select would stop the vectorising.
      const auto bits = math::bit_cast<std::int32_t>(responses[t][f]);
      const std::int32_t passes = -std::int32_t(bits > 0);
      count[f] += passes;
      distances[f] += count[f];
      pools.excess[f] += math::bit_cast<float>(bits & passes);
      pools.stretch[f] = (pools.stretch[f] + 1) & passes;
      pools.longest[f] = math::max(pools.longest[f], pools.stretch[f]);
    }
  }
  FASTELM_VECTOR for (Index f = 0; f < kSeriesLanes; ++f) {
    pools.count[f] -= count[f];
    pools.places[f] += float(2 * distances[f]) - float(count[f]) * end_place;
  }
}

template <class V>
void pool_series(const float* __restrict x, Index positions, Index dilation,
                 const SeriesGroup& group, float* __restrict pooled) {
  constexpr Index kLanes = kSeriesLanes;
  constexpr int kTogether = 8 * V::kLanes / kLanes;  // positions that make eight vectors of sums
  float biases[kLanes];
  FASTELM_VECTOR for (Index f = 0; f < kLanes; ++f) biases[f] = -group.thresholds[f];
  alignas(64) SeriesResponses responses[kSeriesRun];
  SeriesPools pools{};
  for (Index start = 0; start < positions; start += kSeriesRun) {
    const Index length = math::min(kSeriesRun, positions - start);
    Index t = 0;
    for (; t + kTogether <= length; t += kTogether)
      filter_positions<V, kTogether>(x + start + t, dilation, group, biases, responses + t);
    for (; t < length; ++t)
      filter_positions<V, 1>(x + start + t, dilation, group, biases, responses + t);
    pool_run(responses, length, float(2 * (start + length) + 1 - positions), pools);
  }
  const auto& [excess, places, count, stretch, longest] = pools;
  const float share = 1 / float(positions);
  FASTELM_VECTOR for (Index f = 0; f < kLanes; ++f) {
    const float divisor = float(math::max(count[f], 1));
    pooled[f] = float(count[f]) * share;
    pooled[kLanes + f] = excess[f] / divisor;
    pooled[2 * kLanes + f] = places[f] / divisor * share;
    pooled[3 * kLanes + f] = float(longest[f]) * share;
  }
}

}  // namespace
}  // namespace fastelm
