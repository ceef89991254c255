#include "trees/bins.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>

namespace fastelm {

BinnedRows::BinnedRows(Matrix<const std::uint8_t> given)
    : bins(given), inputs(given.rows), first_entry(given.cols + 1) {
  std::vector<bool> skipped(bins.rows);
  for (Index j = 0; j < bins.rows; ++j) {
    const std::uint8_t* column = bins.row(j);
    const int highest = *std::max_element(column, column + rows());
    // A bin that holds most rows holds the median of any fair sample of them.
    std::vector<std::uint8_t> sample;
    for (Index i = 0; i < rows(); i += ceil_div(rows(), 255)) sample.push_back(column[i]);
    std::nth_element(sample.begin(), sample.begin() + sample.size() / 2, sample.end());
    const std::uint8_t median = sample[sample.size() / 2];
    skipped[j] = 2 * std::count(column, column + rows(), median) > rows();
    inputs[j] = {std::vector<int>(highest + 1), skipped[j] ? median : highest};
    std::uint32_t* __restrict counts = first_entry.data() + 1;
    const int absent = skipped[j] ? median : -1;
    for (Index i = 0, n = rows(); i < n; ++i) counts[i] += column[i] != absent;
  }
  // Where many inputs have many bins, each gets fewer cells, so that a histogram stays in the
  // cache.
  constexpr int kManyBins = 16, kTypicalPositions = 12288, kMinEach = 32;
  const auto has_many = [](const Input& input) { return input.positions.size() > kManyBins; };
  const int n_many = std::max(int(std::count_if(inputs.begin(), inputs.end(), has_many)), 1);
  if (!place_bins(kCellBits, std::clamp(kTypicalPositions / n_many, kMinEach, 256), skipped) &&
      !place_bins(0, int(std::min<Index>(kMaxPositions / bins.rows - 2, kMinEach / 4)), skipped)) {
    throw std::invalid_argument("the inputs have too many bins");
  }
  std::partial_sum(first_entry.begin(), first_entry.end(), first_entry.begin());
  entries.resize(first_entry.back());
  constexpr Index kRows = 512;  // whose entries stay in the cache
  for (Index top = 0; top < rows(); top += kRows) {
    const Index count = std::min(kRows, rows() - top);
    std::uint32_t next[kRows];
    std::copy_n(&first_entry[top], count, next);
    for (Index j = 0; j < bins.rows; ++j) {
      const int absent = skipped[j] ? inputs[j].implied_bin : -1;
      const int* positions = inputs[j].positions.data();
      const std::uint8_t* column = bins.row(j) + top;
      for (Index i = 0; i < count; ++i) {
        if (column[i] != absent) entries[next[i]++] = std::uint16_t(positions[column[i]]);
      }
    }
  }
}

// Gives each input about `most_each` positions at most, and returns whether all fit in 16 bits.
// A skipped bin gets a cell to itself.
bool BinnedRows::place_bins(int bits, int most_each, const std::vector<bool>& skipped) {
  const int cell = 1 << bits;
  int position = 0;
  for (std::size_t j = 0; j < inputs.size(); ++j) {
    const int count = int(inputs[j].positions.size());
    const int span = std::min(cell * count, std::max(most_each, 1));
    for (int bin = 0; bin < count; ++bin) {
      inputs[j].positions[bin] = position;
      const int ahead = inputs[j].implied_bin - bin;
      const bool ends_a_cell = bin + 1 == count || (skipped[j] && (ahead == 0 || ahead == 1));
      position += ends_a_cell ? cell : (bin + 1) * span / count - bin * span / count;
    }
  }
  cell_bits = bits;
  cells = (position >> bits) + 1;
  return position <= kMaxPositions;
}

}  // namespace fastelm
