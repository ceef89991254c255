#include <cstring>

#include "bindings/layer.h"
#include "features/series_layer.h"
#include "features/series_parts.h"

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

// Every array has a row for each series, or for each group of filters.
void explain_series(Context& context, const py::array& series, const py::array& is_step,
                    const py::array& filters, const py::array& layouts, const py::array& mixes,
                    const py::array& amounts, const py::array& parts) {
  const auto x = rows<const float>(series), steps = rows<const float>(is_step);
  const auto weights = rows<const float>(filters), mix = rows<const float>(mixes);
  const auto layout = rows<const std::int32_t>(layouts);
  const auto amount = rows<const double>(amounts);
  const auto out = rows<float>(parts);
  const Index count = weights.rows, channels = mix.cols, length = steps.cols;
  require(count > 0 && length > 0 && weights.cols * sizeof(float) == sizeof(SeriesGroup) &&
              layout.rows == count && layout.cols == 3 && mix.rows == count,
          kMismatch);
  const Index outputs = amount.cols / (count * kSeriesLanes);
  require(x.cols == channels * length && amount.cols == count * kSeriesLanes * outputs &&
              outputs > 0 && out.cols == x.cols * outputs && steps.rows == x.rows &&
              amount.rows == x.rows && out.rows == x.rows,
          kMismatch);
  std::vector<SeriesGroup> groups(count);
  for (Index g = 0; g < count; ++g) {
    require(layout(g, 0) > 0, "a dilation is at least 1");
    std::memcpy(&groups[g], weights.row(g), sizeof(SeriesGroup));
  }
  const py::gil_scoped_release unlocked;
  const int workers = context.workers_for(300.0 * double(x.rows * length) * double(count));
  context.parallel_for(x.rows, workers, [&](Index i, int) {
    SeriesParts one(x.row(i), steps.row(i), channels, length, outputs);
    for (Index g = 0; g < count; ++g) {
      one.add(groups[g], layout(g, 0), layout(g, 1) != 0, mix.row(g),
              amount.row(i) + g * kSeriesLanes * outputs, out.row(i));
    }
  });
}

}  // namespace

void bind_series(py::module_& module) {
  module.def("series_layer", series_layer);
  module.def("explain_series", explain_series);
}

}  // namespace fastelm::bindings
