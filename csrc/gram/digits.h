// Real numbers as four signed base-256 digits, so that targets and coefficients can be multiplied
// by 8-bit codes with the 8-bit kernel: faster than widening the codes, and exact but for the
// rounding to 31 bits.
#pragma once

#include <vector>

#include "core/buffer.h"

namespace fastelm {

// The power of two that puts each column's largest value just below 2^30. Throws if a value is not
// finite.
std::vector<double> column_units(Matrix<const double> values);

class Digits {
 public:
  // The rows of `values` are contiguous.
  Digits(Matrix<const double> values, Buffer& memory);

  // total += the product with the values, given `sums`, the product with `matrix`.
  void add_joined(Matrix<const double> sums, Matrix<double> total) const;

  // Four columns for each column of values, lowest digit first; or one, if the values are small
  // whole numbers, as the targets of classes are.
  Matrix<std::int8_t> matrix;

 private:
  std::vector<double> units_;  // of each column's lowest digit
};

}  // namespace fastelm
