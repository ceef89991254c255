// From NumPy arrays to views. Everything that a kernel assumes about its arguments is checked
// here, so that no call from Python can read or write out of bounds.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <string>
#include <type_traits>
#include <vector>

#include "bindings/checks.h"

namespace fastelm::bindings {

template <class T>
bool holds(const py::array& array) {
  return py::isinstance<py::array_t<std::remove_const_t<T>>>(array);
}

// Calls visit(T{}) for the one of `Types` that the array holds.
template <class First, class... Rest, class Visit>
auto with_type(const py::array& array, Visit visit) {
  if constexpr (sizeof...(Rest) > 0) {
    if (!holds<First>(array)) return with_type<Rest...>(array, visit);
  }
  return visit(First{});
}

template <class T>
T* elements(py::array array, int dimensions) {
  require(holds<T>(array), "an array has the wrong type");
  require(array.ndim() == dimensions, "an array has the wrong number of dimensions");
  require(array.flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_, "an array is not aligned");
  if constexpr (std::is_const_v<T>) {
    return static_cast<T*>(array.data());
  } else {
    return static_cast<T*>(array.mutable_data());
  }
}

template <class T>
Matrix<T> matrix(const py::array& array) {
  T* data = elements<T>(array, 2);
  const Index size = sizeof(T);
  return {data, array.shape(0), array.shape(1), array.strides(0) / size, array.strides(1) / size};
}

// A matrix whose rows are contiguous.
template <class T>
Matrix<T> rows(const py::array& array) {
  Matrix<T> m = matrix<T>(array);
  require(m.cols <= 1 || m.rows == 0 || m.col_stride == 1, "an array's rows are not contiguous");
  m.col_stride = 1;
  return m;
}

template <class T>
T* vector(const py::array& array, Index size) {
  T* data = elements<T>(array, 1);
  require(array.size() == size && (array.flags() & py::array::c_style),
          "a vector has the wrong length, or is not contiguous");
  return data;
}

template <class T>
std::vector<T> copied(const py::array& array, Index size) {
  const double* values = vector<const double>(array, size);
  std::vector<T> copy(size);
  for (Index i = 0; i < size; ++i) copy[i] = T(values[i]);
  return copy;
}

inline Matrix<double> contiguous(Matrix<double> m) {
  require(m.rows == 0 ||
              ((m.cols <= 1 || m.col_stride == 1) && (m.rows == 1 || m.row_stride == m.cols)),
          "an array is not contiguous");
  require(m.rows <= INT32_MAX && m.cols <= INT32_MAX, "an array is too large for LAPACK");
  return row_major(m.data, m.rows, m.cols);
}

// From a fastelm._backend.Triangle.
template <class T>
Triangle<T> triangle(const py::handle& source) {
  const auto data = source.attr("data").cast<py::array>();
  Triangle<T> t{elements<T>(data, 1), source.attr("size").cast<Index>(),
                source.attr("block").cast<Index>()};
  require(
      t.size > 0 && t.size < (1 << 30) && t.block > 0 && t.block < (1 << 30) && t.block % 8 == 0,
      "a triangle has a bad size or block");
  vector<T>(data, t.elements());
  return t;
}

// Calls visit(triangle) in the precision that the triangle has.
template <class Visit>
auto with_triangle(const py::handle& source, Visit visit) {
  return with_type<float, double>(source.attr("data").cast<py::array>(), [&](auto real) {
    return visit(triangle<decltype(real)>(source));
  });
}

void bind_input(py::module_& module);
void bind_features(py::module_& module);
void bind_thresholds(py::module_& module);
void bind_trees(py::module_& module);
void bind_series(py::module_& module);
void bind_updates(py::module_& module);
void bind_algebra(py::module_& module);
void load_lapack();

}  // namespace fastelm::bindings
