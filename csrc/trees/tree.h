// A tree is a list of splits. All rows start in leaf 0, and split s moves some of one leaf's rows
// to the new leaf s + 1.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/matrix.h"

namespace fastelm {

inline constexpr Index kMaxSplits = 255;  // so that a leaf's number is a byte

// The rows of `leaf` whose bin of `input` is above `bin` move. An unused split has a bin of 255.
struct Split {
  std::int32_t leaf, input, bin;
};
inline constexpr Split kUnusedSplit{0, 0, 255};

// The leaf of each row. `bins` has a row for each input. Every split looks at every row, which
// takes no branch and a few instructions for a whole vector of them.
inline void find_leaves(const Split* splits, Index count, Matrix<const std::uint8_t> bins,
                        std::uint8_t* __restrict leaves) {
  if (bins.cols == 1) {  // a lone row keeps its leaf in a register
    Index leaf = 0;
    for (Index s = 0; s < count; ++s) {
      const bool moves = (leaf == splits[s].leaf) & (*bins.row(splits[s].input) > splits[s].bin);
      leaf = math::max(leaf, -Index(moves) & (s + 1));
    }
    *leaves = std::uint8_t(leaf);
    return;
  }
  std::fill_n(leaves, bins.cols, std::uint8_t(0));
  for (Index s = 0; s < count && splits[s].bin != kUnusedSplit.bin; ++s) {
    const std::uint8_t* __restrict column = bins.row(splits[s].input);
    const auto from = std::uint8_t(splits[s].leaf), to = std::uint8_t(s + 1);
    const auto bin = std::uint8_t(splits[s].bin);
    for (Index i = 0, n = bins.cols; i < n; ++i) {
      const std::uint8_t moves = (leaves[i] == from) & (column[i] > bin);
      leaves[i] = math::max(leaves[i], std::uint8_t(-moves & to));
    }
  }
}

// Adds each row's leaf's values, (leaves, outputs), to its scores.
template <class Real>
void add_leaf_values(const float* __restrict values, const std::uint8_t* __restrict leaves,
                     Matrix<Real> scores) {
  if (scores.cols == 1) {
    for (Index i = 0; i < scores.rows; ++i) *scores.row(i) += values[leaves[i]];
    return;
  }
  for (Index i = 0; i < scores.rows; ++i) {
    const float* __restrict own = values + leaves[i] * scores.cols;
    Real* __restrict row = scores.row(i);
    for (Index k = 0; k < scores.cols; ++k) row[k] += own[k];
  }
}

}  // namespace fastelm
