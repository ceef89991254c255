// LAPACK is column-major, so it sees every matrix here transposed: a panel of rows of the lower
// triangle is, to it, a panel of columns of the upper one.
#include "solve/cholesky.h"

#include <algorithm>
#include <utility>

#include "core/lapack.h"
#include "gram/products.h"
#include "kernels/dispatch.h"

namespace fastelm {
namespace {

constexpr double kOne = 1, kMinusOne = -1;
constexpr Index kStep = 8;  // rows of a diagonal block that are solved without vectors

// Here and in the next, a row of x is a right side as far as the panel's end.
template <class Real>
void forward_few(Context& context, int workers, Matrix<const Real> panel, Matrix<double> x) {
  constexpr Index kTaskRows = 32;
  const auto subtract = active_kernels().SubstitutionKernels<Real>::subtract_dots;
  const Index first = panel.cols - panel.rows;
  context.parallel_for(first ? ceil_div(panel.rows, kTaskRows) : 0, workers, [&](Index task, int) {
    const Index top = task * kTaskRows;
    subtract(panel.some_rows(top, kTaskRows).some_cols(0, first), x.view(),
             x.some_cols(first + top, kTaskRows));
  });
  const auto block = panel.some_cols(first, panel.rows);
  const auto own = x.some_cols(first, panel.rows);
  for (Index top = 0; top < block.rows; top += kStep) {
    subtract(block.some_rows(top, kStep).some_cols(0, top), own.view(), own.some_cols(top, kStep));
    for (Index i = top; i < std::min(top + kStep, block.rows); ++i) {
      for (Index k = 0; k < x.rows; ++k) {
        double rest = own(k, i);
        for (Index j = top; j < i; ++j) rest -= block(i, j) * own(k, j);
        own(k, i) = rest / block(i, i);
      }
    }
  }
}

template <class Real>
void backward_few(Context& context, int workers, Matrix<const Real> panel, Matrix<double> x) {
  constexpr Index kTaskCols = 256;
  const auto subtract = active_kernels().SubstitutionKernels<Real>::subtract_multiples;
  const Index first = panel.cols - panel.rows;
  const auto block = panel.some_cols(first, panel.rows);
  const auto own = x.some_cols(first, panel.rows);
  for (Index top = (block.rows - 1) / kStep * kStep; top >= 0; top -= kStep) {
    for (Index i = std::min(top + kStep, block.rows) - 1; i >= top; --i) {
      for (Index k = 0; k < x.rows; ++k) {
        const double found = own(k, i) /= block(i, i);
        for (Index j = top; j < i; ++j) own(k, j) -= block(i, j) * found;
      }
    }
    subtract(block.some_rows(top, kStep).some_cols(0, top), own.some_cols(top, kStep).view(), own);
  }
  // Wide tasks keep the streams from memory long. No sum depends on where they are cut.
  const Index width = round_up(ceil_div(first + 1, workers), kTaskCols);
  context.parallel_for(ceil_div(first, width), workers, [&](Index task, int) {
    const Index left = task * width;
    subtract(panel.some_cols(left, std::min(width, first - left)), own.view(),
             x.some_cols(left, width));
  });
}

template <class Real>
void substitute_few(Context& context, Triangle<Real> l, Matrix<double> b, bool transposed) {
  const Index stride = round_up(b.rows, 16) + 8;  // not a power of two, for the cache's sake
  const Matrix<double> x{context.partial.reserve<double>(b.cols * stride), b.cols, b.rows, stride,
                         1};
  for (Index i = 0; i < b.rows; ++i) {
    for (Index k = 0; k < b.cols; ++k) x(k, i) = b(i, k);
  }
  for (Index turn = 0; turn < l.panels(); ++turn) {
    const auto panel = l.panel(transposed ? l.panels() - 1 - turn : turn).view();
    const int workers = context.workers_for(double(panel.rows * (panel.cols - panel.rows)) *
                                            double(b.cols + 16) / 8);
    (transposed ? backward_few<Real> : forward_few<Real>)(context, workers, panel, x);
  }
  for (Index i = 0; i < b.rows; ++i) {
    for (Index k = 0; k < b.cols; ++k) b(i, k) = x(k, i);
  }
}

void substitute_many(Context& context, Triangle<double> l, Matrix<double> b, bool transposed) {
  constexpr Index kTaskCols = 256;
  const Index col_tasks = ceil_div(b.cols, kTaskCols);
  FortranInt b_stride = b.row_stride;
  for (Index turn = 0; turn < l.panels(); ++turn) {
    const Index p = transposed ? l.panels() - 1 - turn : turn, first = p * l.block;
    const Matrix<double> panel = l.panel(p), known = panel.some_cols(0, first);
    const Matrix<double> before = b.some_rows(0, first), here = b.some_rows(first, panel.rows);
    const int workers =
        context.workers_for(double(panel.rows) * double(panel.cols) * double(b.cols + 16) / 8);
    FortranInt stride = panel.row_stride;

    // to -= factor * from, in tasks of `task_rows` rows.
    const auto eliminate = [&](Matrix<double> factor, Matrix<double> from, Matrix<double> to,
                               Index task_rows) {
      if (first == 0) return;
      context.parallel_for(ceil_div(to.rows, task_rows) * col_tasks, workers, [&](Index task, int) {
        const Index i = task / col_tasks * task_rows, j = task % col_tasks * kTaskCols;
        const Matrix<double> out = to.some_rows(i, task_rows).some_cols(j, kTaskCols);
        FortranInt m = out.cols, n = out.rows, k = from.rows;
        lapack.dgemm("N", transposed ? "T" : "N", m, n, k, &kMinusOne, &from(0, j), b_stride,
                     factor.row(i), stride, &kOne, out.data, b_stride);
      });
    };

    if (!transposed) eliminate(known, before, here, 128);
    context.parallel_for(col_tasks, workers, [&](Index task, int) {
      const Matrix<double> some = here.some_cols(task * kTaskCols, kTaskCols);
      FortranInt m = some.cols, n = some.rows;
      lapack.dtrsm("R", "U", transposed ? "T" : "N", "N", m, n, &kOne, panel.data + first, stride,
                   some.data, b_stride);
    });
    if (transposed) eliminate(known.transposed(), here, before, 512);
  }
}

}  // namespace

template <class From, class To>
void assemble(Context& context, Triangle<From> gram, const double* scale, const double* u,
              const double* v, double ridge, Triangle<To> out) {
  constexpr Index kTaskRows = 64;
  const int workers = context.workers_for(double(gram.elements()));
  context.parallel_for(ceil_div(gram.size, kTaskRows), workers, [&](Index task, int) {
    for (Index i = task * kTaskRows; i < std::min((task + 1) * kTaskRows, gram.size); ++i) {
      const From* source = gram.from_row(i).data;
      const Matrix<To> row = out.from_row(i);
      const double scale_i = scale[i], u_i = u[i], v_i = v[i];
      const auto entry = [&](Index j) {
        return scale_i * scale[j] * source[j] - (u_i * v[j] + v_i * u[j]);
      };
      for (Index j = 0; j < i; ++j) row.data[j] = To(entry(j));
      row.data[i] = To(entry(i) + ridge);
      std::fill(row.data + i + 1, row.data + row.cols, To(0));
    }
  });
}

// Right-looking. LAPACK factorises a diagonal tile and solves for the column under it. Nearly all
// the work is the update after that, where fastelm's own kernel is half as fast again as a dgemm
// for each tile, because it packs the column once.
template <class Real>
bool factorise(Context& context, Triangle<Real> a) {
  const auto potrf = std::get<math::kSingle<Real>>(std::pair(lapack.dpotrf, lapack.spotrf));
  const auto trsm = std::get<math::kSingle<Real>>(std::pair(lapack.dtrsm, lapack.strsm));
  const Real one = 1;
  Buffer memory;
  for (Index q = 0; q < a.panels(); ++q) {
    const Matrix<Real> pivot = a.panel(q);
    const Index first = q * a.block, below = a.size - first - pivot.rows;
    FortranInt width = pivot.rows, pivot_stride = pivot.row_stride, info;
    potrf("U", width, pivot.data + first, pivot_stride, info);
    if (info.status() != 0) return false;
    if (below == 0) break;

    const auto column = row_major(memory.reserve<Real>(below * a.block), below, a.block);
    const int workers = context.workers_for(double(below) * double(a.block * a.block) / 8);
    context.parallel_for(a.panels() - q - 1, workers, [&](Index task, int) {
      const Matrix<Real> tile = a.panel(q + 1 + task).some_cols(first, a.block);
      FortranInt rows = tile.rows, stride = tile.row_stride;
      trsm("L", "U", "T", "N", width, rows, &one, pivot.data + first, pivot_stride, tile.data,
           stride);
      for (Index i = 0; i < tile.rows; ++i) {
        std::copy_n(tile.row(i), a.block, column.row(task * a.block + i));
      }
    });
    subtract_outer(context, column.view(), a);
  }
  return true;
}

template <class Real>
void substitute(Context& context, Triangle<Real> l, Matrix<double> b, bool transposed) {
  if constexpr (!math::kSingle<Real>) {
    if (b.cols > kFewSides) return substitute_many(context, l, b, transposed);
  }
  for (Index first = 0; first < b.cols; first += kFewSides) {
    substitute_few(context, l, b.some_cols(first, kFewSides), transposed);
  }
}

#define FASTELM_INSTANTIATE(Real)                                                                 \
  template void assemble(Context&, Triangle<float>, const double*, const double*, const double*,  \
                         double, Triangle<Real>);                                                 \
  template void assemble(Context&, Triangle<double>, const double*, const double*, const double*, \
                         double, Triangle<Real>);                                                 \
  template bool factorise(Context&, Triangle<Real>);                                              \
  template void substitute(Context&, Triangle<Real>, Matrix<double>, bool);
FASTELM_INSTANTIATE(float)
FASTELM_INSTANTIATE(double)

}  // namespace fastelm
