#include "gram/digits.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace fastelm {
namespace {

// Copies while the values are whole numbers that fit a byte, and says whether all were.
bool copy_if_small(Matrix<const double> values, Matrix<std::int8_t> bytes) {
  for (Index k = 0; k < values.rows; ++k) {
    const double* row = values.row(k);
    for (Index j = 0; j < values.cols; ++j) {
      const auto byte = std::int8_t(math::clamp(row[j], -128.0, 127.0));
      if (byte != row[j]) return false;
      bytes.row(k)[j] = byte;
    }
  }
  return true;
}

}  // namespace

std::vector<double> column_units(Matrix<const double> values) {
  std::vector<double> units(values.cols), poison(values.cols);
  for (Index k = 0; k < values.rows; ++k) {
    const double* row = values.row(k);
    for (Index j = 0; j < values.cols; ++j) {
      units[j] = math::max(units[j], std::abs(row[j]));
      poison[j] += 0 * row[j];
    }
  }
  for (Index j = 0; j < values.cols; ++j) {
    if (poison[j] != 0) throw std::invalid_argument("a target or coefficient is not finite");
    units[j] = std::ldexp(1.0, std::ilogb(std::max(units[j], 1e-290)) - 29);
  }
  return units;
}

Digits::Digits(Matrix<const double> values, Buffer& memory) : units_(values.cols, 1.0) {
  auto* words = memory.reserve<std::uint32_t>(values.rows * values.cols);
  matrix = row_major(reinterpret_cast<std::int8_t*>(words), values.rows, values.cols);
  if (copy_if_small(values, matrix)) return;

  matrix = row_major(matrix.data, values.rows, 4 * values.cols);
  units_ = column_units(values);
  std::vector<double> gains(values.cols);
  for (Index j = 0; j < values.cols; ++j) gains[j] = 1 / units_[j];
  for (Index k = 0; k < values.rows; ++k, words += values.cols) {
    const double* row = values.row(k);
    for (Index j = 0; j < values.cols; ++j) {
      // Adding 128 to every digit makes them the bytes of an unsigned number; the xor takes it off.
      const auto whole = std::uint32_t(std::int32_t(math::round(row[j] * gains[j])));
      words[j] = (whole + 0x80808080u) ^ 0x80808080u;
    }
  }
}

void Digits::add_joined(Matrix<const double> sums, Matrix<double> total) const {
  const bool whole = sums.cols == total.cols;
  for (Index i = 0; i < total.rows; ++i) {
    for (Index j = 0; j < total.cols; ++j) {
      const double* s = sums.row(i) + (whole ? j : 4 * j);
      total.row(i)[j] += whole ? *s : units_[j] * (s[0] + 256 * (s[1] + 256 * (s[2] + 256 * s[3])));
    }
  }
}

}  // namespace fastelm
