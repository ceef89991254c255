#include "gram/products.h"

#include <algorithm>

#include "gram/digits.h"
#include "gram/panels.h"
#include "kernels/dispatch.h"

namespace fastelm {
namespace {

// A line of a panel. With it a left panel fits the L1 cache, and a task's right panels the L2.
constexpr Index kLineBytes = 4096;
constexpr Index kUnpackedSums = 8;  // so few take less time than packing their operands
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
      const Index end =
          std::min({first + kTaskCols, right.lines, lower ? i + left.width : right.lines});
      for (Index j = first; j < end; j += right.width) {
        const auto total = from_row(i)
                               .some_rows(0, std::min(left.width, bottom - i))
                               .some_cols(j, std::min(right.width, end - j));
        for (Index r = 0; r < total.rows; ++r) {
          for (Index c = 0; c < total.cols; c += 8) prefetch(total.row(r) + c);
        }
        kernels.multiply_tile(left.steps, left.at(i), right.at(j), total.cols, sums, kMaxTileCols,
                              left.at(i));
        if constexpr (math::kSingle<decltype(*total.data)>) {
          kernels.accumulate_roughly(sums, kMaxTileCols, weight, total);
        } else {
          kernels.accumulate(sums, kMaxTileCols, weight, total);
        }
      }
    }
  });
}

bool are_small(Matrix<const std::int8_t> codes) {
  if (codes.col_stride != 1) codes = codes.transposed();
  for (Index i = 0; i < codes.rows && codes.col_stride == 1; ++i) {
    std::uint8_t most = 0;
    for (Index j = 0; j < codes.cols; ++j) most |= std::uint8_t(codes.row(i)[j] + kSmallCode);
    if (most >= 2 * kSmallCode) return false;
  }
  return codes.col_stride == 1;
}

// total += weight * codes * factors, and if `gram` is given, gram += weight * codes * codes'.
template <class Code, class Total = double>
void add_in_kind(Context& context, Matrix<const Code> codes, Matrix<const Code> factors,
                 double weight, Matrix<double> total, const Triangle<Total>* gram = nullptr) {
  const PrecisionKernels<Code>* chosen = &active_kernels();
  if constexpr (kRounded<Code>) {
    if (gram && are_small(codes)) {
      chosen = &active_kernels().small_codes;
      if (!are_small(factors)) {
        add_in_kind(context, codes, factors, weight, total);
        factors.cols = 0;
      }
    }
  }
  const PrecisionKernels<Code>& kernels = *chosen;
  // A total of floats is quick to add to, so there half the panels' memory will do.
  const Index line_bytes = math::kSingle<Total> ? kLineBytes / 2 : kLineBytes;
  const Index depth = line_bytes / Index(sizeof(Word<Code>)) * kernels.word_depth;
  for (Index k = 0; k < codes.cols; k += depth) {
    const Matrix<const Code> some = codes.some_cols(k, depth);
    if (!gram && total.rows * total.cols <= kUnpackedSums) {
      for (Index i = 0; i < total.rows; ++i) {
        for (Index j = 0; j < factors.cols; ++j) {
          total(i, j) += weight * double(kernels.dot(some.row(i), some.col_stride, &factors(k, j),
                                                     factors.row_stride, some.cols));
        }
      }
      continue;
    }
    Panels<Code> left(kernels, Side::kLeft, some.rows, some.cols);
    left.pack_all(context, some, context.left);
    const auto multiply_by = [&](Matrix<const Code> lines, bool lower, auto from_row) {
      Panels<Code> right(kernels, Side::kRight, lines.rows, lines.cols);
      right.pack_all(context, lines, context.right);
      add_packed(context, kernels, left, right, weight, lower, from_row);
    };
    if (gram) multiply_by(some, true, [&](Index i) { return gram->from_row(i); });
    multiply_by(factors.some_rows(k, depth).transposed(), false,
                [&](Index i) { return total.some_rows(i, kMaxTileRows); });
  }
}

