#pragma once

#include <functional>
#include <memory>

#include "bindings/arrays.h"
#include "core/context.h"

namespace fastelm::bindings {

// A layer of any kind and precision, as Python holds it.
struct Layer {
  std::function<bool(Context&, const py::array&, const py::array&)> encode;
};

// Every layer reads doubles, floats and pixels. One that reads other layers names their codes too.
template <class Code, class... OtherInputs, class Implementation>
Layer wrap(std::shared_ptr<Implementation> layer) {
  return {[layer](Context& context, const py::array& inputs, const py::array& out) {
    return with_type<double, float, std::uint8_t, OtherInputs...>(inputs, [&](auto input) {
      const auto x = rows<const decltype(input)>(inputs);
      const auto codes = rows<Code>(out);
      require(x.cols == layer->inputs() && codes.cols == layer->outputs() &&
                  x.rows * layer->views() == codes.rows,
              "the arrays do not have the layer's shape");
      const py::gil_scoped_release unlocked;
      return layer->encode(context, x, codes);
    });
  }};
}

// Calls visit(Code{}) for the precision whose codes have this many bytes.
template <class Visit>
Layer with_precision(int bytes, Visit visit) {
  require(bytes == 1 || bytes == 4 || bytes == 8, "codes have 1, 4 or 8 bytes");
  return bytes == 1 ? visit(std::int8_t{}) : bytes == 4 ? visit(float{}) : visit(double{});
}

}  // namespace fastelm::bindings
