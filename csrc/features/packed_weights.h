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
// add up to `total`. Each group of inputs has panels of its own.
template <class Code>
class PackedWeights {
 public:
  template <class Weight>
  PackedWeights(Context& context, const Kernels& kernels, Matrix<const Weight> weights, int levels,
                Hadamard structure = {1})
      : group_lines(round_up(weights.rows, kMaxTileCols)),
        panels(kernels_for(kernels, levels), Side::kRight, structure.groups * group_lines,
               structure.group_size(weights.cols)),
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
      const Index groups = structure.groups, depth = structure.group_size(some.cols);
      std::vector<Code> codes(groups * depth), dealt(groups * some.rows * depth);
      std::vector<Real<Code>> row(some.cols);
      for (Index j = 0; j < some.rows; ++j) {
        for (Index k = 0; k < some.cols; ++k) row[k] = Real<Code>(some(j, k));
        if constexpr (kRounded<Code>) {
          unit[first + j] = math::row_unit(largest_magnitude(row), levels);
          kernels.round_row(row.data(), unit[first + j], some.cols, codes.data(), nullptr);
        } else {
          std::copy(row.begin(), row.end(), codes.begin());
        }
        total[first + j] = Real<Code>(std::accumulate(codes.begin(), codes.end(), Sum<Code>(0)));
        structure.deal(codes.data(), {&dealt[j * depth], groups, depth, some.rows * depth, 1});
      }
      for (Index g = 0; g < groups; ++g) {
        panels.pack(row_major(&dealt[g * some.rows * depth], some.rows, depth).view(),
                    g * group_lines + first);
      }
    });
  }

  static const PrecisionKernels<Code>& kernels_for(const Kernels& kernels, int levels) {
    if constexpr (kRounded<Code>) {
      if (levels <= kSmallWeight) return kernels.small_weights;
    }
    return kernels;
  }

  Index group_lines;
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
