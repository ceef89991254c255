// Plain loops that the compiler vectorises. Each instruction set's file includes this and gets a
// private copy.
#pragma once

#include <type_traits>

#include "kernels/kernels.h"

namespace fastelm {
namespace {

template <class Code, class Total>
void accumulate(const Sum<Code>* sums, Index sums_stride, double weight, Matrix<Total> total) {
  for (Index i = 0; i < total.rows; ++i, sums += sums_stride) {
    Total* __restrict row = total.row(i);
    for (Index j = 0; j < total.cols; ++j) row[j] += Total(weight) * Total(sums[j]);
  }
}

// Counts up to the requested activation, so that each one gets a loop of its own.
template <class Code, int Candidate = 0>
void activate(const Sum<Code>* sums, const Sum<Code>* second_sums, Real<Code> row_unit,
              Neurons<Code> neurons, Index count, Code* __restrict codes) {
  constexpr auto activation = Activation(Candidate);
  if constexpr (Candidate + 1 < kActivationCount) {
    if (neurons.activation != activation) {
      return activate<Code, Candidate + 1>(sums, second_sums, row_unit, neurons, count, codes);
    }
  }
  const auto loop = [&](auto sum) {
    for (Index j = 0; j < count; ++j) {
      const Real<Code> z = sum(j) * row_unit * neurons.unit[j] + neurons.bias[j];
      codes[j] =
          math::encode<Code>(math::activate(activation, z), neurons.offset[j], neurons.gain[j]);
    }
  };
  if constexpr (kRounded<Code>) {
    if (second_sums)
      return loop([&](Index j) { return math::join_digits(sums[j], second_sums[j]); });
  }
  loop([&](Index j) { return Real<Code>(sums[j]); });
}

template <class Input, class Real>
Real standardise(const Input* x, const double* centre, const double* gain, Index count,
                 Real* __restrict out) {
  // Magnitudes order as their bits do, with infinity and NaN on top; and integers vectorise.
  using Bits = std::conditional_t<math::kSingle<Real>, std::uint32_t, std::uint64_t>;
  Bits largest = 0;
  for (Index j = 0; j < count; ++j) {
    out[j] = math::standardise<Real>(x[j], centre[j], gain[j]);
    largest = math::max(largest, Bits(math::bit_cast<Bits>(out[j]) & (~Bits(0) >> 1)));
  }
  return math::bit_cast<Real>(largest);
}

template <class Input>
bool to_codes(const Input* x, Matrix<const double> terms, std::int8_t* __restrict codes) {
  const double *centre = terms.row(0), *scale = terms.row(1), *offset = terms.row(2),
               *gain = terms.row(3);
  std::uint64_t poison = 0;  // zero times a value that is not finite is NaN
  for (Index j = 0; j < terms.cols; ++j) {
    const double scaled = (double(x[j]) - centre[j]) / scale[j];
    poison |= math::bit_cast<std::uint64_t>(0 * scaled) << 1;
    codes[j] = std::int8_t(
        std::int32_t(math::round(math::clamp((scaled - offset[j]) * gain[j], -128.0, 127.0))));
  }
  return poison == 0;
}

void round_row(const float* values, float unit, Index count, std::int8_t* __restrict first,
               std::int8_t* __restrict second) {
  const float gain = 1 / unit;
  for (Index j = 0; j < count; ++j) first[j] = math::first_digit(values[j] * gain);
  if (!second) return;
  for (Index j = 0; j < count; ++j) second[j] = math::second_digit(values[j] * gain);
}

void draw_row(Distribution distribution, std::uint64_t key, Index count, float* out) {
  if (distribution == Distribution::kUniform) {
    for (Index j = 0; j < count; ++j) out[j] = math::draw(Distribution::kUniform, key, j);
  } else {
    for (Index j = 0; j < count; ++j) out[j] = math::draw(Distribution::kGaussian, key, j);
  }
}

}  // namespace
}  // namespace fastelm
