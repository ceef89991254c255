#include <cstring>

#include "bindings/layer.h"
#include "features/series_layer.h"

namespace fastelm::bindings {
namespace {

// `filters` has a row for each group: its weights, then its thresholds.
Layer series_layer(int code_bytes, const py::array& centre, const py::array& input_gain,
                   const py::array& filters, const py::array& layouts, const py::array& mixes,
                   const py::array& offset, const py::array& gain, float most) {
  const auto weights = rows<const float>(filters);
  const auto layout = rows<const std::int32_t>(layouts);
  const Index count = weights.rows, channels = centre.size();
  require(channels > 0 && weights.cols * sizeof(float) == sizeof(SeriesGroup) &&
              layout.rows == count && layout.cols == 3,
          kMismatch);
  return with_precision(code_bytes, [&](auto code) -> Layer {
    using Code = decltype(code);
    const auto layer = std::make_shared<SeriesLayer<Code>>();
    layer->groups.resize(count);
    for (Index g = 0; g < count; ++g) {
      require(layout(g, 0) > 0, "a dilation is at least 1");
      std::memcpy(&layer->groups[g], weights.row(g), sizeof(SeriesGroup));
      layer->layouts.push_back({layout(g, 0), layout(g, 1) != 0, layout(g, 2) != 0});
    }
    layer->centre = copied<double>(centre, channels);
    layer->input_gain = copied<double>(input_gain, channels);
    layer->mixes = copied<float>(mixes, count * channels);
    layer->offset = copied<float>(offset, layer->outputs());
    layer->gain = copied<float>(gain, layer->outputs());
    layer->most = most;
    return {[layer](Context& context, const py::array& inputs, const py::array& out) {
      return with_type<double, float, std::uint8_t>(inputs, [&](auto input) {
        const auto x = rows<const decltype(input)>(inputs);
        const auto codes = rows<Code>(out);
        require(x.cols % layer->channels() == 0 && codes.cols == layer->outputs() &&
                    x.rows == codes.rows,
                kMismatch);
        const py::gil_scoped_release unlocked;
        return layer->encode(context, x, codes);
      });
    }};
  });
}

}  // namespace

void bind_series(py::module_& module) { module.def("series_layer", series_layer); }

}  // namespace fastelm::bindings
