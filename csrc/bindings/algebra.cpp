#include "bindings/arrays.h"
#include "core/pages.h"
#include "gram/products.h"
#include "gram/sweep.h"
#include "solve/cholesky.h"
#include "solve/qr.h"

namespace fastelm::bindings {
namespace {

void gram(Context& context, const py::array& codes, const py::array& side, double weight,
          const py::handle& total, const py::array& cross) {
  with_type<std::int8_t, float, double>(codes, [&](auto code) {
    const auto h = matrix<const decltype(code)>(codes);
    const auto y = rows<const double>(side);
    const auto c = rows<double>(cross);
    require(y.rows == h.rows && c.rows == h.cols && c.cols == y.cols, kMismatch);
    with_triangle(total, [&](auto t) {
      require(h.cols <= t.size, kMismatch);
      const py::gil_scoped_release unlocked;
      add_gram(context, h, y, weight, t, c);
    });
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

const double* weights_or_null(const py::object& weights, Index count) {
  return weights.is_none() ? nullptr : vector<const double>(weights, count);
}

void sweep_codes(Context& context, const py::array& codes, const py::array& factors,
                 const py::array& offsets, const py::object& weights, const py::array& weighted,
                 const py::array& total) {
  const auto h = rows<const std::int8_t>(codes);
  const auto f = rows<const double>(factors);
  const Sweep job{h,
                  f,
                  matrix<const double>(offsets),
                  weights_or_null(weights, h.rows),
                  rows<double>(weighted),
                  rows<double>(total)};
  require(
      h.cols > 0 && f.rows == h.cols + 1 && (job.offsets.rows == 0 || job.offsets.rows == h.rows) &&
          job.offsets.cols == f.cols && (job.weighted.rows == 0 || job.weighted.rows == h.rows) &&
          job.weighted.cols == f.cols && job.total.rows == f.cols && job.total.cols == h.cols + 2,
      kMismatch);
  const py::gil_scoped_release unlocked;
  sweep(context, job);
}

void moments(Context& context, const py::array& codes, const py::object& weights,
             const py::array& total) {
  const auto h = rows<const std::int8_t>(codes);
  const auto sums = rows<double>(total);
  const double* w = weights_or_null(weights, h.rows);
  require(sums.rows == 2 && sums.cols == h.cols, kMismatch);
  const py::gil_scoped_release unlocked;
  add_moments(context, h, w, sums);
}

// The rows hold zeros, as does the memory between them.
void touch(Context& context, const py::array& bytes) {
  const auto memory = rows<std::uint8_t>(bytes);
  require(memory.rows > 0 && memory.row_stride >= 0, kMismatch);
  const py::gil_scoped_release unlocked;
  map_pages(context, reinterpret_cast<char*>(memory.data),
            (memory.rows - 1) * memory.row_stride + memory.cols);
}

void assemble_matrix(Context& context, const py::handle& source, const py::array& scale,
                     const py::array& u, const py::array& v, double ridge, const py::handle& out) {
  with_triangle(source, [&](auto from) {
    with_triangle(out, [&](auto to) {
      require(from.size == to.size, kMismatch);
      const double *s = vector<const double>(scale, to.size),
                   *left = vector<const double>(u, to.size),
                   *right = vector<const double>(v, to.size);
      const py::gil_scoped_release unlocked;
      assemble(context, from, s, left, right, ridge, to);
    });
  });
}

bool factorise_matrix(Context& context, const py::handle& a) {
  load_lapack();
  return with_triangle(a, [&](auto t) {
    const py::gil_scoped_release unlocked;
    return factorise(context, t);
  });
}

void substitute_into(Context& context, const py::handle& l, const py::array& b, bool transposed) {
  load_lapack();
  const auto right = contiguous(matrix<double>(b));
  with_triangle(l, [&](auto t) {
    require(right.rows == t.size, kMismatch);
    const py::gil_scoped_release unlocked;
    substitute(context, t, right, transposed);
  });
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
  module.def("sweep", sweep_codes);
  module.def("add_moments", moments);
  module.def("touch", touch);
  module.def("assemble", assemble_matrix);
  module.def("factorise", factorise_matrix);
  module.def("substitute", substitute_into);
  module.def("update_qr", qr);
}

}  // namespace fastelm::bindings
