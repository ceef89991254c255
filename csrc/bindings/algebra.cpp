#include "bindings/arrays.h"
#include "gram/products.h"
#include "solve/cholesky.h"
#include "solve/qr.h"

namespace fastelm::bindings {
namespace {

void gram(Context& context, const py::array& codes, const py::array& side, double weight,
          const py::handle& total, const py::array& cross) {
  with_type<std::int8_t, float, double>(codes, [&](auto code) {
    const auto h = matrix<const decltype(code)>(codes);
    const Triangle t = triangle(total);
    const auto y = rows<const double>(side);
    const auto c = rows<double>(cross);
    require(h.cols <= t.size && y.rows == h.rows && c.rows == h.cols && c.cols == y.cols,
            kMismatch);
    const py::gil_scoped_release unlocked;
    add_gram(context, h, y, weight, t, c);
  });
}

void product(Context& context, const py::array& codes, const py::array& factors,
             const py::array& total) {
  with_type<std::int8_t, float, double>(codes, [&](auto code) {
    const auto a = matrix<const decltype(code)>(codes);
    const auto b = rows<const double>(factors);
    const auto c = rows<double>(total);
    require(a.cols == b.rows && a.rows == c.rows && b.cols == c.cols, kMismatch);
    const py::gil_scoped_release unlocked;
    add_product(context, a, b, c);
  });
}

void assemble_matrix(Context& context, const py::handle& source, const py::array& scale,
                     const py::array& u, const py::array& v, double ridge, const py::handle& out) {
  const Triangle from = triangle(source), to = triangle(out);
  require(from.size == to.size, kMismatch);
  const double *s = vector<const double>(scale, to.size), *left = vector<const double>(u, to.size),
               *right = vector<const double>(v, to.size);
  const py::gil_scoped_release unlocked;
  assemble(context, from, s, left, right, ridge, to);
}

bool factorise_matrix(Context& context, const py::handle& a) {
  load_lapack();
  const Triangle t = triangle(a);
  const py::gil_scoped_release unlocked;
  return factorise(context, t);
}

void substitute_into(Context& context, const py::handle& l, const py::array& b, bool transposed) {
  load_lapack();
  const Triangle t = triangle(l);
  const auto right = contiguous(matrix<double>(b));
  require(right.rows == t.size, kMismatch);
  const py::gil_scoped_release unlocked;
  substitute(context, t, right, transposed);
}

void qr(Context& context, const py::array& r, const py::array& new_rows) {
  load_lapack();
  const auto upper = contiguous(matrix<double>(r).transposed()).transposed();
  const auto lower = contiguous(matrix<double>(new_rows).transposed()).transposed();
  require(upper.rows == upper.cols && lower.cols == upper.cols, kMismatch);
  const py::gil_scoped_release unlocked;
  update_qr(context, upper, lower);
}

}  // namespace

void bind_algebra(py::module_& module) {
  module.def("add_gram", gram);
  module.def("add_product", product);
  module.def("assemble", assemble_matrix);
  module.def("factorise", factorise_matrix);
  module.def("substitute", substitute_into);
  module.def("update_qr", qr);
}

}  // namespace fastelm::bindings
