// 32 registers of 512 bits. A tile takes 8 x 3 of them, with 3 for the right panel and 1 for the
// left.
#pragma once

#include <immintrin.h>

#include "kernels/x86.h"

namespace fastelm {
namespace {

struct Integers {
  static constexpr int kWords = 16, kTileRows = 8, kVectorsBesideProduct = 3;
  using Vector = __m512i;
  static Vector load(const void* p) { return _mm512_loadu_si512(p); }
  static Vector broadcast(const void* p) { return _mm512_set1_epi32(word_at(p)); }
  static void store(void* p, Vector v) { _mm512_storeu_si512(p, v); }
  static Vector multiply_8(Vector a, Vector b) { return _mm512_maddubs_epi16(a, b); }
  static Vector multiply_16(Vector a, Vector b) { return _mm512_madd_epi16(a, b); }
  static Vector add_16(Vector sums, Vector v) {
    FASTELM_IN_PLACE(_mm512_add_epi16(sums, v), "vpaddw %1, %0, %0", "v", "v"(v));
  }
  static Vector add_32(Vector sums, Vector v) {
    FASTELM_IN_PLACE(_mm512_add_epi32(sums, v), "vpaddd %1, %0, %0", "v", "v"(v));
  }
#ifdef FASTELM_VNNI
  static Vector dot_8(Vector sums, Vector a, Vector b) {
    FASTELM_IN_PLACE(_mm512_dpbusd_epi32(sums, a, b), "vpdpbusd %2, %1, %0", "v", "v"(a), "v"(b));
  }
  static Vector dot_16(Vector sums, Vector a, Vector b) {
    FASTELM_IN_PLACE(_mm512_dpwssd_epi32(sums, a, b), "vpdpwssd %2, %1, %0", "v", "v"(a), "v"(b));
  }
#endif
  static Vector widen(const void* p) {
    return _mm512_cvtepi8_epi16(_mm256_loadu_si256(static_cast<const __m256i*>(p)));
  }
  static Vector zip(const void* upper, const void* lower) {
    const __m128i a = _mm_loadu_si128(static_cast<const __m128i*>(upper));
    const __m128i b = _mm_loadu_si128(static_cast<const __m128i*>(lower));
    return _mm512_cvtepi8_epi16(_mm256_set_m128i(_mm_unpackhi_epi8(a, b), _mm_unpacklo_epi8(a, b)));
  }
  static std::int32_t total(Vector v) {
    __m256i halves[2];
    store(halves, v);
    const __m256i half = _mm256_add_epi32(halves[0], halves[1]);
    return total_of_four(
        _mm_add_epi32(_mm256_castsi256_si128(half), _mm256_extracti128_si256(half, 1)));
  }
};

struct Float : Shape<float, 16, 8, 3> {
  using Vector = __m512;
  static Vector load(const float* p) { return _mm512_loadu_ps(p); }
  static Vector broadcast(const float* p) { return _mm512_set1_ps(*p); }
  static void store(float* p, Vector v) { _mm512_storeu_ps(p, v); }
  static Vector multiply_add(Vector s, Vector l, Vector r) { return _mm512_fmadd_ps(l, r, s); }
  static Vector unfused_multiply_add(Vector s, Vector l, Vector r) {
    return _mm512_add_ps(s, _mm512_mul_ps(l, r));
  }
};

struct Double : Shape<double, 8, 8, 3> {
  using Vector = __m512d;
  static Vector load(const double* p) { return _mm512_loadu_pd(p); }
  static Vector widen(const float* p) { return _mm512_maskz_cvtps_pd(0xff, _mm256_loadu_ps(p)); }
  static Vector broadcast(const double* p) { return _mm512_set1_pd(*p); }
  static void store(double* p, Vector v) { _mm512_storeu_pd(p, v); }
  static Vector multiply_add(Vector s, Vector l, Vector r) { return _mm512_fmadd_pd(l, r, s); }
};

}  // namespace
}  // namespace fastelm
