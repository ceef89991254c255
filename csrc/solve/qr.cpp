#include "solve/qr.h"

#include <algorithm>
#include <vector>

#include "core/lapack.h"

namespace fastelm {

void update_qr(Context& context, Matrix<double> r, Matrix<double> rows) {
  constexpr Index kBlock = 48, kTaskCols = 192;
  if (rows.rows == 0) return;
  std::vector<double> reflector(kBlock * kBlock), work(kBlock * r.cols);
  FortranInt m = rows.rows, r_stride = r.rows, rectangular = 0, info;
  for (Index j = 0; j < r.cols; j += kBlock) {
    const Index width = std::min(kBlock, r.cols - j), trailing = r.cols - j - width;
    FortranInt n = width;
    lapack.dtpqrt(m, n, rectangular, n, &r(j, j), r_stride, &rows(0, j), m, reflector.data(), n,
                  work.data(), info);
    const int workers = context.workers_for(double(rows.rows * width) * double(trailing) / 4);
    context.parallel_for(ceil_div(trailing, kTaskCols), workers, [&](Index task, int) {
      const Index first = j + width + task * kTaskCols;
      FortranInt count = std::min(kTaskCols, r.cols - first), unused;
      lapack.dtpmqrt("L", "T", m, count, n, rectangular, n, &rows(0, j), m, reflector.data(), n,
                     &r(j, first), r_stride, &rows(0, first), m, &work[first * kBlock], unused);
    });
  }
}

}  // namespace fastelm
