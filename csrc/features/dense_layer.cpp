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

// One worker's memory. A line is one digit of one row's inputs.
template <class Code>
struct DenseLayer<Code>::Scratch {
  Scratch(const DenseLayer& layer, Index most_lines, Buffer& memory)
      : groups(layer.p_.structure.groups),
        depth(layer.p_.structure.group_size(layer.inputs())),
        group_lines(most_lines),
        left(layer.products_, Side::kLeft, groups * group_lines, depth) {
    const Index panel_bytes = kMaxTileCols * left.steps * Index(sizeof(Word<Code>));
    const Index fitting = kStripBytes / panel_bytes * kMaxTileCols;
    strip_rows = groups > 1 ? kMaxTileCols : std::clamp(fitting, kMaxTileCols, kStripCols);
    sums_stride = groups * strip_rows + 16;  // not a power of two, for the cache's sake
    memory.carve([&](Buffer::Carver& take) {
      take(values, layer.inputs());
      take(digits, 2 * groups * depth);
      take(dealt, groups * kMaxTileRows * depth);
      take(left.words, left.size());
      take(sums, kMaxTileRows * sums_stride);
      take(mixed, 2 * sums_stride);
    });
    std::fill_n(digits, 2 * groups * depth, 0);
  }

  Index groups, depth, group_lines;
  Panels<Code> left;
  Index strip_rows, sums_stride;  // a strip is some rows of weights, and a line has their sums
  Real<Code>* values;             // of one row
  Code *digits, *dealt;           // of one row, and of one tile's lines in each group
  Sum<Code>*sums, *mixed;
  Real<Code> row_units[kTaskLines];
};

// A vector that straddles two cache lines takes two loads, and activation is bound by its loads.
template <class Code>
void DenseLayer<Code>::align_neurons() {
  Real<Code>*unit, *bias, *offset, *gain;
  neuron_memory_.carve([&](Buffer::Carver& take) {
    for (Real<Code>** each : {&unit, &bias, &offset, &gain}) take(*each, outputs());
  });
  for (Index j = 0; j < outputs(); ++j) {
    unit[j] = weights_.unit[p_.structure.row_of(j)];
    bias[j] = p_.bias[j];
    offset[j] = p_.offset[j];
    gain[j] = p_.gain[j];
  }
  neurons_ = {p_.activation, unit, bias, offset, gain};
  if constexpr (kRounded<Code>) {
    // If 0 has the lowest code, then so has all that is below it, and rounding does a ReLU's work.
    Index j = 0;
    while (j < outputs() && gain[j] > 0 && math::encode<Code>(0, offset[j], gain[j]) == -128) ++j;
    if (j == outputs() && p_.activation == Activation::kRelu)
      neurons_.activation = Activation::kIdentity;
  }
}

// Packs `input_digits` lines for each row of x.
template <class Code>
template <class Input>
bool DenseLayer<Code>::standardise(Matrix<const Input> x, Scratch& s) const {
  const InputKernels<Input>& input = kernels_;
  const double *centre = p_.centre.data(), *gain = p_.input_gain.data();
  const Index digits = p_.input_digits, line_size = s.groups * s.depth;
  for (Index i = 0; i < x.rows; ++i) {
    for (Index at = 0; at < x.cols * Index(sizeof(Input)); at += 64) {
      prefetch(x.row(i), 2 * x.row_stride * Index(sizeof(Input)) + at);
    }
    Real<Code> largest;
    s.row_units[i] = 1;
    if constexpr (kRounded<Code>) {
      largest = input.to_float(x.row(i), centre, gain, x.cols, s.values);
      s.row_units[i] = math::row_unit(largest);
      kernels_.round_row(s.values, s.row_units[i], x.cols, s.digits,
                         digits == 2 ? s.digits + line_size : nullptr);
    } else if constexpr (math::kSingle<Code>) {
      largest = input.to_float(x.row(i), centre, gain, x.cols, s.digits);
    } else {
      largest = input.to_double(x.row(i), centre, gain, x.cols, s.digits);
    }
    if (!std::isfinite(largest)) return false;
    if (p_.normalises) {
      s.row_units[i] = math::normalising_unit<Real<Code>>(sum_of_squares(s.digits, x.cols));
    }

    const Index line = i * digits % kMaxTileRows, group_stride = kMaxTileRows * s.depth;
    for (Index digit = 0; digit < digits; ++digit) {
      p_.structure.deal(s.digits + digit * line_size,
                        {s.dealt + (line + digit) * s.depth, s.groups, s.depth, group_stride, 1});
    }
    if (line + digits < kMaxTileRows && i + 1 < x.rows) continue;
    for (Index g = 0; g < s.groups; ++g) {
      s.left.pack(row_major(s.dealt + g * group_stride, line + digits, s.depth).view(),
                  g * s.group_lines + i * digits - line);
    }
  }
  return true;
}

