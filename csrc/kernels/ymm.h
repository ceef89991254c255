// Sixteen registers of 256 bits. A tile takes 4 x 3 of them, with 3 for the right panel and 1 for
// the left; or 4 x 2, if a product needs a register before it is added.
#pragma once

#include <immintrin.h>

#include "kernels/x86.h"

namespace fastelm {
namespace {

struct Integers {
  static constexpr int kWords = 8, kTileRows = 4, kVectorsBesideProduct = 2;
  using Vector = __m256i;
  static Vector load(const void* p) { return _mm256_loadu_si256(static_cast<const Vector*>(p)); }
  static Vector broadcast(const void* p) { return _mm256_set1_epi32(word_at(p)); }
  static void store(void* p, Vector v) { _mm256_storeu_si256(static_cast<Vector*>(p), v); }
  static Vector multiply_8(Vector a, Vector b) { return _mm256_maddubs_epi16(a, b); }
  static Vector multiply_16(Vector a, Vector b) { return _mm256_madd_epi16(a, b); }
  static Vector add_16(Vector sums, Vector v) {
    FASTELM_IN_PLACE(_mm256_add_epi16(sums, v), "vpaddw %1, %0, %0", "x", "x"(v));
  }
  static Vector add_32(Vector sums, Vector v) {
    FASTELM_IN_PLACE(_mm256_add_epi32(sums, v), "vpaddd %1, %0, %0", "x", "x"(v));
  }
#ifdef FASTELM_VNNI
  static Vector dot_8(Vector sums, Vector a, Vector b) {
    FASTELM_IN_PLACE(_mm256_dpbusd_avx_epi32(sums, a, b), "%{vex%} vpdpbusd %2, %1, %0", "x",
                     "x"(a), "x"(b));
  }
  static Vector dot_16(Vector sums, Vector a, Vector b) {
    FASTELM_IN_PLACE(_mm256_dpwssd_avx_epi32(sums, a, b), "%{vex%} vpdpwssd %2, %1, %0", "x",
                     "x"(a), "x"(b));
  }
#endif
  static Vector widen(const void* p) {
    return _mm256_cvtepi8_epi16(_mm_loadu_si128(static_cast<const __m128i*>(p)));
  }
  static Vector zip(const void* upper, const void* lower) {
    return _mm256_cvtepi8_epi16(
        _mm_unpacklo_epi8(_mm_loadl_epi64(static_cast<const __m128i*>(upper)),
                          _mm_loadl_epi64(static_cast<const __m128i*>(lower))));
  }
  static std::int32_t total(Vector v) {
    return total_of_four(_mm_add_epi32(_mm256_castsi256_si128(v), _mm256_extracti128_si256(v, 1)));
  }
};

struct Float : Shape<float, 8, 4, 3> {
  using Vector = __m256;
  static Vector load(const float* p) { return _mm256_loadu_ps(p); }
  static Vector broadcast(const float* p) { return _mm256_set1_ps(*p); }
  static void store(float* p, Vector v) { _mm256_storeu_ps(p, v); }
  static Vector multiply_add(Vector s, Vector l, Vector r) { return _mm256_fmadd_ps(l, r, s); }
  static Vector unfused_multiply_add(Vector s, Vector l, Vector r) {
    return _mm256_add_ps(s, _mm256_mul_ps(l, r));
  }
};

struct Double : Shape<double, 4, 4, 3> {
  using Vector = __m256d;
  static Vector load(const double* p) { return _mm256_loadu_pd(p); }
  static Vector widen(const float* p) { return _mm256_cvtps_pd(_mm_loadu_ps(p)); }
  static Vector broadcast(const double* p) { return _mm256_set1_pd(*p); }
  static void store(double* p, Vector v) { _mm256_storeu_pd(p, v); }
  static Vector multiply_add(Vector s, Vector l, Vector r) { return _mm256_fmadd_pd(l, r, s); }
};

}  // namespace
}  // namespace fastelm
