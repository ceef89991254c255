#include <pybind11/stl.h>

#include "bindings/layer.h"
#include "features/columns.h"
#include "features/dense_layer.h"
#include "features/image_layer.h"
#include "features/pooler.h"
#include "features/weights.h"
#include "kernels/dispatch.h"

namespace fastelm::bindings {
namespace {

Layer dense_layer(Context& context, int code_bytes, const py::array& weights,
                  const py::array& centre, const py::array& input_gain, const py::array& bias,
                  const py::array& offset, const py::array& gain, int activation, int digits,
                  int levels, bool normalises, Index groups) {
  require(groups > 0 && groups <= kMaxGroups && (groups & (groups - 1)) == 0,
          "the groups of inputs are a power of two, up to 32");
  const Hadamard structure{groups};
  const Index neurons = bias.size();
  require_levels(levels);
  require(activation >= 0 && activation < kActivationCount, "unknown activation");
  require(digits == 1 || digits == 2, "inputs have 1 or 2 digits");
  return with_precision(code_bytes, [&](auto code) {
    using Code = decltype(code);
    return with_type<float, double, std::int8_t>(weights, [&](auto weight) {
      const auto w = matrix<const decltype(weight)>(weights);
      require(w.rows > 0 && w.cols > 0, "a layer needs inputs and neurons");
      require(w.rows == structure.rows_for(neurons), kMismatch);
      DenseParameters<Code> parameters{copied<double>(centre, w.cols),
                                       copied<double>(input_gain, w.cols),
                                       copied<Real<Code>>(bias, neurons),
                                       copied<Real<Code>>(offset, neurons),
                                       copied<Real<Code>>(gain, neurons),
                                       Activation(activation),
                                       digits,
                                       levels,
                                       normalises,
                                       structure};
      const py::gil_scoped_release unlocked;
      return wrap<Code, std::int8_t>(
          std::make_shared<DenseLayer<Code>>(context, active_kernels(), w, std::move(parameters)));
    });
  });
}

Layer image_layer(Context& context, int code_bytes, const py::array& filters,
                  const py::tuple& shape, const py::tuple& reception, double centre,
                  double input_gain, const py::array& offset, const py::array& gain, int levels,
                  Index margin, const std::vector<std::pair<Index, Index>>& corners) {
  require(margin >= 0 && margin < (1 << 20) && !corners.empty(), "bad margin or corners");
  for (const auto& [top, left] : corners) {
    require(std::min(top, left) >= 0 && std::max(top, left) <= 2 * margin,
            "a view is outside the margin");
  }
  require_levels(levels);
  const ImageGeometry g = geometry(shape);
  const auto w = matrix<const double>(filters);
  require(w.rows == g.filters && w.cols == g.filter_size * g.filter_size * g.channels,
          "the filters do not match the geometry");
  return with_precision(code_bytes, [&](auto code) {
    using Code = decltype(code);
    ImageParameters<Code> parameters{g,
                                     receptor(reception, g),
                                     centre,
                                     input_gain,
                                     copied<Real<Code>>(offset, g.features()),
                                     copied<Real<Code>>(gain, g.features()),
                                     levels,
                                     margin,
                                     corners};
    const py::gil_scoped_release unlocked;
    return wrap<Code>(
        std::make_shared<ImageLayer<Code>>(context, active_kernels(), w, std::move(parameters)));
  });
}

void pool(Context& context, const py::array& maps, const py::tuple& shape, const py::array& out) {
  const ImageGeometry g = geometry(shape);
  with_type<float, double>(maps, [&](auto real) {
    using T = decltype(real);
    const auto from = rows<const T>(maps);
    const auto to = rows<T>(out);
    require(g.filter_size == 1 && g.signs == 1 && g.filters == g.channels &&
                from.cols == g.pixels() && to.cols == g.features() && from.rows == to.rows,
            "the maps do not match the geometry");
    const py::gil_scoped_release unlocked;
    sqrt_pool<T>(context, active_kernels(), g, from, to);
  });
}

void orthogonalise_filters(const py::array& filters) {
  load_lapack();
  const auto m = contiguous(matrix<double>(filters));
  require(m.rows > 0 && m.cols > 0 && m.rows + m.cols < (1 << 24), "too few or too many filters");
  const py::gil_scoped_release unlocked;
  orthogonalise(m);
}

void draw(Context& context, bool uniform, std::uint64_t seed, const py::array& out) {
  const auto m = rows<float>(out);
  const py::gil_scoped_release unlocked;
  draw_rows(context, uniform ? Distribution::kUniform : Distribution::kGaussian, seed, m);
}

void orthonormalise(Context& context, const py::array& weights) {
  load_lapack();
  const auto m = rows<float>(weights);
  require(m.cols > 0, "rows must not be empty");
  const py::gil_scoped_release unlocked;
  orthonormalise_rows(context, m);
}

void summarise(Context& context, const py::array& inputs, const py::array& weights,
               const py::array& out) {
  with_type<double, float, std::uint8_t>(inputs, [&](auto input) {
    const auto x = rows<const decltype(input)>(inputs);
    const auto summary = rows<double>(out);
    require(x.rows > 0 && summary.rows == 5 && summary.cols == x.cols, "a summary has 5 rows");
    const double* w = vector<const double>(weights, x.rows);
    const py::gil_scoped_release unlocked;
    summarise_columns(context, x, w, summary);
  });
}

void survey(Context& context, const py::array& inputs, const py::array& centre,
            const py::array& gain, const py::array& range, const py::array& distances) {
  with_type<double, float, std::uint8_t>(inputs, [&](auto input) {
    const auto x = rows<const decltype(input)>(inputs);
    const auto ends = rows<double>(range);
    require(x.cols > 0 && ends.rows == 2 && ends.cols == x.cols, "a range has 2 rows");
    const double *c = vector<const double>(centre, x.cols), *g = vector<const double>(gain, x.cols);
    double* out = vector<double>(distances, x.rows);
    const py::gil_scoped_release unlocked;
    survey_rows(context, x, c, g, ends, out);
  });
}

bool round_inputs(Context& context, const py::array& inputs, const py::array& terms,
                  const py::array& out) {
  return with_type<double, float, std::uint8_t>(inputs, [&](auto input) {
    const auto x = rows<const decltype(input)>(inputs);
    const auto vectors = rows<const double>(terms);
    const auto codes = rows<std::int8_t>(out);
    require(
        vectors.rows == 4 && vectors.cols == x.cols && codes.rows == x.rows && codes.cols == x.cols,
        kMismatch);
    const py::gil_scoped_release unlocked;
    return round_columns<decltype(input)>(context, active_kernels(), x, vectors, codes);
  });
}

}  // namespace

void bind_features(py::module_& module) {
  py::class_<Layer>(module, "Layer")
      .def("encode", [](const Layer& layer, Context& context, const py::array& inputs,
                        const py::array& out) { return layer.encode(context, inputs, out); });
  module.def("dense_layer", dense_layer);
  module.def("image_layer", image_layer);
  module.def("sqrt_pool", pool);
  module.def("orthogonalise", orthogonalise_filters);
  module.def("draw_rows", draw);
  module.def("orthonormalise_rows", orthonormalise);
  module.def("summarise_columns", summarise);
  module.def("round_columns", round_inputs);
  module.def("survey_rows", survey);
}

}  // namespace fastelm::bindings
