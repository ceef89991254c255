#include "features/weights.h"

#include <algorithm>
#include <stdexcept>
#include <vector>

#include "core/lapack.h"
#include "kernels/dispatch.h"

namespace fastelm {

void draw_rows(Context& context, Distribution distribution, std::uint64_t seed, Matrix<float> out) {
  constexpr Index kTaskRows = 64;
  const Kernels& kernels = active_kernels();
  const int workers = context.workers_for(5.0 * double(out.rows) * double(out.cols));
  context.parallel_for(ceil_div(out.rows, kTaskRows), workers, [&](Index task, int) {
    for (Index j = task * kTaskRows; j < std::min((task + 1) * kTaskRows, out.rows); ++j) {
      kernels.draw_row(distribution, math::row_key(seed, j), out.cols, out.row(j));
    }
  });
}

void orthonormalise_rows(Context& context, Matrix<float> rows) {
  const Index length = rows.cols, most = std::min(rows.rows, length);
  std::vector<double> q(most * length), reflectors(most), work(64 * most), sign(most);
  for (Index first = 0; first < rows.rows; first += length) {
    const Matrix<float> run = rows.some_rows(first, length);
    for (Index j = 0; j < run.rows; ++j) std::copy_n(run.row(j), length, &q[j * length]);
    FortranInt m = length, n = run.rows, work_size = Index(work.size()), info;
    lapack.dgeqrf(m, n, q.data(), m, reflectors.data(), work.data(), work_size, info);
    for (Index j = 0; j < run.rows; ++j) sign[j] = q[j * length + j] < 0 ? -1 : 1;
    lapack.dorgqr(m, n, n, q.data(), m, reflectors.data(), work.data(), work_size, info);
    for (Index j = 0; j < run.rows; ++j) {
      for (Index k = 0; k < length; ++k) run(j, k) = float(sign[j] * q[j * length + k]);
    }
    context.poll();
  }
}

void orthogonalise(Matrix<double> filters) {
  const Index rank = std::min(filters.rows, filters.cols);
  std::vector<double> u(filters.cols * rank), vt(rank * filters.rows), singular(rank);
  std::vector<double> work(64 * (filters.rows + filters.cols));
  FortranInt m = filters.cols, n = filters.rows, k = rank, work_size = Index(work.size()), info;
  lapack.dgesvd("S", "S", m, n, filters.data, m, singular.data(), u.data(), m, vt.data(), k,
                work.data(), work_size, info);
  if (info.status() != 0) throw std::runtime_error("the SVD of the filters did not converge");
  const double one = 1, zero = 0;
  lapack.dgemm("N", "N", m, n, k, &one, u.data(), m, vt.data(), k, &zero, filters.data, m);
}

}  // namespace fastelm
