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

}  // namespace

void bind_thresholds(py::module_& module) {
  module.def("ramp_layer", ramps);
  module.def("rule_layer", rules);
}

}  // namespace fastelm::bindings
