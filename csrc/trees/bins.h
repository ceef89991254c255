// Trees never see an input's value, only its bin: how many of the input's thresholds lie below it.
#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "core/context.h"

namespace fastelm {

inline constexpr Index kMaxThresholds = 255;

// `thresholds` are kMaxThresholds rising values, of which the unused ones are infinite.
FASTELM_INLINE std::uint8_t bin_of(double value, const double* thresholds) {
  Index bin = 0;
  FASTELM_UNROLL
  for (Index step = 128; step > 0; step /= 2) bin += thresholds[bin + step - 1] < value ? step : 0;
  return std::uint8_t(bin);
}

// bins(j, i) is the bin of x(i, j). `thresholds` has a row for each input.
template <class Input>
void bin_rows(Matrix<const Input> x, Matrix<const double> thresholds, Matrix<std::uint8_t> bins) {
  for (Index j = 0; j < x.cols; ++j) {
    const double* edges = thresholds.row(j);
    std::uint8_t* __restrict out = bins.row(j);
    if (std::isinf(edges[1])) {  // an indicator
      for (Index i = 0; i < x.rows; ++i) out[i] = edges[0] < double(x.row(i)[j]);
    } else {
      for (Index i = 0; i < x.rows; ++i) out[i] = bin_of(double(x.row(i)[j]), edges);
    }
  }
}

// The binned training rows, laid out for summing histograms. It never changes once it is built.
//
// All inputs share one histogram, in which each bin has a position. A tree merges neighbouring
// positions into cells, from an offset of its own. So a histogram is small and quick to search,
// and yet every threshold is open to some trees. Inputs with few bins are spaced a cell apart.
class BinnedRows {
 public:
  static constexpr Index kMaxPositions = 1 << 16;
  static constexpr int kCellBits = 2;  // 256 bins then take 64 cells

  struct Input {
    std::vector<int> positions;  // of each bin, rising
    // A bin that holds most of the rows is left out of their entries, since its sums follow from
    // the rest. That makes indicators nearly free. With no such bin, this is the last one.
    int implied_bin;
  };

  // `bins` has a row for each input, and must outlive this.
  explicit BinnedRows(Matrix<const std::uint8_t> bins);

  Index rows() const { return bins.cols; }
  int cell_of(int position, int offset) const { return (position + offset) >> cell_bits; }

  Matrix<const std::uint8_t> bins;
  std::vector<Input> inputs;
  int cell_bits = 0, cells = 0;
  std::vector<std::uint16_t> entries;      // the positions of each row's bins
  std::vector<std::uint32_t> first_entry;  // of each row, and then the end

 private:
  bool place_bins(int bits, int most_each, const std::vector<bool>& skipped);
};

}  // namespace fastelm
