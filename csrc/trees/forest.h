// The summed leaf values of many trees, as a layer with one feature for each output.
#pragma once

#include <atomic>
#include <vector>

#include "trees/bins.h"
#include "trees/tree.h"

namespace fastelm {

struct Forest {
  Index width, n_outputs, n_splits;  // the last is of each tree
  std::vector<double> thresholds;    // (inputs, kMaxThresholds)
  std::vector<Split> splits;         // (trees, splits)
  std::vector<float> values;         // (trees, splits + 1, outputs)

  Index inputs() const { return width; }
  Index outputs() const { return n_outputs; }
  Index views() const { return 1; }

  // Returns false if any input is not finite.
  template <class Input>
  bool encode(Context& context, Matrix<const Input> x, Matrix<double> scores) const {
    constexpr Index kRows = 256;
    std::atomic<bool> finite{true};
    const int workers = context.workers_for(double(x.rows) * double(splits.size()) / 4);
    context.parallel_for(ceil_div(x.rows, kRows), workers, [&](Index task, int) {
      if (!score(x.some_rows(task * kRows, kRows), scores.some_rows(task * kRows, kRows))) {
        finite = false;
      }
    });
    return finite;
  }

 private:
  template <class Input>
  bool score(Matrix<const Input> x, Matrix<double> scores) const {
    bool finite = true;
    for (Index i = 0; i < x.rows; ++i) {
      for (Index j = 0; j < width; ++j) finite &= std::isfinite(double(x.row(i)[j]));
      std::fill_n(scores.row(i), n_outputs, 0.0);
    }
    // Whole vectors are quicker than a few bytes.
    const Index padded = x.rows == 1 ? 1 : round_up(x.rows, 16);
    std::vector<std::uint8_t> room(width * padded), leaves(padded);
    const auto bins = row_major(room.data(), width, padded);
    bin_rows(x, row_major(thresholds.data(), width, kMaxThresholds), bins);
    for (Index t = 0; t * n_splits < Index(splits.size()); ++t) {
      find_leaves(&splits[t * n_splits], n_splits, bins.view(), leaves.data());
      add_leaf_values(&values[t * (n_splits + 1) * n_outputs], leaves.data(), scores);
    }
    return finite;
  }
};

}  // namespace fastelm
