#pragma once

#include <algorithm>
#include <atomic>
#include <cmath>
#include <numeric>
#include <vector>

#include "core/context.h"
#include "kernels/kernels.h"

namespace fastelm {

// Describes each column of x, whose rows are contiguous and have positive weights. The five rows
// of `summary` are the mean, the standard deviation, the lowest and the highest value, and the
// share of the weight that lies at one of those two, whichever holds more.
template <class Input>
void summarise_columns(Context& context, Matrix<const Input> x, const double* weights,
                       Matrix<double> summary) {
  constexpr Index kTaskCols = 128;
  double total = 0;
  for (Index i = 0; i < x.rows; ++i) total += weights[i];
  const int workers = context.workers_for(4.0 * double(x.rows) * double(x.cols));
  context.parallel_for(ceil_div(x.cols, kTaskCols), workers, [&](Index task, int) {
    const auto some = x.some_cols(task * kTaskCols, kTaskCols);
    // The task's pieces of rows are too short for the hardware to see them coming.
    const auto fetched_row = [&](Index i) {
      for (Index j = 0; j < some.cols; j += 64 / sizeof(Input)) {
        prefetch(some.row(i) + j, 4 * some.row_stride * Index(sizeof(Input)));
      }
      return some.row(i);
    };
    double mean[kTaskCols] = {}, low[kTaskCols], high[kTaskCols];
    for (Index j = 0; j < some.cols; ++j) low[j] = high[j] = double(some(0, j));
    for (Index i = 0; i < some.rows; ++i) {
      const Input* row = fetched_row(i);
      const double share = weights[i] / total;
      for (Index j = 0; j < some.cols; ++j) {
        mean[j] += share * double(row[j]);
        low[j] = math::min(low[j], double(row[j]));
        high[j] = math::max(high[j], double(row[j]));
      }
    }
    // Deviations are squared as parts of the reach, so that no magnitude overflows or vanishes.
    double reach[kTaskCols], gain[kTaskCols];
    double squares[kTaskCols] = {}, at_low[kTaskCols] = {}, at_high[kTaskCols] = {};
    for (Index j = 0; j < some.cols; ++j) {
      if (low[j] == high[j] && std::isfinite(mean[j])) mean[j] = low[j];
      reach[j] = math::max(high[j] - mean[j], mean[j] - low[j]);
      gain[j] = 1 / math::max(reach[j], 1e-300);
    }
    for (Index i = 0; i < some.rows; ++i) {
      const Input* row = fetched_row(i);
      const double share = weights[i] / total;
      for (Index j = 0; j < some.cols; ++j) {
        const double value = double(row[j]), deviation = (value - mean[j]) * gain[j];
        squares[j] += share * deviation * deviation;
        at_low[j] += value == low[j] ? share : 0;
        at_high[j] += value == high[j] ? share : 0;
      }
    }
    const auto out = summary.some_cols(task * kTaskCols, kTaskCols);
    for (Index j = 0; j < some.cols; ++j) {
      out(0, j) = mean[j];
      out(1, j) = std::sqrt(squares[j]) * reach[j];
      out(2, j) = low[j];
      out(3, j) = high[j];
      out(4, j) = math::max(at_low[j], at_high[j]);
    }
  });
}

// Widens the two rows of `range` to the lowest and highest value of each column of x, and gives
// each row its distance: the sum of ((x - centre) * gain)^2. Both pass over NaN.
template <class Input>
void survey_rows(Context& context, Matrix<const Input> x, const double* centre, const double* gain,
                 Matrix<double> range, double* distances) {
  constexpr Index kTaskValues = 1 << 16, kLanes = 8;
  const Index task_rows = ceil_div(kTaskValues, x.cols), padded = round_up(x.cols, kLanes);
  const int workers = context.workers_for(double(x.rows) * double(x.cols));
  std::vector<std::vector<double>> scratch(workers);  // low, high, and a row's squares
  context.parallel_for(ceil_div(x.rows, task_rows), workers, [&](Index task, int worker) {
    std::vector<double>& own = scratch[worker];
    if (own.empty()) {
      own.assign(3 * padded, 0);
      for (Index k = 0; k < 2; ++k) std::copy_n(range.row(k), x.cols, &own[k * padded]);
    }
    double* __restrict low = own.data();
    double* __restrict high = low + padded;
    double* __restrict squares = high + padded;
    for (Index i = task * task_rows; i < math::min((task + 1) * task_rows, x.rows); ++i) {
      const Input* row = x.row(i);
      for (Index j = 0; j < x.cols; ++j) {
        const double value = double(row[j]), z = (value - centre[j]) * gain[j];
        low[j] = value < low[j] ? value : low[j];
        high[j] = value > high[j] ? value : high[j];
        squares[j] = z * z > 0 ? z * z : 0;
      }
      double sums[kLanes] = {};
      for (Index j = 0; j < padded; j += kLanes) {
        for (Index k = 0; k < kLanes; ++k) sums[k] += squares[j + k];
      }
      distances[i] = std::accumulate(sums, sums + kLanes, 0.0);
    }
  });
  for (const std::vector<double>& own : scratch) {
    for (Index j = 0; j < (own.empty() ? 0 : x.cols); ++j) {
      range(0, j) = math::min(range(0, j), own[j]);
      range(1, j) = math::max(range(1, j), own[padded + j]);
    }
  }
}

// Writes the 8-bit codes of each row: see InputKernels::to_codes. Returns whether all were finite.
template <class Input>
bool round_columns(Context& context, const InputKernels<Input>& kernels, Matrix<const Input> x,
                   Matrix<const double> terms, Matrix<std::int8_t> codes) {
  constexpr Index kTaskRows = 64;
  std::atomic<bool> finite{true};
  const int workers = context.workers_for(double(x.rows) * double(x.cols));
  context.parallel_for(ceil_div(x.rows, kTaskRows), workers, [&](Index task, int) {
    for (Index i = task * kTaskRows; i < math::min((task + 1) * kTaskRows, x.rows); ++i) {
      if (!kernels.to_codes(x.row(i), terms, codes.row(i))) finite = false;
    }
  });
  return finite;
}

}  // namespace fastelm
