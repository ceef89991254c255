// The O(n²) steps of online learning, on the rows of an upper triangular R packed end to end.
#pragma once

#include "kernels/kernels.h"

namespace fastelm {
namespace {

bool rotate_in(double* __restrict r, double scale, double* __restrict z, double sign, Index size) {
  for (Index left = size; left > 0; r += left, ++z, --left) {
    const double pivot = scale * r[0], square = pivot * pivot + sign * z[0] * z[0];
    if (!(square > 1e-6 * pivot * pivot)) return false;
    r[0] = math::sqrt(square);
    const double cosine = pivot / r[0], sine = z[0] / r[0];
    const double keep = scale * cosine, take = sign * sine, give = scale * sine;
    for (Index j = 1; j < left; ++j) {
      const double old = r[j];
      r[j] = keep * old + take * z[j];
      z[j] = cosine * z[j] - give * old;
    }
  }
  return true;
}

// Both substitutions take blocks of rows, so that x is read far less often than R. The first block
// is the short one, so that each has whole vectors to its right.
template <class V>
void solve_packed(const double* r, Index size, double* x) {
  constexpr int kRows = 8;
  static_assert(kRows % V::kLanes == 0);
  const double zero = 0;
  const Index first_end = (size - 1) % kRows + 1;
  // Rows are too short for the hardware to see them coming, so each block fetches the next.
  const auto fetch_ahead = [](const double* from, Index distance) {
    FASTELM_UNROLL for (int line = 0; line < V::kLanes; ++line)
        prefetch(from, 8 * distance + 64 * line);
  };
  // Indexed by column. The first row stands in for those above it, at no weight.
  const auto row = [=](Index i) { return i < 0 ? r : r + i * size - i * (i + 1) / 2; };

  for (Index end = first_end; end <= size; end += kRows) {
    const double* rows[kRows];
    typename V::Vector amounts[kRows];
    FASTELM_UNROLL for (int k = 0; k < kRows; ++k) {
      const Index i = end - kRows + k;
      rows[k] = row(i);
      double amount = 0;
      if (i >= 0) {
        double rest = x[i];
        for (Index above = math::max<Index>(end - kRows, 0); above < i; ++above)
          rest -= rows[above - end + kRows][i] * x[above];
        x[i] = rest * (1 / rows[k][i]);
        amount = -x[i];
      }
      amounts[k] = V::broadcast(&amount);
    }
    for (Index j = end; j < size; j += V::kLanes) {
      fetch_ahead(rows[kRows - 1] + size, (j - end) * kRows);
      auto sum = V::load(x + j);
      FASTELM_UNROLL for (int k = 0; k < kRows; ++k) sum =
          V::multiply_add(sum, amounts[k], V::load(rows[k] + j));
      V::store(x + j, sum);
    }
  }

  for (Index end = size; end >= first_end; end -= kRows) {
    const double* rows[kRows];
    typename V::Vector sums[kRows];
    FASTELM_UNROLL for (int k = 0; k < kRows; ++k) {
      rows[k] = row(end - kRows + k);
      sums[k] = V::broadcast(&zero);
    }
    for (Index j = size - V::kLanes; j >= end; j -= V::kLanes) {
      fetch_ahead(rows[0] + end, (j - size) * kRows);
      const auto known = V::load(x + j);
      FASTELM_UNROLL for (int k = 0; k < kRows; ++k) sums[k] =
          V::multiply_add(sums[k], known, V::load(rows[k] + j));
    }
    FASTELM_UNROLL for (int k = kRows - 1; k >= 0; --k) {
      const Index i = end - kRows + k;
      if (i < 0) break;
      double lanes[V::kLanes], rest = x[i];
      V::store(lanes, sums[k]);
      for (const double lane : lanes) rest -= lane;
      for (Index j = end - 1; j > i; --j) rest -= rows[k][j] * x[j];
      x[i] = rest * (1 / rows[k][i]);
    }
  }
}

}  // namespace
}  // namespace fastelm
