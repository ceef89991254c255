// Random dilated convolutions along time, pooled over the whole of each series.
#pragma once

#include <algorithm>
#include <atomic>
#include <cmath>
#include <vector>

#include "core/context.h"
#include "kernels/dispatch.h"

namespace fastelm {

// A row holds each channel in turn. NaN is a gap, or after the last value, padding.
template <class Code>
struct SeriesLayer {
  struct Layout {
    std::int32_t dilation, differenced, padded;
  };
  static constexpr Index kGroupWidth = kSeriesLanes * kSeriesPoolings;

  std::vector<double> centre, input_gain;  // of each channel
  std::vector<SeriesGroup> groups;
  std::vector<Layout> layouts;
  std::vector<float> mixes;         // of the channels, for each group
  std::vector<float> offset, gain;  // of each feature
  float most;                       // that a code may be, either way

  Index channels() const { return Index(centre.size()); }
  Index outputs() const { return Index(groups.size()) * kGroupWidth; }

  // False if a value is infinite, or a series has none.
  template <class Input>
  bool encode(Context& context, Matrix<const Input> x, Matrix<Code> codes) const {
    std::atomic<bool> finite{true};
    const int workers = context.workers_for(30.0 * double(x.rows * x.cols) * double(groups.size()));
    context.parallel_for(x.rows, workers, [&](Index i, int) {
      std::vector<float> series;
      const Index length = read(x.row(i), x.cols / channels(), series);
      if (length == 0) return void(finite = false);
      convolve(series, length, codes.row(i));
    });
    return finite;
  }

 private:
  // Scales the channels, and draws straight lines across their gaps. Returns the length.
  template <class Input>
  Index read(const Input* row, Index room, std::vector<float>& series) const {
    Index length = 0;
    for (Index at = 0; at < room * channels(); ++at) {
      if (!std::isnan(double(row[at]))) length = std::max(length, at % room + 1);
    }
    series.assign(channels() * length, 0);
    for (Index c = 0; c < channels(); ++c) {
      float* out = series.data() + c * length;
      Index last = -1;
      for (Index t = 0; t < length; ++t) {
        if (std::isnan(double(row[c * room + t]))) continue;
        out[t] = math::standardise<float>(row[c * room + t], centre[c], input_gain[c]);
        if (!(std::abs(out[t]) < 1e30f)) return 0;
        for (Index gap = last + 1; gap < t; ++gap) {
          out[gap] = last < 0
                         ? out[t]
                         : out[last] + (out[t] - out[last]) * float(gap - last) / float(t - last);
        }
        last = t;
      }
      if (last >= 0) std::fill(out + last, out + length, out[last]);
    }
    return length;
  }

  Index widest_dilation() const {
    Index widest = 0;
    for (const Layout& layout : layouts) widest = std::max<Index>(widest, layout.dilation);
    return widest;
  }

  void convolve(const std::vector<float>& series, Index length, Code* codes) const {
    const auto pool = active_kernels().pool_series;
    // Each group's input goes between the same margins of zeros.
    const Index margin = kSeriesTaps / 2 * std::min(widest_dilation(), length);
    std::vector<float> line(length + 2 * margin);
    float* __restrict mixed = line.data() + margin;
    for (std::size_t g = 0; g < groups.size(); ++g, codes += kGroupWidth) {
      const auto [dilation, differenced, padded] = layouts[g];
      const Index reach = kSeriesTaps / 2 * std::min<Index>(dilation, length);
      memset(mixed, 0, length * sizeof *mixed);
      for (Index c = 0; c < channels(); ++c) {
        const float share = mixes[g * channels() + c], *channel = &series[c * length];
        if (share != 0)
          for (Index t = 0; t < length; ++t) mixed[t] += share * channel[t];
      }
      if (differenced) {
        for (Index t = 0; t + 1 < length; ++t) mixed[t] = mixed[t + 1] - mixed[t];
        mixed[length - 1] = 0;
      }
      const Index cut = padded || length - differenced <= 2 * reach ? 0 : reach;
      float pooled[kGroupWidth];
      pool(mixed - reach + cut, std::max<Index>(length - differenced - 2 * cut, 1),
           reach / (kSeriesTaps / 2), groups[g], pooled);
      const float *shift = &offset[g * kGroupWidth], *scale = &gain[g * kGroupWidth], top = most;
      Code* __restrict out = codes;
      for (Index j = 0; j < kGroupWidth; ++j) {
        out[j] =
            math::encode<Code>(math::clamp((pooled[j] - shift[j]) * scale[j], -top, top), 0, 1);
      }
    }
  }
};

}  // namespace fastelm
