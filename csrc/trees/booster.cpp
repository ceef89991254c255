#include "trees/booster.h"

namespace fastelm {
namespace {

constexpr Index kTileValues = 2048;  // of each array that a pass keeps in the L1 cache
constexpr Index kTileRows = 2048;

template <int Lanes>
class LaneBooster final : public Booster {
 public:
  LaneBooster(const BinnedRows& data, Link link, Matrix<const float> targets, const float* weights,
              Matrix<float> scores, std::uint64_t seed)
      : data_(data),
        link_(link),
        targets_(targets),
        weights_(weights),
        scores_(scores),
        seed_(seed),
        outputs_(scores.cols),
        grower_(data),
        residuals_(data.rows() * outputs_),
        curvatures_(residuals_.size()),
        sizes_(data.rows()),
        leaves_(data.rows()) {
    teaching_rows_ = float(data.rows() - std::count(weights, weights + data.rows(), 0.f));
  }

  void grow(const Growth& growth, const float* emphasis, Trees trees) override {
    for (Index t = 0; t < trees.splits.rows; ++t) {
      const std::uint64_t key = math::row_key(seed_, n_grown_++);
      choose_mixtures(emphasis, math::random_bits(key, 0));
      const Totals totals = find_slopes();
      const float penalty = growth.penalty * totals.curvature / teaching_rows_;
      const SplitRule rule{growth.input_share, growth.min_leaf_rows, penalty};
      const Index n_drawn = draw_rows(growth.row_share, totals, math::random_bits(key, 1));
      grower_.grow(n_drawn, rule, math::random_bits(key, 2), trees.splits.cols, trees.splits.row(t),
                   trees.sizes.row(t));
      for (Index top = 0; top < data_.rows(); top += kTileRows) {
        const auto bins = data_.bins.some_cols(top, kTileRows);
        find_leaves(trees.splits.row(t), trees.splits.cols, bins, &leaves_[top]);
      }
      solve_leaves(growth, penalty, trees.splits.cols + 1, trees.values.row(t));
      add_leaf_values(trees.values.row(t), leaves_.data(), scores_);
    }
  }

 private:
  using Sums = Slope<Lanes>;
  static constexpr Index kMixtures = Lanes - 1;

  struct Totals {
    float curvature, size;
  };

  // Each output has a lane to itself if there are enough. Otherwise a lane is a random mixture.
  void choose_mixtures(const float* emphasis, std::uint64_t key) {
    mixtures_.assign(outputs_, Sums{});
    for (Index k = 0; k < outputs_; ++k) {
      for (Index lane = 0; lane < kMixtures; ++lane) {
        const float random = math::draw(Distribution::kGaussian, key, k * kMixtures + lane);
        const float own = lane == k ? 1.f : 0.f;
        mixtures_[k].lanes[lane] = emphasis[k] * (outputs_ <= kMixtures ? own : random);
      }
    }
  }

  Totals find_slopes() {
    const Index outputs = Lanes == 2 ? 1 : outputs_, step = ceil_div(kTileValues, outputs);
    for (Index top = 0; top < data_.rows(); top += step) {
      const Index count = std::min(step, data_.rows() - top);
      float* __restrict residuals = &residuals_[top * outputs];
      float* __restrict curvatures = &curvatures_[top * outputs];
      const float* __restrict targets = targets_.row(top);
      const float* __restrict weights = weights_ + top;
      Sums* __restrict slopes = &grower_.slopes[top];
      apply_link(link_, scores_.row(top), count, outputs, residuals, curvatures);
      for (Index i = 0; i < count; ++i) {
        for (Index at = i * outputs; at < (i + 1) * outputs; ++at) {
          residuals[at] = weights[i] * (targets[at] - residuals[at]);
          curvatures[at] *= weights[i];
        }
        slopes[i] = mixed(residuals + i * outputs, curvatures + i * outputs);
      }
    }
    return measure_slopes();
  }

  FASTELM_INLINE Sums mixed(const float* residuals, const float* curvatures) const {
    if constexpr (Lanes == 2) {
      return {{residuals[0], curvatures[0]}};
    } else {
      Sums slope = {};
      float curvature = 0;
      for (Index k = 0; k < outputs_; ++k) {
        FASTELM_VECTOR
        for (int lane = 0; lane < Lanes; ++lane)
          slope.lanes[lane] += residuals[k] * mixtures_[k].lanes[lane];
        curvature += curvatures[k];
      }
      slope.lanes[kMixtures] = curvature / float(outputs_);
      return slope;
    }
  }

