// One row more or less in a Cholesky factor, in O(n²).
#pragma once

#include "kernels/kernels.h"

namespace fastelm {
namespace {

bool rotate_in(const double* __restrict r, double scale, double* __restrict z, double sign,
               Index size, double* __restrict out) {
  for (Index left = size; left > 0; r += left, out += left, ++z, --left) {
    const double pivot = scale * r[0], square = pivot * pivot + sign * z[0] * z[0];
    if (!(square > 1e-6 * pivot * pivot)) return false;
    out[0] = math::sqrt(square);
    const double cosine = pivot / out[0], sine = z[0] / out[0];
    const double keep = scale * cosine, take = sign * sine, give = scale * sine;
    for (Index j = 1; j < left; ++j) {
      out[j] = keep * r[j] + take * z[j];
      z[j] = cosine * z[j] - give * r[j];
    }
  }
  return true;
}

}  // namespace
}  // namespace fastelm
