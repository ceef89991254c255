// The solvers that work a row at a time.
#include <limits>

#include "bindings/arrays.h"
#include "kernels/dispatch.h"
#include "solve/coordinates.h"

namespace fastelm::bindings {
namespace {

bool rotate(const py::array& factor, double scale, const py::array& row, double sign,
            const py::array& out) {
  const Index size = row.size(), packed = size * (size + 1) / 2;
  const double* r = vector<const double>(factor, packed);
  double *z = vector<double>(row, size), *result = vector<double>(out, packed);
  const py::gil_scoped_release unlocked;
  return active_kernels().rotate_in(r, scale, z, sign, size, result);
}

void descend_once(Context& context, const py::array& starts, const py::array& columns,
                  const py::array& values, const py::array& order, const py::array& slack,
                  bool hinge, Index lanes, const py::array& targets, const py::array& duals,
                  const py::array& coef, const py::array& changes) {
  const Index n = slack.size(), panels = changes.size(), count = values.size();
  require(lanes > 0 && panels > 0, kMismatch);
  const Index cols = coef.size() / (panels * lanes);
  const SparseRows x{vector<const std::int64_t>(starts, n + 1),
                     vector<const std::int32_t>(columns, count),
                     vector<const double>(values, count)};
  const auto* visits = vector<const std::int64_t>(order, order.size());
  const auto below = [](Index end) { return [end](Index i) { return i >= 0 && i < end; }; };
  require(std::all_of(x.starts, x.starts + n + 1, below(count + 1)) &&
              std::all_of(x.columns, x.columns + count, below(cols)) &&
              std::all_of(visits, visits + order.size(), below(n)),
          "a sparse matrix has an index out of range");
  with_type<float, double>(coef, [&](auto real) {
    using Real = decltype(real);
    const Descent<Real> job{x,
                            n,
                            cols,
                            panels,
                            lanes,
                            visits,
                            order.size(),
                            vector<const double>(slack, n),
                            vector<const Real>(targets, panels * n * lanes),
                            hinge ? 0 : -std::numeric_limits<Real>::infinity(),
                            vector<Real>(duals, panels * n * lanes),
                            vector<Real>(coef, panels * cols * lanes),
                            vector<double>(changes, panels)};
    const py::gil_scoped_release unlocked;
    descend(context, job);
  });
}

}  // namespace

void bind_updates(py::module_& module) {
  module.def("rotate_in", rotate);
  module.def("descend", descend_once);
}

}  // namespace fastelm::bindings
