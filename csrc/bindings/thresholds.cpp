#include "features/thresholds.h"

#include "bindings/layer.h"

namespace fastelm::bindings {
namespace {

std::vector<std::int32_t> inputs_within(const py::array& inputs, Index width) {
  const auto* first = vector<const std::int32_t>(inputs, inputs.size());
  require(std::all_of(first, first + inputs.size(), [=](int j) { return j >= 0 && j < width; }),
          "there is no such input");
  return {first, first + inputs.size()};
}

Layer ramps(int code_bytes, Index width, const py::array& inputs, const py::array& low,
            const py::array& gain, double top) {
  return with_precision(code_bytes, [&](auto code) {
    using Code = decltype(code);
    return wrap<Code>(std::make_shared<Ramps<Code>>(
        Ramps<Code>{width, inputs_within(inputs, width), copied<double>(low, inputs.size()),
                    copied<double>(gain, inputs.size()), top}));
  });
}

// A rule's parent is 2 * an earlier rule + its side of that one's split, or -1.
Layer rules(int code_bytes, Index width, const py::array& inputs, const py::array& thresholds,
            const py::array& parents, const py::array& sides, int top) {
  const Index count = inputs.size();
  const auto input = inputs_within(inputs, width);
  const auto* threshold = vector<const double>(thresholds, count);
  const auto* parent = vector<const std::int32_t>(parents, count);
  const auto* right = vector<const bool>(sides, count);
  return with_precision(code_bytes, [&](auto code) {
    using Code = decltype(code);
    auto layer = std::make_shared<Rules<Code>>(Rules<Code>{width, {}, {}});
    for (std::int32_t j = 0; j < count; ++j) {
      require(parent[j] >= -1 && parent[j] < 2 * Index(j), "a rule comes before its parent");
      layer->nodes.push_back({threshold[j],
                              input[j],
                              {kLeaf, kLeaf},
                              {Code(right[j] ? 0 : top), Code(right[j] ? top : 0)}});
      if (parent[j] < 0) {
        layer->roots.push_back(j);
      } else {
        layer->nodes[parent[j] / 2].children[parent[j] % 2] = j;
      }
    }
    return wrap<Code>(layer);
  });
}

void grow(TreeGrower& grower, Context& context, const py::tuple& growth, const py::array& slopes,
          const py::array& residuals, const py::array& curvatures, const py::array& scores,
          const py::array& splits, const py::array& sizes) {
  const auto at = [&](int i) { return growth[i].cast<float>(); };
  const auto whole = rows<std::int32_t>(splits);
  const Index most = whole.cols / 4;
  const Round round{{growth[0].cast<std::uint64_t>(), at(1), at(2), at(3), at(4), at(5), at(6)},
                    rows<const float>(slopes),
                    rows<const float>(residuals),
                    rows<const float>(curvatures),
                    rows<float>(scores),
                    row_major(reinterpret_cast<Split*>(whole.data), whole.rows, most),
                    rows<float>(sizes)};
  const Index seen = round.slopes.rows, outputs = round.scores.cols;
  require(round.slopes.cols == kGuides + 1 && seen <= grower.rows() &&
              round.scores.rows == grower.rows() && round.residuals.rows == seen &&
              round.curvatures.rows == seen && round.residuals.cols == outputs &&
              round.curvatures.cols == outputs && most > 0 && most <= TreeGrower::kMostSplits &&
              whole.row_stride == 4 * most && round.sizes.rows == whole.rows &&
              round.sizes.cols == 3 * most,
          kMismatch);
  const py::gil_scoped_release unlocked;
  grower.grow(context, round);
}

}  // namespace

void bind_thresholds(py::module_& module) {
  module.def("ramp_layer", ramps);
  module.def("rule_layer", rules);
  py::class_<TreeGrower>(module, "TreeGrower")
      .def(py::init([](const py::array& bins) {
        const auto binned = rows<const std::uint8_t>(bins);
        require(binned.rows > 0 && binned.cols > 0 && binned.cols <= INT32_MAX, kMismatch);
        const py::gil_scoped_release unlocked;
        return std::make_unique<TreeGrower>(binned);
      }))
      .def("grow", grow);
}

}  // namespace fastelm::bindings