// Brings `factors` to the type of the codes first.
template <class Code, class Total = double>
void add_converted(Context& context, Matrix<const Code> codes, Matrix<const double> factors,
                   double weight, Matrix<double> total, const Triangle<Total>* gram = nullptr) {
  const auto partial_sums = [&](Index cols) {
    const auto sums =
        row_major(context.partial.reserve<double>(total.rows * cols), total.rows, cols);
    std::fill_n(sums.data, total.rows * cols, 0.0);
    return sums;
  };
  if constexpr (kRounded<Code>) {
    const Digits digits(factors, context.digits);
    const auto sums = partial_sums(digits.matrix.cols);
    add_in_kind(context, codes, digits.matrix.view(), weight, sums, gram);
    digits.add_joined(sums.view(), total);
  } else if constexpr (math::kSingle<Code>) {
    // Scaled to about 1, so that factors in any units fit the range of a float.
    std::vector<double> units = column_units(factors);
    for (double& unit : units) unit *= 0x1p30;
    const auto narrowed = row_major(context.digits.reserve<float>(factors.rows * factors.cols),
                                    factors.rows, factors.cols);
    for (Index k = 0; k < factors.rows; ++k) {
      for (Index j = 0; j < factors.cols; ++j)
        narrowed.row(k)[j] = float(factors.row(k)[j] / units[j]);
    }
    const auto sums = partial_sums(factors.cols);
    add_in_kind(context, codes, narrowed.view(), weight, sums, gram);
    for (Index i = 0; i < total.rows; ++i) {
      for (Index j = 0; j < total.cols; ++j) total(i, j) += units[j] * sums(i, j);
    }
  } else {
    add_in_kind(context, codes, factors, weight, total, gram);
  }
}

}  // namespace

template <class Code, class Total>
void add_gram(Context& context, Matrix<const Code> codes, Matrix<const double> side, double weight,
              Triangle<Total> gram, Matrix<double> cross) {
  add_converted(context, codes.transposed(), side, weight, cross, &gram);
}

template <class Code>
void add_product(Context& context, Matrix<const Code> codes, Matrix<const double> factors,
                 Matrix<double> total) {
  // So that scratch memory does not grow with the rows: 4 MB of partial sums, or as many
  // bytes as the factors have, which are converted and packed again for each run of rows.
  const Index fitting =
      std::max((Index(1) << 17) / std::max<Index>(factors.cols, 1), factors.rows / 4);
  const Index rows = std::clamp(fitting, kTaskRows / 2, 8 * kTaskRows);
  for (Index top = 0; top < codes.rows; top += rows) {
    add_converted(context, codes.some_rows(top, rows), factors, 1, total.some_rows(top, rows));
  }
}

template <class Real>
void subtract_outer(Context& context, Matrix<const Real> column, Triangle<Real> a) {
  const PrecisionKernels<Real>& kernels = active_kernels();
  Panels<Real> left(kernels, Side::kLeft, column.rows, column.cols);
  Panels<Real> right(kernels, Side::kRight, column.rows, column.cols);
  left.pack_all(context, column, context.left);
  right.pack_all(context, column, context.right);
  const Index corner = a.size - column.rows;
  add_packed(context, kernels, left, right, -1, true,
             [&](Index i) { return a.from_row(corner + i).some_cols(corner, a.size); });
}

#define FASTELM_INSTANTIATE(Code)                                                    \
  template void add_gram(Context&, Matrix<const Code>, Matrix<const double>, double, \
                         Triangle<float>, Matrix<double>);                           \
  template void add_gram(Context&, Matrix<const Code>, Matrix<const double>, double, \
                         Triangle<double>, Matrix<double>);                          \
  template void add_product(Context&, Matrix<const Code>, Matrix<const double>, Matrix<double>);
FASTELM_INSTANTIATE(std::int8_t)
FASTELM_INSTANTIATE(float)
FASTELM_INSTANTIATE(double)
template void subtract_outer(Context&, Matrix<const float>, Triangle<float>);
template void subtract_outer(Context&, Matrix<const double>, Triangle<double>);

}  // namespace fastelm
