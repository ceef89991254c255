#include <pybind11/stl.h>

#include "bindings/arrays.h"
#include "input/expansion.h"

namespace fastelm::bindings {
namespace {

void require_column(const Expansion& expansion, Index column) {
  require(column >= 0 && column < expansion.columns, "there is no such column");
}

Expansion make_expansion(Index columns, std::vector<Index> plain, std::vector<Index> flagged) {
  Expansion expansion{columns, std::move(plain), std::move(flagged), {}};
  for (const Index j : expansion.plain) require_column(expansion, j);
  for (const Index j : expansion.flagged) require_column(expansion, j);
  return expansion;
}

void add_date(Expansion& expansion, Index column, Index follows, double earliest, double latest,
              double origin, const std::vector<int>& cycles) {
  require_column(expansion, column);
  if (follows != -1) require_column(expansion, follows);
  require(earliest <= latest, "a range of dates is empty");
  DateExpansion date{column, follows, earliest, latest, origin, {}};
  for (const int cycle : cycles) {
    require(cycle >= 0 && cycle < kCycleCount, "unknown cycle");
    date.cycles.push_back(Cycle(cycle));
  }
  expansion.expanded.emplace_back(std::move(date));
}

void add_category(Expansion& expansion, Index column, Index indicators, const py::array& table) {
  require_column(expansion, column);
  const auto by_code = matrix<const double>(table);
  require(indicators >= 0 && by_code.rows >= 2, kMismatch);
  CategoryExpansion category{column, indicators, by_code.rows - 2, by_code.cols, {}};
  for (Index code = 0; code < by_code.rows; ++code) {
    for (Index k = 0; k < by_code.cols; ++k) category.table.push_back(by_code(code, k));
  }
  expansion.expanded.emplace_back(std::move(category));
}

py::array_t<double> expand(const Expansion& expansion, const py::array& block) {
  const auto values = rows<const double>(block);
  require(values.cols == expansion.columns, kMismatch);
  py::array_t<double> inputs({values.rows, expansion.inputs()});
  const auto out = rows<double>(inputs);
  {
    const py::gil_scoped_release unlocked;
    expansion.expand(values, out);
  }
  return inputs;
}

// Whether any value is below its column's low or above its high. NaN is neither.
bool any_outside(const py::array& block, const py::array& range) {
  return with_type<double, float, std::uint8_t>(block, [&](auto input) {
    const auto x = matrix<const decltype(input)>(block);
    const auto ends = matrix<const double>(range);
    require(ends.rows == 2 && ends.cols == x.cols, kMismatch);
    const py::gil_scoped_release unlocked;
    bool outside = false;
    for (Index i = 0; i < x.rows && !outside; ++i) {
      for (Index j = 0; j < x.cols; ++j) outside |= (x(i, j) < ends(0, j)) | (x(i, j) > ends(1, j));
    }
    return outside;
  });
}

}  // namespace

void bind_input(py::module_& module) {
  py::class_<Expansion>(module, "Expansion")
      .def(py::init(&make_expansion))
      .def("add_date", add_date)
      .def("add_category", add_category)
      .def("expand", expand);
  module.def("any_outside", any_outside);
}

}  // namespace fastelm::bindings
