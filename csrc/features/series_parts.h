// Shares each series filter's part of a score among the values that it saw.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/context.h"
#include "kernels/kernels.h"

namespace fastelm {

// One series, and the work on it. A filter's amount goes to the places where it passes its
// threshold, in proportion to the excess, and from there to its taps, by the size of their weights.
class SeriesParts {
 public:
  // `series` is (channels, length), standardised and with 0 in its gaps. `is_step` is 1 or 0.
  SeriesParts(const float* series, const float* is_step, Index channels, Index length,
              Index outputs)
      : series_(series),
        is_step_(is_step),
        channels_(channels),
        length_(length),
        outputs_(outputs),
        line_(kSeriesTaps * length),
        excess_(kSeriesTaps * length),
        spread_(length),
        by_step_(outputs * length) {}

  // Adds a group's `amounts`, (filters, outputs), to `parts`, (channels, outputs, length).
  void add(const SeriesGroup& group, Index dilation, bool differenced, const float* mix,
           const double* amounts, float* parts) {
    mix_channels(mix, differenced);
    std::fill(by_step_.begin(), by_step_.end(), 0.0f);
    for (Index f = 0; f < kSeriesLanes; ++f) {
      const double total = spread_filter(group, f, std::min(dilation, length_));
      for (Index k = 0; k < outputs_; ++k) {
        add_multiple(float(amounts[f * outputs_ + k] / total), spread_.data(), length_,
                     &by_step_[k * length_]);
      }
    }
    float squares = 0;
    for (Index c = 0; c < channels_; ++c) squares += mix[c] * mix[c];
    const Index count = outputs_ * length_;
    for (Index c = 0; c < channels_; ++c) {
      if (mix[c] != 0)
        add_multiple(mix[c] * mix[c] / squares, by_step_.data(), count, parts + c * count);
    }
  }

 private:
  static constexpr Index kHalf = kSeriesTaps / 2;
  static constexpr float kFloor = 1e-6f;  // a filter that passes nowhere weighs every step alike

  static void add_multiple(float factor, const float* __restrict x, Index count,
                           float* __restrict sum) {
    for (Index t = 0; t < count; ++t) sum[t] += factor * x[t];
  }

  // The line and the excess lie between margins of zeros, as wide as any filter can reach.
  float* inside(std::vector<float>& padded) const { return padded.data() + kHalf * length_; }

  void mix_channels(const float* mix, bool differenced) {
    float* line = inside(line_);
    std::fill(line, line + length_, 0.0f);
    for (Index c = 0; c < channels_; ++c) {
      if (mix[c] != 0) add_multiple(mix[c], series_ + c * length_, length_, line);
    }
    if (!differenced) return;
    for (Index t = 0; t + 1 < length_; ++t) line[t] = (line[t + 1] - line[t]) * is_step_[t];
    line[length_ - 1] = 0;
  }

  // Fills `spread_` with each step's share of filter f, and returns what those are shares of.
  double spread_filter(const SeriesGroup& group, Index f, Index dilation) {
    float weights[kSeriesTaps], sizes[kSeriesTaps], total_size = 0;
    for (Index k = 0; k < kSeriesTaps; ++k) {
      weights[k] = group.weights[k][f];
      total_size += sizes[k] = std::abs(weights[k]);
    }
    float* __restrict excess = inside(excess_);
    convolve(inside(line_), weights, dilation, excess);
    const float threshold = group.thresholds[f];
    for (Index t = 0; t < length_; ++t) {
      excess[t] = (std::max(excess[t] - threshold, 0.0f) + kFloor) * is_step_[t];
    }
    convolve(excess, sizes, -dilation, spread_.data());
    return std::max(sum(excess) * total_size, 1e-30);
  }

  void convolve(const float* __restrict x, const float (&taps)[kSeriesTaps], Index dilation,
                float* __restrict out) const {
    for (Index t = 0, length = length_; t < length; ++t) {
      float response = 0;
      for (Index k = 0; k < kSeriesTaps; ++k) response += taps[k] * x[t + (k - kHalf) * dilation];
      out[t] = response;
    }
  }

  double sum(const float* x) const {
    constexpr Index kLanes = 8;  // separate sums, which the compiler may keep in vectors
    float lanes[kLanes] = {};
    Index t = 0;
    for (; t + kLanes <= length_; t += kLanes) {
      for (Index lane = 0; lane < kLanes; ++lane) lanes[lane] += x[t + lane];
    }
    double total = 0;
    for (; t < length_; ++t) total += x[t];
    for (const float lane : lanes) total += lane;
    return total;
  }

  const float *series_, *is_step_;
  Index channels_, length_, outputs_;
  std::vector<float> line_, excess_, spread_, by_step_;
};

}  // namespace fastelm
