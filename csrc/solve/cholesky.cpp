// LAPACK is column-major, so it sees every matrix here transposed: a panel of rows of the lower
// triangle is, to it, a panel of columns of the upper one.
#include "solve/cholesky.h"

#include <algorithm>

#include "core/lapack.h"

namespace fastelm {
namespace {

constexpr double kOne = 1, kMinusOne = -1;

}  // namespace

void assemble(Context& context, Triangle gram, const double* scale, const double* u,
              const double* v, double ridge, Triangle out) {
  constexpr Index kTaskRows = 64;
  const int workers = context.workers_for(double(gram.elements()));
  context.parallel_for(ceil_div(gram.size, kTaskRows), workers, [&](Index task, int) {
    for (Index i = task * kTaskRows; i < std::min((task + 1) * kTaskRows, gram.size); ++i) {
      const double* source = gram.from_row(i).data;
      const Matrix<double> row = out.from_row(i);
      const double scale_i = scale[i], u_i = u[i], v_i = v[i];
      for (Index j = 0; j <= i; ++j) {
        row.data[j] = scale_i * scale[j] * source[j] - (u_i * v[j] + v_i * u[j]);
      }
      row.data[i] += ridge;
      std::fill(row.data + i + 1, row.data + row.cols, 0.0);
    }
  });
}

bool factorise(Context& context, Triangle a) {
  for (Index p = 0; p < a.panels(); ++p) {
    const Matrix<double> panel = a.panel(p);
    FortranInt rows = panel.rows, stride = panel.row_stride, block = a.block, info;
    for (Index q = 0; q < p; ++q) {
      const Matrix<double> done = a.panel(q);
      const Index first = q * a.block;
      FortranInt depth = first, done_stride = done.row_stride;
      lapack.dgemm("T", "N", block, rows, depth, &kMinusOne, done.data, done_stride, panel.data,
                   stride, &kOne, panel.data + first, stride);
      lapack.dtrsm("L", "U", "T", "N", block, rows, &kOne, done.data + first, done_stride,
                   panel.data + first, stride);
      context.poll();
    }
    FortranInt depth = p * a.block;
    double* diagonal = panel.data + p * a.block;
    lapack.dsyrk("U", "T", rows, depth, &kMinusOne, panel.data, stride, &kOne, diagonal, stride);
    lapack.dpotrf("U", rows, diagonal, stride, info);
    if (info.status() != 0) return false;
  }
  return true;
}

void substitute(Context& context, Triangle l, Matrix<double> b, bool transposed) {
  if (b.cols == 0) return;
  FortranInt count = b.cols, b_stride = std::max(b.row_stride, b.cols);
  for (Index turn = 0; turn < l.panels(); ++turn) {
    const Index p = transposed ? l.panels() - 1 - turn : turn, first = p * l.block;
    const Matrix<double> panel = l.panel(p);
    FortranInt rows = panel.rows, stride = panel.row_stride, before = first;
    if (!transposed) {
      lapack.dgemm("N", "N", count, rows, before, &kMinusOne, b.data, b_stride, panel.data, stride,
                   &kOne, b.row(first), b_stride);
    }
    lapack.dtrsm("R", "U", transposed ? "T" : "N", "N", count, rows, &kOne, panel.data + first,
                 stride, b.row(first), b_stride);
    if (transposed) {
      lapack.dgemm("N", "T", count, before, rows, &kMinusOne, b.row(first), b_stride, panel.data,
                   stride, &kOne, b.data, b_stride);
    }
    context.poll();
  }
}

}  // namespace fastelm
