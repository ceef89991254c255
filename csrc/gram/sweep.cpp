#include "gram/sweep.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "gram/digits.h"
#include "kernels/dispatch.h"

namespace fastelm {
namespace {

// A block of rows stays in the L2 cache between the two products, beside the next.
constexpr Index kBlockBytes = 256 << 10, kLeastBlockRows = 32;
constexpr Index kMostOutputs = 20;                 // in one pass, so that their sums stay there too
constexpr Index kMostTasks = 64, kTaskBlocks = 8;  // a task's sums cost as much as half a block
constexpr Index kMostPartialBytes = 8 << 20, kLeastTasks = 4;

// The factors of a few outputs, as a line of whole numbers for each.
struct Lines {
  Lines(Matrix<const double> factors, Buffer& memory) {
    // Each line starts on a cache line, which halves the loads. Zeros fill it out.
    const Index cols = factors.rows - 1, stride = round_up(cols, kSweepCols) + kSweepCols;
    auto* words = memory.reserve<std::int16_t>(factors.cols * stride);
    std::fill_n(words, factors.cols * stride, 0);
    whole = {words, factors.cols, cols, stride, 1};
    const auto own = factors.some_rows(0, cols);
    const std::vector<double> fine_units = column_units(own);
    double gains[kMostOutputs];
    for (Index k = 0; k < factors.cols; ++k) {
      units[k] = fine_units[k] * 0x1p15;
      gains[k] = 1 / units[k];
      shifts[k] = factors(cols, k);
    }
    for (Index j = 0; j < cols; ++j) {
      for (Index k = 0; k < factors.cols; ++k) {
        words[k * stride + j] =
            std::int16_t(math::clamp(math::round(own.row(j)[k] * gains[k]), -32767.0, 32767.0));
      }
    }
  }

  Matrix<const std::int16_t> whole;
  double units[kMostOutputs], shifts[kMostOutputs];
};

// One task's share of a sweep, for a few outputs. Each has a row of `gradients`, and three `sums`:
// the last two of the total, and the gradients' unit, which keeps them in the range of a float.
class Sweeper {
 public:
  Sweeper(const Sweep& job, const Lines& lines, Index block_rows, Matrix<float> gradients,
          Matrix<double> sums)
      : job_(job),
        lines_(lines),
        gradients_(gradients),
        sums_(sums),
        block_rows_(block_rows),
        whole_cols_(job.codes.cols / kSweepCols * kSweepCols),
        errors_(outputs() * block_rows),
        digits_(errors_.size()),
        edge_(block_rows * kSweepCols) {
    std::fill_n(gradients.data, gradients.rows * gradients.cols, 0.0f);
    std::fill_n(sums.data, sums.rows * sums.cols, 0.0);
  }

  void add_block(Index top, Index count) {
    // The kernels take rows in twos. A lone row stands in for its own partner, at no weight.
    if (count > 1 && count % 2 != 0)
      return add_block(top, count - 1), add_block(top + count - 1, 1);
    auto codes = job_.codes.some_rows(top, count);
    if (count == 1) codes.rows = 2, codes.row_stride = 0;
    const auto edge =
        row_major(edge_.data(), codes.rows, whole_cols_ < codes.cols ? kSweepCols : 0);
    for (Index i = 0; edge.cols && i < codes.rows; ++i) {
      std::copy(codes.row(i) + whole_cols_, codes.row(i) + codes.cols, edge.row(i));
    }
    codes.cols = whole_cols_;

    const auto errors = row_major(errors_.data(), outputs(), block_rows_);
    std::fill(errors_.begin(), errors_.end(), 0.0);
    for (Index j = 0; j < codes.cols; j += kSweepDepth) {
      kernels_.add_scores(codes.some_cols(j, kSweepDepth), lines_.whole.some_cols(j, kSweepDepth),
                          errors);
    }
    if (edge.cols)
      kernels_.add_scores(edge.view(), lines_.whole.some_cols(whole_cols_, kSweepCols), errors);

    float units[kMostOutputs];
    const auto digits = row_major(digits_.data(), outputs(), block_rows_);
    for (Index k = 0; k < outputs(); ++k)
      units[k] = weigh(top, count, k, errors.row(k), digits.row(k));
    kernels_.add_gradients(codes, digits.view(), units, gradients_);
    kernels_.add_gradients(edge.view(), digits.view(), units,
                           gradients_.some_cols(whole_cols_, kSweepCols));
  }

 private:
  Index outputs() const { return job_.factors.cols; }

