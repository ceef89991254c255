#include <pybind11/stl.h>

#include "bindings/layer.h"
#include "trees/booster.h"
#include "trees/forest.h"

namespace fastelm::bindings {
namespace {

// A contiguous array as a matrix of `count` rows of records, each of which is a run of `Field`s.
template <class Record, class Field>
Matrix<Record> records(const py::array& array, Index count) {
  constexpr Index fields = sizeof(Record) / sizeof(Field);
  Field* data = elements<Field>(array, int(array.ndim()));
  require((array.flags() & py::array::c_style) && count > 0 && array.size() % (count * fields) == 0,
          kMismatch);
  return row_major(reinterpret_cast<Record*>(data), count, array.size() / (count * fields));
}

void bin(Context& context, const py::array& inputs, const py::array& thresholds,
         const py::array& out) {
  with_type<double, float, std::uint8_t>(inputs, [&](auto input) {
    constexpr Index kRows = 256;
    const auto x = rows<const decltype(input)>(inputs);
    const auto edges = rows<const double>(thresholds);
    const auto bins = rows<std::uint8_t>(out);
    require(edges.rows == x.cols && edges.cols == kMaxThresholds && bins.rows == x.cols &&
                bins.cols == x.rows,
            kMismatch);
    const py::gil_scoped_release unlocked;
    const int workers = context.workers_for(8 * double(x.rows) * double(x.cols));
    context.parallel_for(ceil_div(x.rows, kRows), workers, [&](Index task, int) {
      bin_rows(x.some_rows(task * kRows, kRows), edges, bins.some_cols(task * kRows, kRows));
    });
  });
}

// Several models of the same rows, which grow apart. So the result does not depend on the threads.
class Boosters {
 public:
  // `weights` is (members, rows), and `scores` is (members, rows, outputs).
  Boosters(const py::array& bins, int link, const py::array& targets, const py::array& weights,
           const py::array& scores, std::uint64_t seed)
      : kept_{bins, targets, weights, scores} {
    const auto binned = rows<const std::uint8_t>(bins);
    const auto member_weights = rows<const float>(weights);
    const auto y = records<const float, const float>(targets, binned.cols);
    const auto all_scores = records<float, float>(scores, member_weights.rows * y.rows);
    require(link >= 0 && link < kLinkCount && binned.rows > 0 && y.cols > 0 &&
                binned.rows * binned.cols <= INT32_MAX && member_weights.cols == y.rows &&
                all_scores.cols == y.cols,
            kMismatch);
    outputs_ = y.cols;
    const py::gil_scoped_release unlocked;
    data_ = std::make_unique<BinnedRows>(binned);
    for (Index m = 0; m < member_weights.rows; ++m) {
      members_.push_back(Booster::create(*data_, Link(link), y, member_weights.row(m),
                                         all_scores.some_rows(m * y.rows, y.rows),
                                         math::row_key(seed, m)));
    }
  }

  // `splits` and `sizes` are (members, trees, splits, 3); `values` is (members, trees, splits + 1,
  // outputs).
  void grow(Context& context, std::array<float, 6> settings, const py::array& emphasis,
            const py::array& splits, const py::array& sizes, const py::array& values) {
    const auto growth = math::bit_cast<Growth>(settings);
    const float* emphases = vector<const float>(emphasis, outputs_);
    require(splits.ndim() == 4, kMismatch);
    const Index count = Index(members_.size()), each = splits.shape(1);
    const Trees all{records<Split, std::int32_t>(splits, count * each),
                    records<SplitSize, float>(sizes, count * each),
                    records<float, float>(values, count * each)};
    require(all.splits.cols <= kMaxSplits && all.sizes.cols == all.splits.cols &&
                all.values.cols == (all.splits.cols + 1) * outputs_ && growth.min_leaf_rows > 0,
            kMismatch);
    const py::gil_scoped_release unlocked;
    const double work = 10.0 * double(count * each) * double(data_->entries.size() + data_->cells);
    context.parallel_for(count, context.workers_for(work), [&](Index m, int) {
      members_[m]->grow(growth, emphases,
                        {all.splits.some_rows(m * each, each), all.sizes.some_rows(m * each, each),
                         all.values.some_rows(m * each, each)});
    });
  }

 private:
  std::vector<py::array> kept_;
  Index outputs_;
  std::unique_ptr<BinnedRows> data_;
  std::vector<std::unique_ptr<Booster>> members_;
};

std::shared_ptr<Forest> read_forest(const py::array& thresholds, const py::array& splits,
                                    const py::array& values) {
  require(thresholds.ndim() == 2 && splits.ndim() == 3 && values.ndim() == 3, kMismatch);
  const auto edges = records<const double, const double>(thresholds, thresholds.shape(0));
  const auto trees = records<const Split, const std::int32_t>(splits, splits.shape(0));
  const auto leaves = records<const float, const float>(values, trees.rows);
  const Index outputs = values.shape(2);
  require(edges.cols == kMaxThresholds && trees.cols > 0 && trees.cols <= kMaxSplits &&
              leaves.cols == (trees.cols + 1) * outputs,
          kMismatch);
  const auto copy = [](auto m) { return std::vector(m.data, m.row(m.rows)); };
  auto layer = std::make_shared<Forest>(
      Forest{edges.rows, outputs, trees.cols, copy(edges), copy(trees), copy(leaves)});
  for (const Split& split : layer->splits) {
    require(split.input >= 0 && split.input < edges.rows, "there is no such input");
  }
  return layer;
}

Layer forest(const py::array& thresholds, const py::array& splits, const py::array& values) {
  return wrap<double>(read_forest(thresholds, splits, values));
}

void explain_forest(Context& context, const py::array& thresholds, const py::array& splits,
                    const py::array& values, const py::array& inputs, const py::array& background,
                    const py::array& out, const py::array& baseline) {
  const auto trees = read_forest(thresholds, splits, values);
  for (Index at = 0; at < Index(trees->splits.size()); ++at) {
    const Split& split = trees->splits[at];
    const Index number = at % trees->n_splits;
    if (split.bin == kUnusedSplit.bin) continue;
    const bool follows_a_split = number == 0 || trees->splits[at - 1].bin != kUnusedSplit.bin;
    require(follows_a_split && split.leaf >= 0 && split.leaf <= number,
            "the splits are not a tree");
  }
  const auto x = rows<const double>(inputs), typical = rows<const double>(background);
  const auto parts = rows<double>(out);
  require(x.cols == trees->width && typical.cols == x.cols && typical.rows > 0 &&
              parts.rows == x.rows && parts.cols == x.cols * trees->n_outputs,
          kMismatch);
  double* sums = vector<double>(baseline, trees->n_outputs);
  const py::gil_scoped_release unlocked;
  trees->explain(context, x, typical, parts, sums);
}

}  // namespace

void bind_trees(py::module_& module) {
  module.def("bin_rows", bin);
  module.def("forest_layer", forest);
  module.def("explain_forest", explain_forest);
  py::class_<Boosters>(module, "Boosters")
      .def(py::init<const py::array&, int, const py::array&, const py::array&, const py::array&,
                    std::uint64_t>())
      .def("grow", &Boosters::grow);
}

}  // namespace fastelm::bindings
