#include "features/trees.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <stdexcept>

#include "math/random.h"

namespace fastelm {
namespace {

// Through copies, so that compilers see one vector operation.
template <int Sign = 1>
FASTELM_INLINE Slope plus(Slope a, const Slope& b) {
  for (int k = 0; k <= kGuides; ++k) a.values[k] += Sign * b.values[k];
  return a;
}

FASTELM_INLINE float curvature(const Slope& sums) { return sums.values[kGuides]; }

FASTELM_INLINE float squares(const Slope& s) {
  return s.values[0] * s.values[0] + s.values[1] * s.values[1] + s.values[2] * s.values[2];
}

}  // namespace

class TreeGrower::Tree {
 public:
  Tree(const TreeGrower& data, const Round& round, Index number, std::vector<Slope>& histograms)
      : data_(data), round_(round), number_(number), histograms_(histograms) {
    const auto key = math::row_key(round.growth.seed, number);
    const auto chance = [key](Index i) {
      return math::unit_interval(std::uint32_t(math::random_bits(key, i)));
    };
    order_.resize(data.rows_);
    scratch_.resize(data.rows_);
    Index seen = 0, unseen = data.rows_;
    for (Index i = 0; i < data.rows_; ++i) {
      const bool drawn = i < round.slopes.rows && chance(i) < round.growth.row_share;
      order_[seen] = order_[unseen - 1] = std::int32_t(i);
      seen += drawn, unseen -= !drawn;
    }
    for (Index j = 0; j < data.inputs_; ++j) {
      if (chance(data.rows_ + j) < round.growth.input_share) inputs_.push_back(int(j));
    }
    if (inputs_.empty()) inputs_.push_back(int(math::random_bits(key, -1) % data.inputs_));
    histograms_.resize((round.splits.cols + 1) * data.first_bin_.back());
    leaves_.push_back({{0, seen}, {seen, data.rows_}, 0, nullptr});
  }

  // Always splits the leaf that gains most.
  void grow() {
    sum_histogram(leaves_[0]);
    find_split(leaves_[0]);
    Split* splits = round_.splits.row(number_);
    std::fill_n(splits, round_.splits.cols, Split{kLeaf, 0, {kLeaf, kLeaf}});
    for (std::int32_t s = 0; s < round_.splits.cols; ++s) {
      Leaf& parent = *std::max_element(leaves_.begin(), leaves_.end(),
                                       [](auto& a, auto& b) { return a.gain < b.gain; });
      if (parent.gain <= 0) break;
      if (parent.link) *parent.link = s;
      splits[s] = {parent.input, parent.bin, {kLeaf, kLeaf}};
      float* sizes = round_.sizes.row(number_) + 3 * s;
      sizes[0] = parent.gain, sizes[1] = parent.left,
      sizes[2] = curvature(parent.total) - parent.left;
      divide(parent, splits[s], s + 1 < round_.splits.cols);
    }
    find_steps();
  }

  void add_to_scores() const {
    const Index outputs = round_.scores.cols;
    for (std::size_t l = 0; l < leaves_.size(); ++l) {
      each_row(leaves_[l], [&](Index i) {
        for (Index k = 0; k < outputs; ++k) round_.scores.row(i)[k] += steps_[l * outputs + k];
      });
    }
  }

 private:
  struct Run {
    Index begin, end;
    Index size() const { return end - begin; }
  };

  struct Leaf {
    Run seen, unseen;  // of order_
    Index histogram;
    std::int32_t* link;  // its parent's child
    Slope total = {};
    float gain = 0, left = 0;
    std::int32_t input = 0, bin = 0;
  };

  Slope* histogram(const Leaf& leaf) const {
    return &histograms_[leaf.histogram * data_.first_bin_.back()];
  }

  template <class Visit>
  void each_row(const Leaf& leaf, Visit visit) const {
    for (const Run run : {leaf.seen, leaf.unseen}) {
      for (Index at = run.begin; at < run.end; ++at) visit(order_[at]);
    }
  }

  void sum_histogram(Leaf& leaf) const {
    Slope *sums = histogram(leaf), total = {};
    std::fill_n(sums, data_.first_bin_.back(), Slope{});
    const std::uint16_t* entries = data_.entries_.data();
    for (Index at = leaf.seen.begin; at < leaf.seen.end; ++at) {
      const Index i = order_[at];
      prefetch<kSoon>(entries + data_.first_entry_[order_[std::min(at + 6, leaf.seen.end - 1)]]);
      Slope slope;
      std::memcpy(&slope, round_.slopes.row(i), sizeof slope);
      total = plus(total, slope);
      for (Index e = data_.first_entry_[i], end = data_.first_entry_[i + 1]; e < end; ++e) {
        sums[entries[e]] = plus(sums[entries[e]], slope);
      }
    }
    leaf.total = total;
  }

