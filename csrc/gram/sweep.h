// The passes of an iterative solve over 8-bit codes. They read the codes once, as they lie, and
// give the same bits on any CPU and any number of threads. The rows of every matrix are contiguous.
#pragma once

#include <cstdint>

#include "core/context.h"

namespace fastelm {

// With a column of `factors` for each output k:
//
//   errors(i, k)   = [codes(i, :), 1] . factors(:, k) + offsets(i, k)
//   weighted(i, k) = weights[i] * errors(i, k), to 16 bits among neighbouring rows
//   total(k, :)   += weighted(:, k) . [codes, 1, errors(:, k)]
//
// The codes' factors are rounded to 16 bits, as round_to_16_bits in _backend/base.py does it.
// `weights` may be null, and `offsets` and `weighted` may have no rows.
struct Sweep {
  Matrix<const std::int8_t> codes;
  Matrix<const double> factors, offsets;
  const double* weights;
  Matrix<double> weighted, total;
};

void sweep(Context& context, const Sweep& job);

// Adds the weighted sums of each column of codes, and of its squares, to the two rows of `total`.
void add_moments(Context& context, Matrix<const std::int8_t> codes, const double* weights,
                 Matrix<double> total);

}  // namespace fastelm
