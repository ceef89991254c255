// Grows the small trees whose splits become threshold neurons, by histograms of binned inputs.
#pragma once

#include <cstdint>
#include <vector>

#include "core/context.h"

namespace fastelm {

// A row goes right if its input's bin is above `bin`. A child is a later split, or kLeaf.
struct Split {
  std::int32_t input, bin, children[2];
};
inline constexpr std::int32_t kLeaf = -1;

// Trees follow this many mixtures of the outputs, so that a histogram's bin is one short vector.
inline constexpr int kGuides = 3;
struct alignas(16) Slope {
  float values[kGuides + 1];  // the residual of each mixture, and last the row's curvature
};

struct Growth {
  std::uint64_t seed;
  float row_share, input_share;  // that each tree sees
  float least_leaf, penalty;     // in units of curvature
  float rate;                    // the share of a leaf's Newton step that is taken
  float most_step;
};

// One round of boosting. The rows past those of `residuals` judge, and no tree sees them.
struct Round {
  Growth growth;
  Matrix<const float> slopes;                 // (rows, kGuides + 1)
  Matrix<const float> residuals, curvatures;  // (rows, outputs)
  Matrix<float> scores;                       // (all rows, outputs): the trees are added to these
  Matrix<Split> splits;                       // a tree to a row; an unused split's input is kLeaf
  Matrix<float> sizes;                        // for each split: its gain, and each side's curvature
};

class TreeGrower {
 public:
  static constexpr Index kMostBins = 1 << 16, kMostSplits = 254;

  // `bins` has a row for each input.
  explicit TreeGrower(Matrix<const std::uint8_t> bins);

  Index rows() const { return rows_; }

  // The trees of a round are independent, so the result does not depend on the threads.
  void grow(Context& context, const Round& round);

 private:
  class Tree;

  Index rows_, inputs_;
  std::vector<std::uint8_t> bins_;
  std::vector<Index> first_bin_;  // of each input, among all; and the end
  std::vector<int> commonest_bin_;
  // Each row's bins but for the commonest, whose sums follow from the rest. Indicators are free.
  std::vector<std::uint16_t> entries_;
  std::vector<Index> first_entry_;
  std::vector<std::vector<Slope>> histograms_;  // of each tree in a round
};

}  // namespace fastelm
