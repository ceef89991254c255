// The summed leaf values of many trees, as a layer with one feature for each output.
#pragma once

#include <atomic>
#include <numeric>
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

  // Adds to parts(i, input * outputs + k) what the splits on that input change in row i's expected
  // score, on its way to its leaves (Saabas's method). Expectations are over the `background` rows,
  // and their sum at the roots is added to `baseline`.
  void explain(Context& context, Matrix<const double> x, Matrix<const double> background,
               Matrix<double> parts, double* baseline) const {
    constexpr Index kRows = 128;
    const Index nodes = 2 * n_splits + 1, trees = Index(splits.size()) / n_splits;
    std::vector<std::uint8_t> room, leaves(background.rows);
    const auto background_bins = binned(background, room);
    std::vector<Branch> branches(splits.size());
    std::vector<double> expected(trees * nodes * n_outputs);
    for (Index t = 0; t < trees; ++t) {
      find_leaves(&splits[t * n_splits], n_splits, background_bins, leaves.data());
      expect(t, leaves, &branches[t * n_splits],
             row_major(&expected[t * nodes * n_outputs], nodes, n_outputs));
    }
    for (Index t = 0; t < trees; ++t) {
      const Index root = is_used(splits[t * n_splits]) ? 0 : n_splits;
      for (Index k = 0; k < n_outputs; ++k)
        baseline[k] += expected[(t * nodes + root) * n_outputs + k];
    }

    const int workers = context.workers_for(double(x.rows) * double(splits.size()));
    context.parallel_for(ceil_div(x.rows, kRows), workers, [&](Index task, int) {
      std::vector<std::uint8_t> own_room;
      const auto bins = binned(x.some_rows(task * kRows, kRows), own_room);
      for (Index t = 0; t < trees; ++t) {
        if (!is_used(splits[t * n_splits])) continue;
        const auto scores = row_major(&expected[t * nodes * n_outputs], nodes, n_outputs);
        descend(&splits[t * n_splits], &branches[t * n_splits], scores.view(), bins,
                parts.some_rows(task * kRows, kRows));
      }
    });
  }

 private:
  // The nodes that follow a split. Node s is split s, and node n_splits + l is leaf l.
  struct Branch {
    std::int32_t next[2];
  };

  static bool is_used(const Split& split) { return split.bin != kUnusedSplit.bin; }

  Matrix<const std::uint8_t> binned(Matrix<const double> x, std::vector<std::uint8_t>& room) const {
    room.resize(width * x.rows);
    const auto bins = row_major(room.data(), width, x.rows);
    bin_rows(x, row_major(thresholds.data(), width, kMaxThresholds), bins);
    return bins.view();
  }

  // Writes a tree's branches, and the mean value of the background rows that reach each node.
  void expect(Index tree, const std::vector<std::uint8_t>& leaves, Branch* branches,
              Matrix<double> expected) const {
    constexpr double kPriorRows = 0.01;  // in each leaf, for the nodes that no row reaches
    std::vector<double> rows(expected.rows, kPriorRows);
    std::vector<std::int32_t> first_node(n_splits + 1);  // that the rows of each leaf meet
    for (const std::uint8_t leaf : leaves) ++rows[n_splits + leaf];
    std::iota(first_node.begin(), first_node.end(), std::int32_t(n_splits));
    std::copy_n(&values[tree * (n_splits + 1) * n_outputs], (n_splits + 1) * n_outputs,
                expected.row(n_splits));
    for (Index s = n_splits - 1; s >= 0; --s) {
      const Split& split = splits[tree * n_splits + s];
      if (!is_used(split)) continue;
      const std::int32_t stay = first_node[split.leaf], move = first_node[s + 1];
      branches[s] = {{stay, move}};
      first_node[split.leaf] = std::int32_t(s);
      rows[s] = rows[stay] + rows[move];
      for (Index k = 0; k < n_outputs; ++k) {
        expected(s, k) =
            (rows[stay] * expected(stay, k) + rows[move] * expected(move, k)) / rows[s];
      }
    }
  }

  // The rows descend together, so that their steps overlap and none has a branch.
  void descend(const Split* tree, const Branch* branches, Matrix<const double> expected,
               Matrix<const std::uint8_t> bins, Matrix<double> parts) const {
    std::vector<std::pair<std::int32_t, std::int32_t>> walkers(parts.rows);  // a row, and its node
    for (std::int32_t i = 0; i < parts.rows; ++i) walkers[i] = {i, 0};
    for (Index walking = parts.rows; walking > 0;) {
      Index kept = 0;
      for (Index w = 0; w < walking; ++w) {
        const auto [i, at] = walkers[w];
        const std::int32_t next = branches[at].next[bins.row(tree[at].input)[i] > tree[at].bin];
        double* part = parts.row(i) + tree[at].input * n_outputs;
        for (Index k = 0; k < n_outputs; ++k)
          part[k] += expected.row(next)[k] - expected.row(at)[k];
        walkers[kept] = {i, next};
        kept += next < n_splits;
      }
      walking = kept;
    }
  }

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
