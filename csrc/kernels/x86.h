// The vector types of all four x86 tables, over registers of 256 bits (ymm.h) or 512 (zmm.h).
#pragma once

#include <immintrin.h>

#include "kernels/table.h"

// Returns `intrinsic`, as the one instruction that adds to `sums` in its own register. Given the
// intrinsic, GCC copies every sum of a tile to another register and back at each step.
// `registers` is "v" for any, or "x" for the first 16, which are all that a VEX prefix can encode.
#if defined(__GNUC__) && !defined(FASTELM_EMULATED)
#define FASTELM_IN_PLACE(intrinsic, instruction, registers, ...) \
  __asm__(instruction : "+" registers(sums) : __VA_ARGS__);      \
  return sums
#else
#define FASTELM_IN_PLACE(intrinsic, ...) return intrinsic
#endif

namespace fastelm {
namespace {

inline std::int32_t word_at(const void* p) {
  std::int32_t word;
  memcpy(&word, p, sizeof word);
  return word;
}

inline std::int32_t total_of_four(__m128i v) {
  v = _mm_add_epi32(v, _mm_shuffle_epi32(v, 0x4e));
  return _mm_cvtsi128_si32(_mm_add_epi32(v, _mm_shuffle_epi32(v, 0xb1)));
}

// Any two bytes, without VNNI. vpmaddubsw would saturate, so they are widened as they are packed,
// and go through vpmaddwd.
template <class R>
struct Widened : R, Shape<std::int8_t, R::kWords, R::kTileRows, R::kVectorsBesideProduct, 2> {
  using Vector = typename R::Vector;
  static Vector multiply_add(Vector sums, Vector left, Vector right) {
    return R::add_32(sums, R::multiply_16(left, right));
  }
};

// Small operands, at nearly twice that rate. vpmaddubsw multiplies unsigned bytes by signed ones
// and adds each two products, and kRun of those are summed in 16 bits. The left bytes are below
// 2 * Bias and the right ones within MostRight of 0, so nothing saturates or wraps.
template <class R, int Bias, int MostRight>
struct Small : R,
               Shape<std::int8_t, R::kWords, R::kTileRows, R::kVectorsBesideProduct, 4, Bias, 8> {
  static_assert(Small::kRun * 2 * (2 * Bias - 1) * MostRight <= INT16_MAX);
  using Vector = typename R::Vector;
  static Vector multiply_add(Vector run, Vector left, Vector right) {
    return R::add_16(run, R::multiply_8(left, right));
  }
  static Vector widen_add(Vector sums, Vector run) {
    const std::uint32_t ones = 0x00010001;
    return R::add_32(sums, R::multiply_16(run, R::broadcast(&ones)));
  }
};

// vpdpbusd multiplies unsigned bytes by signed ones, hence the bias.
template <class R>
struct Dots : R, Shape<std::int8_t, R::kWords, R::kTileRows, 3, 4, 128> {
  using Vector = typename R::Vector;
  static Vector multiply_add(Vector s, Vector l, Vector r) { return R::dot_8(s, l, r); }
};

template <class R, bool Vnni>
struct Pairs : R {
  static constexpr int kLanes = R::kWords, kFactors = R::kTileRows / 4 * 5;
  using Vector = typename R::Vector;
  static Vector multiply_add(Vector sums, Vector a, Vector b) {
    if constexpr (Vnni) {
      return R::dot_16(sums, a, b);
    } else {
      return R::add_32(sums, R::multiply_16(a, b));
    }
  }
};

template <class R, class Float, class Double>
Kernels table_without_vnni(const char* name) {
  return make_table<Widened<R>, Float, Double, Small<R, 128, kSmallWeight>,
                    Small<R, kSmallCode, kSmallCode>>(name, sweep_kernels<Pairs<R, false>>());
}

template <class R, class Float, class Double>
Kernels table_with_vnni(const char* name) {
  return make_table<Dots<R>, Float, Double>(name, sweep_kernels<Pairs<R, true>>());
}

}  // namespace
}  // namespace fastelm
