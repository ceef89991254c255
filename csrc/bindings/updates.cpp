// The solvers that work a row at a time.
#include <limits>

#include "bindings/arrays.h"
#include "solve/coordinates.h"
#include "solve/online.h"

namespace fastelm::bindings {
namespace {

// `lower` is the Cholesky factor of the centred features, and `rhs` and `coef` are (features,
// outputs).
OnlineRidge online_ridge(const py::array& step, const py::array& origin, bool has_intercept,
                         double weight, double alpha, double penalty, const py::handle& lower,
                         const py::array& rhs, const py::array& coef) {
  const Triangle<double> l = triangle<double>(lower);
  const auto sides = matrix<const double>(rhs), start = matrix<const double>(coef);
  require(sides.rows == l.size && start.rows == l.size && start.cols == sides.cols, kMismatch);
  const Index n = l.size + 1;
  OnlineRidge ridge{copied<double>(step, l.size),
                    copied<double>(origin, l.size),
                    double(has_intercept),
                    alpha,
                    penalty,
                    std::vector<double>(n * (n + 1) / 2),
                    std::vector<double>(n * sides.cols),
                    std::vector<double>(n * sides.cols)};
  ridge.factor[0] = math::sqrt(weight);
  for (Index j = 1; j < n; ++j) {
    const double* column = l.from_row(j - 1).data;
    for (Index i = 1; i <= j; ++i) ridge.factor[i * n - i * (i + 1) / 2 + j] = column[i - 1];
    for (Index k = 0; k < sides.cols; ++k) {
      ridge.rhs[k * n + j] = sides(j - 1, k);
      ridge.coef[k * n + j] = start(j - 1, k);
    }
  }
  return ridge;
}

// Returns the new coefficients and intercept, or None if a row left no factor. `means` are taken
// off the targets first, and `feature_means` are where the features are centred.
py::object learn(OnlineRidge& ridge, const py::array& codes, const py::array& targets,
                 const py::array& means, const py::array& feature_means, const py::array& weights,
                 double fading, double tolerance) {
  const Index n = ridge.size(), outputs = ridge.outputs();
  const auto y = matrix<const double>(targets);
  const double *w = vector<const double>(weights, y.rows),
               *mean = vector<const double>(means, outputs);
  const double* centre = vector<const double>(feature_means, n - 1);
  py::array_t<double> coef({n - 1, outputs}), intercept(outputs);
  double *slopes = coef.mutable_data(), *constants = intercept.mutable_data();
  const bool learned = with_type<double, float, std::int8_t>(codes, [&](auto code) {
    const auto h = rows<const decltype(code)>(codes);
    require(h.cols == n - 1 && h.rows == y.rows && y.cols == outputs, kMismatch);
    const py::gil_scoped_release unlocked;
    std::vector<double> centred(outputs);
    for (Index i = 0; i < h.rows; ++i) {
      for (Index k = 0; k < outputs; ++k) centred[k] = w[i] == 0 ? 0 : y(i, k) - mean[k];
      if (!ridge.add_row(h.row(i), centred.data(), w[i], fading)) return false;
    }
    ridge.solve(tolerance);
    for (Index k = 0; k < outputs; ++k) {
      const double* line = &ridge.coef[k * n];
      double constant = mean[k] + line[0];
      for (Index j = 1; j < n; ++j) {
        slopes[(j - 1) * outputs + k] = line[j];
        constant -= centre[j - 1] * line[j];
      }
      constants[k] = constant;
    }
    return true;
  });
  return learned ? py::object(py::make_tuple(coef, intercept)) : py::none();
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
  py::class_<OnlineRidge>(module, "OnlineRidge").def(py::init(&online_ridge)).def("learn", learn);
  module.def("descend", descend_once);
}

}  // namespace fastelm::bindings
