// exp, log and sin from additions, multiplications and selects. Unlike libm's they vectorise, and
// with contraction switched off they give the same bits on every CPU and GPU.
#pragma once

#include <math.h>
#include <string.h>

#include <cstdint>

#include "math/inline.h"

namespace fastelm::math {

inline constexpr double kPi = 3.14159265358979323846;
inline constexpr double kLn2 = 0.69314718055994530942;

template <class Real>
inline constexpr bool kSingle = sizeof(Real) == sizeof(float);

template <class T>
FASTELM_INLINE T min(T a, T b) {
  return a < b ? a : b;
}

template <class T>
FASTELM_INLINE T max(T a, T b) {
  return a > b ? a : b;
}

// NaN becomes `low`, so the result is always safe to convert to an integer.
template <class T>
FASTELM_INLINE T clamp(T x, T low, T high) {
  return min(max(x, low), high);
}

FASTELM_INLINE float sqrt(float x) { return ::sqrtf(x); }
FASTELM_INLINE double sqrt(double x) { return ::sqrt(x); }

template <class To, class From>
FASTELM_INLINE To bit_cast(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// To the nearest whole number, ties to even, for |x| below 2^22 (float) or 2^51 (double).
template <class Real>
FASTELM_INLINE Real round(Real x) {
  constexpr Real shift = kSingle<Real> ? Real(0x1.8p23) : Real(0x1.8p52);
  return (x + shift) - shift;
}

template <int N>
inline constexpr double kFactorial = N * kFactorial<N - 1>;
template <>
inline constexpr double kFactorial<0> = 1;

// 1/First! + x/(First + Step)! + x^2/(First + 2 Step)! + ... up to the term in 1/Last!.
template <int First, int Step, int Last, class Real>
FASTELM_INLINE Real taylor(Real x) {
  constexpr Real coefficient = Real(1 / kFactorial<First>);
  if constexpr (First >= Last) {
    return coefficient;
  } else {
    return coefficient + x * taylor<First + Step, Step, Last>(x);
  }
}

// Saturates at exp(-80) and exp(80).
template <class Real>
FASTELM_INLINE Real exp(Real x) {
  constexpr Real ln2_head = Real(0.693359375);  // short, so that its multiples are exact
  constexpr Real ln2_tail = Real(-2.12194440054690582768e-4);
  x = clamp(x, Real(-80), Real(80));
  const Real twos = round(x * Real(1 / kLn2));
  const Real rest = (x - twos * ln2_head) - twos * ln2_tail;
  const float power = bit_cast<float>((std::int32_t(twos) + 127) << 23);
  return Real(power) * taylor<0, 1, (kSingle<Real> ? 7 : 13)>(rest);
}

template <class Real>
FASTELM_INLINE Real sin(Real x) {
  constexpr Real pi_head = Real(3.140625);
  constexpr Real pi_tail = Real(9.67653589793238462643e-4);
  constexpr Real limit = kSingle<Real> ? Real(0x1p20) : Real(0x1p44);
  x = clamp(x, -limit, limit);
  const Real turns = round(x * Real(1 / kPi));
  const Real rest = (x - turns * pi_head) - turns * pi_tail;
  const Real sine = rest * taylor<1, 2, (kSingle<Real> ? 13 : 21)>(-rest * rest);
  return round(turns * Real(0.5)) == turns * Real(0.5) ? sine : -sine;
}

// For positive, normal x.
FASTELM_INLINE float log(float x) {
  constexpr std::int32_t root_half = 0x3f3504f3;
  const std::int32_t bits = bit_cast<std::int32_t>(x);
  const std::int32_t twos = (bits - root_half) >> 23;
  const float mantissa = bit_cast<float>(bits - twos * (1 << 23));
  const float s = (mantissa - 1) / (mantissa + 1), t = s * s;
  const float artanh = s * (1 + t * (1.f / 3 + t * (1.f / 5 + t * (1.f / 7 + t * (1.f / 9)))));
  return float(twos) * float(kLn2) + 2 * artanh;
}

}  // namespace fastelm::math
