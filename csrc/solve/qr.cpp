#include "solve/qr.h"

#include <algorithm>
#include <vector>

#include "core/lapack.h"

namespace fastelm {

void update_qr(Context& context, Matrix<double> r, Matrix<double> rows) {
  constexpr Index kBlock = 48;
  if (rows.rows == 0) return;
  std::vector<double> reflector(kBlock * kBlock), work(kBlock * r.cols);
  FortranInt m = rows.rows, r_stride = r.rows, rectangular = 0, info;
  for (Index j = 0; j < r.cols; j += kBlock) {
    const Index width = std::min(kBlock, r.cols - j), next = j + width;
    FortranInt n = width, trailing = r.cols - next;
    lapack.dtpqrt(m, n, rectangular, n, &r(j, j), r_stride, &rows(0, j), m, reflector.data(), n,
                  work.data(), info);
    if (next == r.cols) break;
    lapack.dtpmqrt("L", "T", m, trailing, n, rectangular, n, &rows(0, j), m, reflector.data(), n,
                   &r(j, next), r_stride, &rows(0, next), m, work.data(), info);
    context.poll();
  }
}

}  // namespace fastelm
