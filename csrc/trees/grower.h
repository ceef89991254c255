// Chooses a tree's splits, best first, from histograms of the rows' slopes.
#pragma once

#include <algorithm>
#include <vector>

#include "math/random.h"
#include "trees/bins.h"
#include "trees/tree.h"

namespace fastelm {

// The residuals of Lanes - 1 outputs, or of mixtures of more, and last the curvature. A cell of a
// histogram is then one short vector.
template <int Lanes>
struct alignas(4 * Lanes) Slope {
  float lanes[Lanes];

  FASTELM_INLINE float curvature() const { return lanes[Lanes - 1]; }
  FASTELM_INLINE float squares() const {
    float sum = lanes[0] * lanes[0];
    for (int k = 1; k < Lanes - 1; ++k) sum += lanes[k] * lanes[k];
    return sum;
  }
  // Through copies, so that compilers see one vector operation.
  FASTELM_INLINE friend Slope operator+(Slope a, Slope b) {
    for (int k = 0; k < Lanes; ++k) a.lanes[k] += b.lanes[k];
    return a;
  }
  FASTELM_INLINE friend Slope operator-(Slope a, Slope b) {
    for (int k = 0; k < Lanes; ++k) a.lanes[k] -= b.lanes[k];
    return a;
  }
};

struct SplitRule {
  float input_share;    // that each leaf may choose from
  float min_leaf_rows;  // as far as its share of its parent's curvature tells
  float penalty;        // in units of curvature
};

// What a split gained, and the curvature of the rows that stayed and of those that moved.
struct SplitSize {
  float gain, stayed, moved;
};

template <int Lanes>
class TreeGrower {
 public:
  explicit TreeGrower(const BinnedRows& data)
      : slopes(data.rows()), drawn(data.rows() + 1), data_(data), moved_(data.rows()) {}

  std::vector<Slope<Lanes>> slopes;  // of each row
  std::vector<std::int32_t> drawn;   // the rows that the tree sees come first

  // Fills `max_splits` splits and sizes, from the first `n_drawn` rows of `drawn`.
  void grow(Index n_drawn, SplitRule rule, std::uint64_t key, Index max_splits, Split* splits,
            SplitSize* sizes) {
    rule_ = rule;
    key_ = key;
    draws_ = 0;
    offset_ = int(next_bits() % (1 << data_.cell_bits));
    find_spans();
    histograms_.resize((max_splits + 1) * data_.cells);
    std::fill_n(splits, max_splits, kUnusedSplit);
    std::fill_n(sizes, max_splits, SplitSize{});
    leaves_.assign(1, Leaf{0, n_drawn, 0});
    sum_histogram(leaves_[0]);
    find_split(leaves_[0]);
    for (Index s = 0; s < max_splits; ++s) {
      const auto best = std::max_element(leaves_.begin(), leaves_.end(), [](auto& a, auto& b) {
        return a.size.gain < b.size.gain;
      });
      if (!(best->size.gain > 0)) break;
      splits[s] = {std::int32_t(best - leaves_.begin()), best->input, last_bin(*best)};
      sizes[s] = best->size;
      if (s + 1 < max_splits) divide(splits[s]);
    }
  }

 private:
  using Sums = Slope<Lanes>;

  struct Leaf {
    Index begin, end;  // of `drawn`
    Index histogram;
    Sums total = {};
    SplitSize size = {};  // this and the next two are of its best split
    std::int32_t input = 0, last_cell = 0;
  };

  struct Span {  // an input's cells
    int first, implied, last;
  };

  std::uint64_t next_bits() { return math::random_bits(key_, draws_++); }
  Sums* histogram(const Leaf& leaf) { return &histograms_[leaf.histogram * data_.cells]; }

  void find_spans() {
    spans_.clear();
    for (const auto& [positions, implied_bin] : data_.inputs) {
      spans_.push_back({data_.cell_of(positions.front(), offset_),
                        data_.cell_of(positions[implied_bin], offset_),
                        data_.cell_of(positions.back(), offset_)});
    }
  }

  std::int32_t last_bin(const Leaf& leaf) const {
    const std::vector<int>& positions = data_.inputs[leaf.input].positions;
    const auto stays = [&](int p) { return data_.cell_of(p, offset_) <= leaf.last_cell; };
    const auto end = std::partition_point(positions.begin(), positions.end(), stays);
    return std::int32_t(end - positions.begin()) - 1;
  }

  void sum_histogram(Leaf& leaf) {
    if (data_.cell_bits == 0) return sum_histogram<0>(leaf);
    sum_histogram<BinnedRows::kCellBits>(leaf);
  }

