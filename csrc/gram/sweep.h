// The passes of an iterative solve over 8-bit codes. They read the codes once, as they lie, and
// give the same bits on any CPU and any number of threads. The rows of every matrix are contiguous.
#pragma once

#include <cstdint>

#include "core/context.h"

namespace fastelm {

// With a line of `factors` for each output k, and `units` for what 1 stands for in each:
//
//   errors(i, k)   = units[k] * codes(i, :) . factors(k, :) + shifts[k] + offsets(i, k)
//   weighted(i, k) = weights[i] * errors(i, k), to 16 bits among neighbouring rows
//   total(k, :)   += weighted(:, k) . [codes, 1, errors(:, k)]
//
// `weights` may be null, and `offsets` and `weighted` may have no rows.
struct Sweep {
  Matrix<const std::int8_t> codes;
  Matrix<const std::int16_t> factors;
  const double *units, *shifts;
  Matrix<const double> offsets;
  const double* weights;
  Matrix<double> weighted, total;
};

void sweep(Context& context, const Sweep& job);

// Adds the weighted sums of each column of codes, and of its squares, to the two rows of `total`.
void add_moments(Context& context, Matrix<const std::int8_t> codes, const double* weights,
                 Matrix<double> total);

}  // namespace fastelm
