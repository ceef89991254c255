// What a loss asks of a model's scores. Each has its canonical link, so a row's residual, the
// negative gradient, is its target less its mean; and its curvature is that mean's variance.
#pragma once

#include "core/matrix.h"

namespace fastelm {

// As the losses of _solvers/losses/functions.py number them.
enum class Link { kIdentity, kLogistic, kSoftmax, kLog };
inline constexpr int kLinkCount = 4;

// The means and curvatures of `rows` contiguous rows of `outputs` scores.
inline void apply_link(Link link, const float* __restrict scores, Index rows, Index outputs,
                       float* __restrict means, float* __restrict curvatures) {
  const Index count = rows * outputs;
  if (link == Link::kIdentity) {
    for (Index at = 0; at < count; ++at) means[at] = scores[at], curvatures[at] = 1;
    return;
  }
  if (link == Link::kLog) {
    // Counts are in units of their mean, so these limits are far beyond any that can be learned.
    for (Index at = 0; at < count; ++at) {
      means[at] = curvatures[at] = math::exp(math::clamp(scores[at], -20.0f, 20.0f));
    }
    return;
  }
  if (link == Link::kLogistic) {
    for (Index at = 0; at < count; ++at) means[at] = 1 / (1 + math::exp(-scores[at]));
  } else {
    // Scores are centred log-odds, which stay far from the ends of exp's range.
    for (Index at = 0; at < count; ++at) means[at] = math::exp(scores[at]);
    for (float* row = means; row < means + count; row += outputs) {
      float total = 0;
      for (Index k = 0; k < outputs; ++k) total += row[k];
      for (Index k = 0; k < outputs; ++k) row[k] *= 1 / total;
    }
  }
  // Anything much smaller would slow the sums down with subnormal numbers.
  constexpr float kLeastMean = 1e-9f;
  for (Index at = 0; at < count; ++at) {
    means[at] = math::max(means[at], kLeastMean);
    curvatures[at] = means[at] * (1 - means[at]) + kLeastMean;
  }
}

}  // namespace fastelm