  template <int CellBits>
  void sum_histogram(Leaf& leaf) {
    constexpr Index kAhead = 8;
    Sums* __restrict cells = histogram(leaf);
    std::fill_n(cells, data_.cells, Sums{});
    const std::uint16_t* entries = data_.entries.data();
    const std::uint32_t* first = data_.first_entry.data();
    const std::size_t offset = offset_;
    Sums total = {};
    for (Index at = leaf.begin; at < leaf.end; ++at) {
      prefetch<kSoon>(entries + first[drawn[std::min(at + kAhead, leaf.end - 1)]]);
      const Index i = drawn[at];
      const Sums slope = slopes[i];
      total = total + slope;
      FASTELM_VECTOR
      for (std::size_t e = first[i], end = first[i + 1]; e < end; ++e) {
        Sums& cell = cells[(entries[e] + offset) >> CellBits];
        cell = cell + slope;
      }
    }
    leaf.total = total;
  }

  // Scans each input from both ends towards its implied cell.
  void find_split(Leaf& leaf) {
    const Sums total = leaf.total, *cells = histogram(leaf);
    const float rows = float(leaf.end - leaf.begin), penalty = rule_.penalty;
    leaf.size = {};
    if (rows < 2 * rule_.min_leaf_rows) return;
    const float least = total.curvature() * rule_.min_leaf_rows / rows;
    const float unsplit = total.squares() / (total.curvature() + penalty);
    float best = unsplit * (1 + kRounding) + 1e-30f;
    const auto scan = [&](int input, int cell, int stop, auto step) {
      for (Sums near = {}; cell != stop; cell += step) {
        near = near + cells[cell];
        const Sums far = total - near;
        const float a = near.curvature() + penalty, b = far.curvature() + penalty;
        const float scaled = near.squares() * b + far.squares() * a;
        if (scaled > best * a * b && math::min(near.curvature(), far.curvature()) >= least) {
          best = scaled / (a * b);
          const Sums &stayed = step > 0 ? near : far, &moved = step > 0 ? far : near;
          leaf.size = {best - unsplit, stayed.curvature(), moved.curvature()};
          leaf.input = input;
          leaf.last_cell = step > 0 ? cell : cell - 1;
        }
      }
    };
    // The first steps of a shuffle draw the inputs.
    const int count = int(spans_.size());
    const int chosen = std::clamp(int(rule_.input_share * float(count) + 1), 1, count);
    while (int(shuffled_.size()) < count) shuffled_.push_back(int(shuffled_.size()));
    for (int at = 0; at < chosen; ++at) {
      const int pick = at + int((next_bits() >> 32) * (count - at) >> 32);
      std::swap(shuffled_[at], shuffled_[pick]);
      const Span span = spans_[shuffled_[at]];
      scan(shuffled_[at], span.first, span.implied, std::integral_constant<int, 1>{});
      scan(shuffled_[at], span.last, span.implied, std::integral_constant<int, -1>{});
    }
  }

  // Keeps the rows of each side in order, and returns where those that moved begin.
  Index partition(const Leaf& leaf, const Split& split) {
    const std::uint8_t* bins = data_.bins.row(split.input);
    std::int32_t *rows = drawn.data(), *moved = moved_.data();
    const int bin = split.bin;
    Index n_stayed = leaf.begin, n_moved = 0;
    for (Index at = leaf.begin, end = leaf.end; at < end; ++at) {
      const std::int32_t i = rows[at];
      const bool moves = bins[i] > bin;
      rows[n_stayed] = moved[n_moved] = i;
      n_stayed += !moves;
      n_moved += moves;
    }
    std::copy_n(moved, n_moved, rows + n_stayed);
    return n_stayed;
  }

  // The larger side's histogram is its parent's, less that of the smaller.
  void divide(const Split& split) {
    const Leaf parent = leaves_[split.leaf];
    const Index middle = partition(parent, split), spare = Index(leaves_.size());
    leaves_[split.leaf].end = middle;
    leaves_.push_back({middle, parent.end, parent.histogram});
    const bool most_stayed = middle - parent.begin > parent.end - middle;
    Leaf& large = most_stayed ? leaves_[split.leaf] : leaves_.back();
    Leaf& small = most_stayed ? leaves_.back() : leaves_[split.leaf];
    small.histogram = spare;
    sum_histogram(small);
    large.total = parent.total - small.total;
    float* __restrict rest = histogram(large)->lanes;
    const float* __restrict taken = histogram(small)->lanes;
    for (Index at = 0, n = Index(data_.cells) * Lanes; at < n; ++at) rest[at] -= taken[at];
    find_split(small);
    find_split(large);
  }

  static constexpr float kRounding = 1e-5f;  // of float32 sums: a smaller gain is no gain

  const BinnedRows& data_;
  SplitRule rule_ = {};
  std::uint64_t key_ = 0, draws_ = 0;
  int offset_ = 0;
  std::vector<std::int32_t> moved_;
  std::vector<int> shuffled_;
  std::vector<Span> spans_;
  std::vector<Leaf> leaves_;
  std::vector<Sums> histograms_;
};

}  // namespace fastelm
