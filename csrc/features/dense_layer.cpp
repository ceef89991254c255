#include "features/dense_layer.h"

#include <atomic>

namespace fastelm {
namespace {

// A task's packed inputs share the L2 cache with a strip of the weights.
constexpr Index kTaskBytes = 400 << 10, kStripBytes = 192 << 10;
constexpr Index kTaskLines = 16 * kMaxTileRows;
constexpr Index kStripCols = 4 * kMaxTileCols;

template <class Code>
double sum_of_squares(const Code* line, Index count) {
  using Total = std::conditional_t<kRounded<Code>, std::int32_t, double>;
  Total total = 0;
  for (Index k = 0; k < count; ++k) total += Total(line[k]) * Total(line[k]);
  return total;
}

}  // namespace

// Writes `input_digits` lines for each row of x.
template <class Code>
template <class Input>
bool DenseLayer<Code>::standardise(Matrix<const Input> x, Real<Code>* scratch, Matrix<Code> lines,
                                   Real<Code>* row_units) const {
  const InputKernels<Input>& input = kernels_;
  const double *centre = p_.centre.data(), *gain = p_.input_gain.data();
  for (Index i = 0; i < x.rows; ++i) {
    Code* line = lines.row(i * p_.input_digits);
    Real<Code> largest;
    row_units[i] = 1;
    if constexpr (kRounded<Code>) {
      largest = input.to_float(x.row(i), centre, gain, x.cols, scratch);
      row_units[i] = math::row_unit(largest);
      kernels_.round_row(scratch, row_units[i], x.cols, line,
                         p_.input_digits == 2 ? line + lines.row_stride : nullptr);
    } else if constexpr (math::kSingle<Code>) {
      largest = input.to_float(x.row(i), centre, gain, x.cols, line);
    } else {
      largest = input.to_double(x.row(i), centre, gain, x.cols, line);
    }
    if (!std::isfinite(largest)) return false;
    if (p_.normalises) {
      row_units[i] = math::normalising_unit<Real<Code>>(sum_of_squares(line, x.cols));
    }
  }
  return true;
}

template <class Code>
void DenseLayer<Code>::activate(const Panels<Code>& left, const Real<Code>* row_units,
                                Matrix<Code> codes) const {
  const PrecisionKernels<Code>& kernels = products_;
  const Panels<Code>& right = weights_.panels;
  const Index digits = p_.input_digits;
  alignas(64) Sum<Code> strip[kMaxTileRows * kStripCols];
  const Index panel_bytes = kMaxTileCols * right.steps * Index(sizeof(Word<Code>));
  const Index strip_cols =
      std::clamp(kStripBytes / panel_bytes * kMaxTileCols, kMaxTileCols, kStripCols);
  for (Index first = 0; first < codes.cols; first += strip_cols) {
    const Index count = std::min(strip_cols, codes.cols - first);
    const Neurons<Code> neurons{p_.activation, &weights_.unit[first], &p_.bias[first],
                                &p_.offset[first], &p_.gain[first]};
    for (Index top = 0; top < left.lines; top += left.width) {
      for (Index j = 0; j < count; j += right.width) {
        // The weights outgrow the caches, so each tile fetches a share of the next strip's.
        const auto* next =
            right.at(first + j + strip_cols < codes.cols ? first + j + strip_cols : j);
        const Index share = top / left.width * left.steps * kFetchedBytes / Index(sizeof *next);
        kernels.multiply_tile(left.steps, left.at(top), right.at(first + j), count - j, strip + j,
                              kStripCols, next + share % right.stride);
      }
      const Sum<Code>* sums = strip;
      const Index end = std::min(top + left.width, left.lines) / digits;
      for (Index i = top / digits; i < end; ++i, sums += digits * kStripCols) {
        kernels.activate(sums, digits == 2 ? sums + kStripCols : nullptr, row_units[i], neurons,
                         count, codes.row(i) + first);
      }
    }
  }
}

template <class Code>
template <class Input>
bool DenseLayer<Code>::encode(Context& context, Matrix<const Input> x, Matrix<Code> codes) const {
  const Index d = inputs(), digits = p_.input_digits, steps = weights_.panels.steps;
  const int workers =
      context.workers_for(double(x.rows * digits) * double(outputs()) * double(steps + 8) / 16);
  const Index fitting = std::min({kTaskBytes / (steps * Index(sizeof(Word<Code>))), kTaskLines,
                                  ceil_div(x.rows * digits, workers)});
  const Index task_lines = round_up(std::max<Index>(fitting, 1), kMaxTileRows);
  const Index task_rows = task_lines / digits;

  const Index panel_words = Panels<Code>(products_, Side::kLeft, task_lines, d).size();
  const Index padded = round_up(d, 64);
  auto* words = context.left.reserve<Word<Code>>(workers * panel_words);
  auto* unpacked = context.digits.reserve<Code>(workers * task_lines * padded);
  auto* scratch = context.partial.reserve<Real<Code>>(workers * padded);

  std::atomic<bool> finite{true};
  context.parallel_for(ceil_div(x.rows, task_rows), workers, [&](Index task, int worker) {
    const auto rows = x.some_rows(task * task_rows, task_rows);
    const auto lines =
        row_major(unpacked + worker * task_lines * padded, rows.rows * digits, padded)
            .some_cols(0, d);
    Real<Code> row_units[kTaskLines];
    if (!standardise(rows, scratch + worker * padded, lines, row_units)) {
      finite = false;
      return;
    }
    Panels<Code> left(products_, Side::kLeft, lines.rows, d);
    left.words = words + worker * panel_words;
    left.pack(lines.view());
    activate(left, row_units, codes.some_rows(task * task_rows, task_rows));
  });
  return finite;
}

#define FASTELM_INSTANTIATE(Code)                                                                  \
  template bool DenseLayer<Code>::encode(Context&, Matrix<const std::uint8_t>, Matrix<Code>)       \
      const;                                                                                       \
  template bool DenseLayer<Code>::encode(Context&, Matrix<const std::int8_t>, Matrix<Code>) const; \
  template bool DenseLayer<Code>::encode(Context&, Matrix<const float>, Matrix<Code>) const;       \
  template bool DenseLayer<Code>::encode(Context&, Matrix<const double>, Matrix<Code>) const;
FASTELM_INSTANTIATE(std::int8_t)
FASTELM_INSTANTIATE(float)
FASTELM_INSTANTIATE(double)

}  // namespace fastelm