  // From products to the digits of weighted errors. Returns their unit among the gradients.
  float weigh(Index top, Index count, Index k, double* errors, std::int16_t* digits) {
    double weighted[kSweepDepth], largest = 1e-300;
    for (Index i = 0; i < count; ++i) {
      errors[i] = lines_.units[k] * errors[i] + lines_.shifts[k];
      if (job_.offsets.rows) errors[i] += job_.offsets(top + i, k);
      weighted[i] = job_.weights ? job_.weights[top + i] * errors[i] : errors[i];
      largest = math::max(largest, std::abs(weighted[i]));
    }
    const double unit = largest / 32766, gain = 1 / unit;
    double whole = 0, squares = 0;
    digits[1] = 0;
    for (Index i = 0; i < count; ++i) {
      const double digit = math::round(weighted[i] * gain);
      digits[i] = std::int16_t(math::clamp(digit, -32767.0, 32767.0));
      whole += digit;
      squares += weighted[i] * errors[i];
      if (job_.weighted.rows) job_.weighted(top + i, k) = digit * unit;
    }
    sums_(k, 0) += whole * unit;
    sums_(k, 1) += squares;
    if (unit > sums_(k, 2)) {
      const auto shrinkage = float(sums_(k, 2) / (1024 * unit));
      for (Index j = 0; j < gradients_.cols; ++j) gradients_.row(k)[j] *= shrinkage;
      sums_(k, 2) = 1024 * unit;
    }
    return float(unit / sums_(k, 2));
  }

  const SweepKernels& kernels_ = active_kernels().sweep;
  const Sweep& job_;
  const Lines& lines_;
  const Matrix<float> gradients_;
  const Matrix<double> sums_;
  const Index block_rows_, whole_cols_;
  std::vector<double> errors_;
  std::vector<std::int16_t> digits_;
  // The last few columns, filled out with zeros.
  std::vector<std::int8_t> edge_;
};

// The tasks depend on the shape alone, and their sums are added in order.
void sweep_few_outputs(Context& context, const Sweep& job) {
  const Index rows = job.codes.rows, cols = job.codes.cols, outputs = job.factors.cols;
  const Lines lines(job.factors, context.right);
  const Index block_rows = std::clamp(kBlockBytes / cols / 2 * 2, kLeastBlockRows, kSweepDepth);
  const Index padded = round_up(cols, kSweepCols) + 16, size = outputs * padded;
  const Index most_tasks = std::clamp(kMostPartialBytes / (4 * size), kLeastTasks, kMostTasks);
  const Index task_rows =
      block_rows * std::max(ceil_div(rows, block_rows * most_tasks), kTaskBlocks);
  const Index tasks = ceil_div(rows, task_rows);
  const auto gradients =
      row_major(context.left.reserve<float>(tasks * size), tasks * outputs, padded);
  const auto sums =
      row_major(context.partial.reserve<double>(tasks * outputs * 3), tasks * outputs, 3);
  const int workers = context.workers_for(double(rows) * double(size) / 4);
  context.parallel_for(tasks, workers, [&](Index task, int) {
    Sweeper sweeper(job, lines, block_rows, gradients.some_rows(task * outputs, outputs),
                    sums.some_rows(task * outputs, outputs));
    for (Index top = task * task_rows; top < std::min((task + 1) * task_rows, rows);
         top += block_rows) {
      sweeper.add_block(top, std::min(block_rows, rows - top));
    }
  });
  for (Index line = 0; line < gradients.rows; ++line) {
    double* total = job.total.row(line % outputs);
    for (Index j = 0; j < cols; ++j) total[j] += sums(line, 2) * gradients.row(line)[j];
    for (Index j = 0; j < 2; ++j) total[cols + j] += sums(line, j);
  }
}

}  // namespace

void sweep(Context& context, const Sweep& job) {
  for (Index k = 0; k < job.factors.cols; k += kMostOutputs) {
    const auto few = [k](auto all) { return all.rows ? all.some_cols(k, kMostOutputs) : all; };
    sweep_few_outputs(context, {job.codes, few(job.factors), few(job.offsets), job.weights,
                                few(job.weighted), job.total.some_rows(k, kMostOutputs)});
  }
}

void add_moments(Context& context, Matrix<const std::int8_t> codes, const double* weights,
                 Matrix<double> total) {
  constexpr Index kTaskCols = 512, kRows = 1 << 16;  // whose squares fit 32 bits
  const SweepKernels& kernels = active_kernels().sweep;
  const int workers = context.workers_for(double(codes.rows) * double(codes.cols) / 4);
  context.parallel_for(ceil_div(codes.cols, kTaskCols), workers, [&](Index task, int) {
    const auto some = codes.some_cols(task * kTaskCols, kTaskCols);
    double* __restrict sums = total.row(0) + task * kTaskCols;
    double* __restrict squares = total.row(1) + task * kTaskCols;
    for (Index top = 0; top < some.rows; top += kRows) {
      std::int32_t whole[2][kTaskCols] = {};
      for (Index i = top, end = std::min(top + kRows, some.rows); i < end;) {
        Index run = 0;  // of rows that weigh 1, which are summed as integers
        while (i + run < end && (!weights || weights[i + run] == 1)) ++run;
        if ((run -= run % 2) > 0) {
          kernels.add_moments(some.some_rows(i, run), whole[0], whole[1]);
          i += run;
          continue;
        }
        const double weight = weights ? weights[i] : 1;
        const std::int8_t* row = some.row(i++);
        for (Index j = 0; weight != 0 && j < some.cols; ++j) {
          sums[j] += weight * row[j];
          squares[j] += weight * (row[j] * row[j]);
        }
      }
      for (Index j = 0; j < some.cols; ++j) sums[j] += whole[0][j], squares[j] += whole[1][j];
    }
  });
}

}  // namespace fastelm