  // Scans in from each end as far as the commonest bin, which holds nothing.
  void find_split(Leaf& leaf) const {
    const float penalty = round_.growth.penalty, least = round_.growth.least_leaf;
    const Slope total = leaf.total;
    const float whole = curvature(total), before = squares(total) / (whole + penalty);
    float best = before * (1 + 1e-5f) + 1e-20f;
    leaf.gain = 0;
    if (whole < 2 * least) return;
    for (const int j : inputs_) {
      const Slope* sums = histogram(leaf) + data_.first_bin_[j];
      const int last = int(data_.first_bin_[j + 1] - data_.first_bin_[j]) - 1;
      for (const int step : {1, -1}) {
        Slope near = {};
        for (int bin = step > 0 ? 0 : last; bin != data_.commonest_bin_[j]; bin += step) {
          near = plus(near, sums[bin]);
          const Slope far = plus<-1>(total, near);
          if (curvature(far) < least) break;
          const float a = curvature(near) + penalty, b = curvature(far) + penalty;
          const float top = squares(near) * b + squares(far) * a;
          if (top > best * a * b && curvature(near) >= least) {
            best = top / (a * b);
            leaf.gain = best - before, leaf.input = j, leaf.bin = step > 0 ? bin : bin - 1;
            leaf.left = curvature(step > 0 ? near : far);
          }
        }
      }
    }
  }

  // Keeps the rows of each side in order, and returns where the right one begins.
  Index partition(Run run, const Split& split) {
    const std::uint8_t* bins = &data_.bins_[split.input * data_.rows_];
    const int bin = split.bin;
    Index left = run.begin, right = 0;
    for (Index at = run.begin; at < run.end; ++at) {
      const std::int32_t i = order_[left] = scratch_[right] = order_[at];
      const bool above = bins[i] > bin;
      left += !above, right += above;
    }
    std::copy_n(scratch_.begin(), right, order_.begin() + left);
    return left;
  }

  // The larger side's histogram is its parent's, less that of the smaller.
  void divide(Leaf& parent, Split& split, bool goes_on) {
    const Index seen = partition(parent.seen, split), unseen = partition(parent.unseen, split);
    Leaf small{{parent.seen.begin, seen}, {parent.unseen.begin, unseen}, 0, &split.children[0]};
    Leaf large{{seen, parent.seen.end}, {unseen, parent.unseen.end}, 0, &split.children[1]};
    if (small.seen.size() > large.seen.size()) std::swap(small, large);
    small.histogram = Index(leaves_.size()), large.histogram = parent.histogram;
    if (goes_on) {
      sum_histogram(small);
      large.total = plus<-1>(parent.total, small.total);
      Slope *rest = histogram(large), *taken = histogram(small);
      for (const int j : inputs_) {
        for (Index b = data_.first_bin_[j], end = data_.first_bin_[j + 1]; b < end; ++b) {
          rest[b] = plus<-1>(rest[b], taken[b]);
        }
      }
      find_split(small), find_split(large);
    }
    parent = large;
    leaves_.push_back(small);
  }

  void find_steps() {
    const Index outputs = round_.scores.cols;
    steps_.resize(leaves_.size() * outputs);
    std::vector<float> curvatures(outputs);
    for (std::size_t l = 0; l < leaves_.size(); ++l) {
      float* step = &steps_[l * outputs];
      std::fill(curvatures.begin(), curvatures.end(), round_.growth.penalty);
      each_row(leaves_[l], [&](Index i) {
        for (Index k = 0; k < outputs && i < round_.residuals.rows; ++k) {
          step[k] += round_.residuals.row(i)[k], curvatures[k] += round_.curvatures.row(i)[k];
        }
      });
      for (Index k = 0; k < outputs; ++k) {
        const float most = round_.growth.most_step;
        step[k] = math::clamp(step[k] * round_.growth.rate / curvatures[k], -most, most);
      }
    }
  }

  const TreeGrower& data_;
  const Round& round_;
  const Index number_;
  std::vector<Slope>& histograms_;
  std::vector<std::int32_t> order_, scratch_;
  std::vector<int> inputs_;
  std::vector<Leaf> leaves_;
  std::vector<float> steps_;  // of each leaf and output
};

TreeGrower::TreeGrower(Matrix<const std::uint8_t> bins)
    : rows_(bins.cols), inputs_(bins.rows), first_bin_{0}, first_entry_(rows_ + 1) {
  for (Index j = 0; j < inputs_; ++j) {
    bins_.insert(bins_.end(), bins.row(j), bins.row(j) + rows_);
    Index counts[256] = {};
    for (Index i = 0; i < rows_; ++i) ++counts[bins(j, i)];
    commonest_bin_.push_back(int(std::max_element(counts, counts + 256) - counts));
    first_bin_.push_back(first_bin_[j] + *std::max_element(bins.row(j), bins.row(j) + rows_) + 1);
    for (Index i = 0; i < rows_; ++i) first_entry_[i + 1] += bins(j, i) != commonest_bin_[j];
  }
  if (first_bin_.back() > kMostBins) throw std::invalid_argument("the inputs have too many bins");
  std::partial_sum(first_entry_.begin(), first_entry_.end(), first_entry_.begin());
  entries_.resize(first_entry_.back() + 1);
  for (Index i = 0, e = 0; i < rows_; ++i) {
    for (Index j = 0; j < inputs_; ++j) {
      entries_[e] = std::uint16_t(first_bin_[j] + bins(j, i));
      e += bins(j, i) != commonest_bin_[j];
    }
  }
}

void TreeGrower::grow(Context& context, const Round& round) {
  const Index count = round.splits.rows;
  histograms_.resize(count);
  std::vector<std::unique_ptr<Tree>> trees(count);
  const double work = 20.0 * double(entries_.size() + round.splits.cols * first_bin_.back());
  context.parallel_for(count, context.workers_for(work), [&](Index t, int) {
    trees[t] = std::make_unique<Tree>(*this, round, t, histograms_[t]);
    trees[t]->grow();
  });
  for (const auto& tree : trees) tree->add_to_scores();
}

}  // namespace fastelm