// Writes the sums of a tile's lines, from `top`, with `count` rows of weights, from `first`.
template <class Code>
void DenseLayer<Code>::multiply(const Scratch& s, Index top, Index first, Index count) const {
  const Panels<Code>& right = weights_.panels;
  const bool is_last = first + 2 * s.strip_rows > weights_.group_lines;
  const Index to_next = is_last ? 0 : s.strip_rows / right.width * right.stride;
  // The weights outgrow the caches, so each tile fetches a share of the next strip's.
  const Index share = top / s.left.width * right.steps * kFetchedBytes / Index(sizeof(Word<Code>));
  const Index ahead = to_next + share % right.stride;
  const Index left_step = s.left.at(s.group_lines) - s.left.words;
  const Index right_step = right.at(weights_.group_lines) - right.words;
  const Word<Code>*lines = s.left.at(top), *strip = right.at(first);
  for (Index g = 0; g < s.groups; ++g, lines += left_step, strip += right_step) {
    const Word<Code>* weights = strip;
    for (Index j = 0; j < count; j += right.width, weights += right.stride) {
      products_.multiply_tile(right.steps, lines, weights, count - j, s.sums + g * kMaxTileCols + j,
                              s.sums_stride, weights + ahead);
    }
  }
}

// Writes the codes of a tile's rows, from the sums of `count` rows of weights, from `first`.
template <class Code>
void DenseLayer<Code>::activate(const Scratch& s, const Real<Code>* row_units, Index first,
                                Index count, Matrix<Code> codes) const {
  const Index digits = p_.input_digits, stride = s.sums_stride;
  // A family at a time, so that its neurons' parameters stay in the L1 cache.
  const Index run = s.groups > 1 ? kFamilyRows : count;
  for (Index j = 0; j < count; j += run) {
    const Index start = (first + j) * s.groups;
    const Matrix<Code> own = codes.some_cols(start, run * s.groups);
    const Neurons<Code> neurons{neurons_.activation, neurons_.unit + start, neurons_.bias + start,
                                neurons_.offset + start, neurons_.gain + start};
    for (Index i = 0; i < own.rows; ++i) {
      const Sum<Code>* sums = s.sums + i * digits * stride + j;
      if (s.groups > 1) {
        for (Index at = 0; at < digits * stride; at += stride) {
          products_.mix_groups(s.groups, sums + at, s.mixed + at);
        }
        sums = s.mixed;
      }
      products_.activate(sums, digits == 2 ? sums + stride : nullptr, row_units[i], neurons,
                         own.cols, own.row(i));
    }
  }
}

template <class Code>
void DenseLayer<Code>::project(const Scratch& s, Matrix<Code> codes) const {
  const Index tile_rows = s.left.width / p_.input_digits;
  const Index weight_rows = p_.structure.rows_for(codes.cols);
  for (Index first = 0; first < weight_rows; first += s.strip_rows) {
    const Index count = std::min(s.strip_rows, weight_rows - first);
    for (Index top = 0; top < codes.rows; top += tile_rows) {
      multiply(s, top * p_.input_digits, first, count);
      activate(s, s.row_units + top, first, count, codes.some_rows(top, tile_rows));
    }
  }
}

template <class Code>
template <class Input>
bool DenseLayer<Code>::encode(Context& context, Matrix<const Input> x, Matrix<Code> codes) const {
  const Index digits = p_.input_digits, steps = weights_.panels.steps;
  const Index line_bytes = p_.structure.groups * steps * Index(sizeof(Word<Code>));
  const int workers =
      context.workers_for(double(x.rows * digits) * double(outputs()) * double(steps + 8) / 16);
  const Index fitting =
      std::min({kTaskBytes / line_bytes, kTaskLines, ceil_div(x.rows * digits, workers)});
  const Index task_lines = round_up(std::max<Index>(fitting, 1), kMaxTileRows);
  const Index task_rows = task_lines / digits;

  std::atomic<bool> finite{true};
  context.parallel_for(ceil_div(x.rows, task_rows), workers, [&](Index task, int worker) {
    Scratch scratch(*this, task_lines, context.scratch_of(worker));
    if (standardise(x.some_rows(task * task_rows, task_rows), scratch)) {
      project(scratch, codes.some_rows(task * task_rows, task_rows));
    } else {
      finite = false;
    }
  });
  return finite;
}

#define FASTELM_INSTANTIATE(Code)                                                                  \
  template class DenseLayer<Code>;                                                                 \
  template bool DenseLayer<Code>::encode(Context&, Matrix<const std::uint8_t>, Matrix<Code>)       \
      const;                                                                                       \
  template bool DenseLayer<Code>::encode(Context&, Matrix<const std::int8_t>, Matrix<Code>) const; \
  template bool DenseLayer<Code>::encode(Context&, Matrix<const float>, Matrix<Code>) const;       \
  template bool DenseLayer<Code>::encode(Context&, Matrix<const double>, Matrix<Code>) const;
FASTELM_INSTANTIATE(std::int8_t)
FASTELM_INSTANTIATE(float)
FASTELM_INSTANTIATE(double)

}  // namespace fastelm
