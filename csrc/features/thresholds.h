// Features that compare single inputs with thresholds: ramps, and the splits of trees.
#pragma once

#include <algorithm>
#include <atomic>
#include <cmath>
#include <vector>

#include "core/context.h"
#include "math/rounding.h"

namespace fastelm {

// Calls write(x, codes) on runs of rows, which are widened to doubles. False if any is not finite.
template <class Input, class Code, class Write>
bool encode_rows(Context& context, Matrix<const Input> x, Matrix<Code> codes, Write write) {
  constexpr Index kRows = 32;
  std::atomic<bool> finite{true};
  const int workers = context.workers_for(2 * double(x.rows) * double(codes.cols + x.cols));
  context.parallel_for(ceil_div(x.rows, 8 * kRows), workers, [&](Index task, int) {
    std::vector<double> wide(std::min(kRows, x.rows) * x.cols);
    for (Index top = task * 8 * kRows; top < std::min((task + 1) * 8 * kRows, x.rows);
         top += kRows) {
      const auto some = x.some_rows(top, kRows);
      bool all = true;
      for (Index i = 0; i < some.rows; ++i) {
        for (Index j = 0; j < x.cols; ++j)
          all &= std::isfinite(wide[i * x.cols + j] = some.row(i)[j]);
      }
      if (!all) return void(finite = false);
      write(row_major(wide.data(), some.rows, x.cols).view(), codes.some_rows(top, kRows));
    }
  });
  return finite;
}

// Ramp j rises from 0 to `top` as its input goes from low[j] to low[j] + top / gain[j].
template <class Code>
struct Ramps {
  Index width;  // of the inputs
  std::vector<std::int32_t> input;
  std::vector<double> low, gain;
  double top;

  Index inputs() const { return width; }
  Index outputs() const { return Index(input.size()); }
  Index views() const { return 1; }

  template <class Input>
  bool encode(Context& context, Matrix<const Input> all, Matrix<Code> all_codes) const {
    return encode_rows(context, all, all_codes, [&](Matrix<const double> x, Matrix<Code> codes) {
      std::vector<Real<Code>> rises(input.size());
      const Real<Code> most = Real<Code>(top);
      for (Index i = 0; i < x.rows; ++i) {
        const double* row = x.row(i);
        for (Index j = 0; j < codes.cols; ++j)
          rises[j] = Real<Code>((row[input[j]] - low[j]) * gain[j]);
        const Real<Code>* __restrict in = rises.data();
        Code* __restrict out = codes.row(i);
        for (Index j = 0, count = codes.cols; j < count; ++j) {
          out[j] = math::encode<Code>(math::clamp(in[j], Real<Code>(0), most), 0, 1);
        }
      }
    });
  }
};

inline constexpr std::int32_t kLeaf = -1;  // in place of a child

// A rule's code is one of its two values for a row that reaches its split, and otherwise 0.
template <class Code>
struct Rules {
  struct Node {
    double threshold;
    std::int32_t input, children[2];
    Code values[2];
  };

  Index width;  // of the inputs
  std::vector<Node> nodes;
  std::vector<std::int32_t> roots;

  Index inputs() const { return width; }
  Index outputs() const { return Index(nodes.size()); }
  Index views() const { return 1; }

  // The rows descend a tree together, so that their steps overlap and none has a branch.
  template <class Input>
  bool encode(Context& context, Matrix<const Input> all, Matrix<Code> all_codes) const {
    return encode_rows(context, all, all_codes, [&](Matrix<const double> x, Matrix<Code> codes) {
      for (Index i = 0; i < x.rows; ++i) std::fill_n(codes.row(i), codes.cols, Code(0));
      std::vector<std::pair<std::int32_t, std::int32_t>> room(x.rows);  // of a row, and its node
      auto* const walkers = room.data();
      const Node* const tree = nodes.data();
      for (const std::int32_t root : roots) {
        for (std::int32_t i = 0; i < x.rows; ++i) walkers[i] = {i, root};
        for (Index walking = x.rows; walking > 0;) {
          Index kept = 0;
          for (Index w = 0; w < walking; ++w) {
            const auto [i, at] = walkers[w];
            const bool side = x.row(i)[tree[at].input] > tree[at].threshold;
            const std::int32_t next = tree[at].children[side];
            codes.row(i)[at] = tree[at].values[side];
            walkers[kept] = {i, next};
            kept += next != kLeaf;
          }
          walking = kept;
        }
      }
    });
  }
};

}  // namespace fastelm
