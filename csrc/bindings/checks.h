// What the CPU's and the GPU's bindings share.
#pragma once

#include <pybind11/pybind11.h>

#include "math/pooling.h"

namespace fastelm::bindings {

namespace py = pybind11;

inline void require(bool holds, const char* complaint) {
  if (!holds) throw py::value_error(complaint);
}

inline constexpr const char* kMismatch = "the shapes of the operands do not match";

inline void require_levels(int levels) {
  require(levels > 0 && levels <= 127, "weights have 1 to 127 levels");
}

// From a fastelm._backend.layers.Geometry.
inline ImageGeometry geometry(const py::tuple& source) {
  const auto at = [&](int i, Index least = 1) {
    const auto value = source[i].cast<Index>();
    require(value >= least && value <= (1 << 20),
            "a size of an image, filter or window is out of range");
    return value;
  };
  const ImageGeometry g{at(0), at(1), at(2), at(3), at(4), {at(5), at(6), at(7, 0)}, at(8)};
  const Index side = math::min(g.map_rows(), g.map_cols());
  require(
      side > 0 && side + 2 * g.window.padding >= g.window.size && g.window.padding < g.window.size,
      "the filter or window does not fit the image");
  require(double(g.pooled_rows()) * double(g.pooled_cols()) * double(g.filters) < 1e12,
          "too many features");
  return g;
}

// From a fastelm._backend.layers.Receptor.
inline Receptor receptor(const py::tuple& source, const ImageGeometry& g) {
  const int pooling = source[0].cast<int>();
  require(pooling >= 0 && pooling < kPoolingCount, "unknown pooling");
  require(g.signs == (Pooling(pooling) == Pooling::kRectified ? 2 : 1), kMismatch);
  return {Pooling(pooling), source[1].cast<double>(), source[2].cast<double>()};
}

}  // namespace fastelm::bindings
