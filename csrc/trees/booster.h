// Adds trees to one model. A tree's leaves do not overlap, so the ridge solve for their values has
// a diagonal Gram matrix, and takes one pass over the rows.
#pragma once

#include <memory>

#include "math/loss.h"
#include "trees/grower.h"

namespace fastelm {

struct Growth {
  float rate;           // the share of a leaf's Newton step that is taken
  float max_step;       // of a leaf, after that
  float row_share;      // that choose a tree's splits; all rows then set its values
  float input_share;    // that each leaf may choose from
  float min_leaf_rows;  // among those drawn
  float penalty;        // in rows of typical curvature
};

// Room for some trees, one to a row.
struct Trees {
  Matrix<Split> splits;
  Matrix<SplitSize> sizes;
  Matrix<float> values;  // (leaves, outputs) in each row
};

class Booster {
 public:
  // `targets` and `scores` are contiguous, (rows, outputs). A row of no weight teaches nothing,
  // but its scores are kept up. All four must outlive this.
  static std::unique_ptr<Booster> create(const BinnedRows& data, Link link,
                                         Matrix<const float> targets, const float* weights,
                                         Matrix<float> scores, std::uint64_t seed);
  virtual ~Booster() = default;

  // `emphasis` says how much each output counts in the choice of splits.
  virtual void grow(const Growth& growth, const float* emphasis, Trees trees) = 0;
};

}  // namespace fastelm
