#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "gram/panels.h"

namespace fastelm {

// A layer's weights, a neuron or filter to a row, as the right operand of its products. In 8 bits
// each row is rounded to at most `levels` of its own `unit`, which is otherwise 1. A row's codes
// add up to `total`.
template <class Code>
class PackedWeights {
 public:
  template <class Weight>
  PackedWeights(Context& context, const Kernels& kernels, Matrix<const Weight> weights, int levels)
      : panels(kernels_for(kernels, levels), Side::kRight, weights.rows, weights.cols),
        unit(round_up(weights.rows, kPoolingLanes), 1),
        total(unit.size(), 0) {
    if (kRounded<Code> && weights.cols > kMaxRoundedDepth) {
      throw std::invalid_argument("precision='int8' takes at most 131,071 inputs to a neuron");
    }
    panels.words = memory_.reserve<Word<Code>>(panels.size());
    const int workers = context.workers_for(double(weights.rows) * double(weights.cols));
    context.parallel_for(ceil_div(weights.rows, kMaxTileCols), workers, [&](Index task, int) {
      const Index first = task * kMaxTileCols;
      const auto some = weights.some_rows(first, kMaxTileCols);
      std::vector<Code> codes(some.rows * some.cols);
      std::vector<Real<Code>> row(some.cols);
      for (Index j = 0; j < some.rows; ++j) {
        for (Index k = 0; k < some.cols; ++k) row[k] = Real<Code>(some(j, k));
        if constexpr (kRounded<Code>) {
          unit[first + j] = math::row_unit(largest_magnitude(row), levels);
          kernels.round_row(row.data(), unit[first + j], some.cols, &codes[j * some.cols], nullptr);
        } else {
          std::copy(row.begin(), row.end(), &codes[j * some.cols]);
        }
        const auto start = codes.begin() + j * some.cols;
        total[first + j] = Real<Code>(std::accumulate(start, start + some.cols, Sum<Code>(0)));
      }
      panels.pack(row_major(codes.data(), some.rows, some.cols).view(), first);
    });
  }

  static const PrecisionKernels<Code>& kernels_for(const Kernels& kernels, int levels) {
    if constexpr (kRounded<Code>) {
      if (levels <= kSmallWeight) return kernels.small_weights;
    }
    return kernels;
  }

  Panels<Code> panels;
  std::vector<Real<Code>> unit, total;

 private:
  static float largest_magnitude(const std::vector<float>& values) {
    std::int32_t largest = 0;  // magnitudes order as their bits do, and integers vectorise
    for (float x : values) largest = std::max(largest, math::bit_cast<std::int32_t>(std::abs(x)));
    return math::bit_cast<float>(largest);
  }

  Buffer memory_;
};

}  // namespace fastelm
