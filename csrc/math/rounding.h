// How real numbers become 8-bit ones. Every device rounds through these, so that a model computes
// the same codes wherever it runs.
#pragma once

#include "math/elementary.h"

namespace fastelm {

// The three precisions, named by the type of a feature's code. Sum is what products of codes add
// up in, Word is a lane of a packed operand, and Real is for the arithmetic around a product.
template <class Code>
struct Precision {
  using Sum = Code;
  using Word = Code;
  using Real = Code;
};

template <>
struct Precision<std::int8_t> {
  using Sum = std::int32_t;
  using Word = std::uint32_t;
  using Real = float;
};

template <class Code>
using Sum = typename Precision<Code>::Sum;
template <class Code>
using Word = typename Precision<Code>::Word;
template <class Code>
using Real = typename Precision<Code>::Real;

template <class Code>
inline constexpr bool kRounded = sizeof(Code) == 1;

// The most products of 8-bit codes whose sum cannot overflow 32 bits.
inline constexpr std::int64_t kMaxRoundedDepth = 131071;

// Operands small enough for CPUs without a dot-product instruction to sum in 16 bits: weights of at
// most this many units, or codes from -kSmallCode to kSmallCode - 1. kernels/x86.h has the proof.
inline constexpr int kSmallWeight = 8, kSmallCode = 32;

namespace math {

// The code of a feature, so that feature = offset + code / gain. 8-bit codes saturate.
template <class Code>
FASTELM_INLINE Code encode(Real<Code> feature, Real<Code> offset, Real<Code> gain) {
  const Real<Code> code = (feature - offset) * gain;
  if constexpr (kRounded<Code>) {
    // Adding 1.5 * 2^23 leaves the rounded value in the low bits, and the bits order as the values
    // do. Compilers clamp integers in two instructions, and floats in many more.
    constexpr std::int32_t zero = 0x4B400000;
    return Code(clamp(bit_cast<std::int32_t>(code + 0x1.8p23f), zero - 128, zero + 127));
  } else {
    return code;
  }
}

// A row of inputs or weights is rounded in units of its own largest value, so nothing is clipped.
FASTELM_INLINE float row_unit(float largest, int levels = 127) {
  return max(largest, 1e-30f) / float(levels);
}

// The unit in which a row with this sum of squares has a length of 1. A row of zeros stays so.
template <class Real>
FASTELM_INLINE Real normalising_unit(double squares) {
  return Real(1 / sqrt(max(squares, 1e-60)));
}

// Narrow inputs get a second digit, which counts what the first left over in these parts of a unit.
inline constexpr float kSecondDigit = 254;

FASTELM_INLINE std::int8_t first_digit(float units) { return encode<std::int8_t>(units, 0, 1); }

FASTELM_INLINE std::int8_t second_digit(float units) {
  return encode<std::int8_t>(units, round(units), kSecondDigit);
}

FASTELM_INLINE float join_digits(std::int32_t first, std::int32_t second) {
  return float(first) + float(second) * (1 / kSecondDigit);
}

// In double precision whatever the input's type, so that equal values give equal results.
template <class Real, class Input>
FASTELM_INLINE Real standardise(Input x, double centre, double gain) {
  return Real((double(x) - centre) * gain);
}

}  // namespace math
}  // namespace fastelm
