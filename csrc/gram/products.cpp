#include "gram/products.h"

#include <algorithm>

#include "gram/digits.h"
#include "gram/panels.h"
#include "kernels/dispatch.h"

namespace fastelm {
namespace {

// A line of a panel. With it a left panel fits the L1 cache, and a task's right panels the L2.
constexpr Index kLineBytes = 4096;
constexpr Index kTaskCols = 2 * kMaxTileCols, kTaskRows = 64 * kMaxTileRows;

// total(i, j) += weight * left(i, :) . right(j, :), where from_row(i) views the total from row i
// down. If `lower`, tiles wholly above the diagonal are skipped.
template <class Code, class FromRow>
void add_packed(Context& context, const PrecisionKernels<Code>& kernels, const Panels<Code>& left,
                const Panels<Code>& right, double weight, bool lower, FromRow from_row) {
  const Index row_tasks = ceil_div(left.lines, kTaskRows);
  const double tiles = double(left.lines) * double(right.lines) / (lower ? 2 : 1);
  const int workers = context.workers_for(tiles * double(left.steps) / 16);
  context.parallel_for(row_tasks * ceil_div(right.lines, kTaskCols), workers, [&](Index task, int) {
    const Index top = task % row_tasks * kTaskRows, first = task / row_tasks * kTaskCols;
    const Index bottom = std::min(top + kTaskRows, left.lines);
    alignas(64) Sum<Code> sums[kMaxTileRows * kMaxTileCols];
    for (Index i = top; i < bottom; i += left.width) {
      const Index end = std::min({first + kTaskCols, right.lines, lower ? i + left.width : right.lines});
      for (Index j = first; j < end; j += right.width) {
        const Matrix<double> total = from_row(i)
                                         .some_rows(0, std::min(left.width, bottom - i))
                                         .some_cols(j, std::min(right.width, end - j));
        for (Index r = 0; r < total.rows; ++r) {
          for (Index c = 0; c < total.cols; c += 8) prefetch(total.row(r) + c);
        }
        kernels.multiply_tile(left.steps, left.at(i), right.at(j), total.cols, sums, kMaxTileCols);
        kernels.accumulate(sums, kMaxTileCols, weight, total);
      }
    }
  });
}

template <class Code, class FromRow>
void add_lines(Context& context, Matrix<const Code> left_lines, Matrix<const Code> right_lines,
               double weight, bool lower, FromRow from_row) {
  if (left_lines.rows == 0 || right_lines.rows == 0) return;
  const PrecisionKernels<Code>& kernels = active_kernels();
  const Index depth = kLineBytes / Index(sizeof(Word<Code>)) * kernels.word_depth;
  for (Index k = 0; k < left_lines.cols; k += depth) {
    const Index count = std::min(depth, left_lines.cols - k);
    Panels<Code> left(kernels, Side::kLeft, left_lines.rows, count);
    Panels<Code> right(kernels, Side::kRight, right_lines.rows, count);
    left.pack_all(context, left_lines.some_cols(k, count), context.left);
    right.pack_all(context, right_lines.some_cols(k, count), context.right);
    add_packed(context, kernels, left, right, weight, lower, from_row);
  }
}

template <class Code>
void add_plain_product(Context& context, Matrix<const Code> codes, Matrix<const Code> factors,
                       Matrix<double> total) {
  // A few thousand rows at a time, so that scratch memory does not grow with their number.
  constexpr Index kRows = 8 * kTaskRows;
  for (Index top = 0; top < codes.rows; top += kRows) {
    add_lines(context, codes.some_rows(top, kRows), factors.transposed(), 1, false,
              [&](Index i) { return total.some_rows(top + i, kMaxTileRows); });
  }
}

}  // namespace

template <class Code>
void add_gram(Context& context, Matrix<const Code> codes, double weight, Triangle gram) {
  add_lines(context, codes.transposed(), codes.transposed(), weight, true,
            [&](Index i) { return gram.from_row(i); });
}

template <class Code>
void add_product(Context& context, Matrix<const Code> codes, Matrix<const double> factors,
                 Matrix<double> total) {
  if constexpr (kRounded<Code>) {
    const Digits digits(factors, context.digits);
    const Index size = total.rows * digits.matrix.cols;
    const auto sums = row_major(context.partial.reserve<double>(size), total.rows, digits.matrix.cols);
    std::fill_n(sums.data, size, 0.0);
    add_plain_product(context, codes, digits.matrix.view(), sums);
    digits.add_joined(sums.view(), total);
  } else if constexpr (math::kSingle<Code>) {
    const auto narrowed = row_major(context.digits.reserve<float>(factors.rows * factors.cols),
                                    factors.rows, factors.cols);
    for (Index k = 0; k < factors.rows; ++k) {
      std::transform(factors.row(k), factors.row(k) + factors.cols, narrowed.row(k),
                     [](double x) { return float(x); });
    }
    add_plain_product(context, codes, narrowed.view(), total);
  } else {
    add_plain_product(context, codes, factors, total);
  }
}

#define FASTELM_INSTANTIATE(Code)                                          \
  template void add_gram(Context&, Matrix<const Code>, double, Triangle); \
  template void add_product(Context&, Matrix<const Code>, Matrix<const double>, Matrix<double>);
FASTELM_INSTANTIATE(std::int8_t)
FASTELM_INSTANTIATE(float)
FASTELM_INSTANTIATE(double)

}  // namespace fastelm