  // A row's size is how much it could move a split's gain, through its residual or its curvature
  // (minimal variance sampling: Ibragimov and Gusev, 2019).
  Totals measure_slopes() {
    const Sums* __restrict slopes = grower_.slopes.data();
    const float squares = sum_rows([&](Index i) { return slopes[i].squares(); });
    const float curvature = sum_rows([&](Index i) { return slopes[i].curvature(); });
    const float curvature_squares =
        sum_rows([&](Index i) { return slopes[i].curvature() * slopes[i].curvature(); });
    const float balance = kCurvatureShare * squares / curvature_squares;
    float* __restrict sizes = sizes_.data();
    for (Index i = 0, n = data_.rows(); i < n; ++i) {
      const float h = slopes[i].curvature();
      sizes[i] = math::sqrt(slopes[i].squares() + balance * h * h);
    }
    return {curvature, sum_rows([&](Index i) { return sizes[i]; })};
  }

  // In a fixed order, with enough partial sums to vectorise.
  template <class Term>
  FASTELM_INLINE float sum_rows(Term term) const {
    constexpr Index kPartials = 16;
    float partials[kPartials] = {};
    const Index n = data_.rows(), whole = n - n % kPartials;
    for (Index top = 0; top < whole; top += kPartials) {
      FASTELM_VECTOR
      for (Index k = 0; k < kPartials; ++k) partials[k] += term(top + k);
    }
    float total = 1e-30f;  // so that it can divide
    for (Index i = whole; i < n; ++i) total += term(i);
    for (const float partial : partials) total += partial;
    return total;
  }

  // Draws rows in proportion to their size, and weighs each by the inverse of its chance.
  Index draw_rows(float share, Totals totals, std::uint64_t key) {
    const float gain = share * teaching_rows_ / totals.size;
    float* __restrict chances = sizes_.data();
    Sums* __restrict slopes = grower_.slopes.data();
    std::uint8_t* __restrict is_drawn = leaves_.data();
    const Index n = data_.rows();
    for (Index i = 0; i < n; ++i) {
      const float chance = math::min(gain * chances[i], 1.f);
      is_drawn[i] = math::unit_interval(scrambled(std::uint32_t(key) + std::uint32_t(i))) < chance;
      const float weight = 1 / math::max(chance, 1e-9f);
      for (int lane = 0; lane < Lanes; ++lane) slopes[i].lanes[lane] *= weight;
    }
    std::int32_t* __restrict drawn = grower_.drawn.data();
    Index n_drawn = 0;
    for (Index i = 0; i < n; ++i) {
      drawn[n_drawn] = std::int32_t(i);
      n_drawn += is_drawn[i];
    }
    return n_drawn;
  }

  // A 32-bit hash, which vectorises where the 64-bit one does not.
  static FASTELM_INLINE std::uint32_t scrambled(std::uint32_t bits) {
    bits *= 0x9e3779b1u;
    return (bits ^ (bits >> 15)) * 0x85ebca6bu;
  }

  void solve_leaves(const Growth& growth, float penalty, Index n_leaves, float* values) {
    // Neighbouring rows add to different copies of the sums, so that none waits for the last.
    constexpr Index kCopies = 4;
    const Index outputs = Lanes == 2 ? 1 : outputs_, size = n_leaves * outputs;
    leaf_sums_.assign(2 * kCopies * size, 0.f);
    for (Index i = 0, n = data_.rows(); i < n; ++i) {
      float* __restrict sums = &leaf_sums_[2 * (i % kCopies * size + leaves_[i] * outputs)];
      const float* __restrict residuals = &residuals_[i * outputs];
      const float* __restrict curvatures = &curvatures_[i * outputs];
      for (Index k = 0; k < outputs; ++k) {
        sums[2 * k] += residuals[k];
        sums[2 * k + 1] += curvatures[k];
      }
    }
    for (Index at = 0; at < size; ++at) {
      float residual = 0, curvature = penalty + 1e-30f;
      for (Index copy = 0; copy < kCopies; ++copy) {
        residual += leaf_sums_[2 * (copy * size + at)];
        curvature += leaf_sums_[2 * (copy * size + at) + 1];
      }
      const float step = growth.rate * residual / curvature;
      values[at] = math::clamp(step, -growth.max_step, growth.max_step);
    }
  }

  static constexpr float kCurvatureShare = 0.25f;  // of the squared sizes, beside the residuals'

  const BinnedRows& data_;
  const Link link_;
  const Matrix<const float> targets_;
  const float* const weights_;
  const Matrix<float> scores_;
  const std::uint64_t seed_;
  const Index outputs_;
  std::uint64_t n_grown_ = 0;
  float teaching_rows_;
  TreeGrower<Lanes> grower_;
  std::vector<Sums> mixtures_;                 // of each output
  std::vector<float> residuals_, curvatures_;  // weighted, (rows, outputs)
  std::vector<float> sizes_, leaf_sums_;
  std::vector<std::uint8_t> leaves_;
};

}  // namespace

std::unique_ptr<Booster> Booster::create(const BinnedRows& data, Link link,
                                         Matrix<const float> targets, const float* weights,
                                         Matrix<float> scores, std::uint64_t seed) {
  if (scores.cols == 1) {
    return std::make_unique<LaneBooster<2>>(data, link, targets, weights, scores, seed);
  }
  return std::make_unique<LaneBooster<4>>(data, link, targets, weights, scores, seed);
}

}  // namespace fastelm
