// What the two AVX-512 tables share. A tile takes 8 x 3 registers of sums, 3 for the right panel
// and 1 for the left: 28 of the 32.
#pragma once

#include <immintrin.h>

#include "kernels/table.h"

namespace fastelm {
namespace {

template <int Depth, int LeftBias>
struct Integers : Shape<std::int8_t, 16, 8, 3, Depth, LeftBias> {
  using Vector = __m512i;
  static Vector load(const void* p) { return _mm512_loadu_si512(p); }
  static Vector broadcast(const std::uint32_t* p) { return _mm512_set1_epi32(int(*p)); }
  static void store(void* p, Vector v) { _mm512_storeu_si512(p, v); }
};

struct Float : Shape<float, 16, 8, 3> {
  using Vector = __m512;
  static Vector load(const float* p) { return _mm512_loadu_ps(p); }
  static Vector broadcast(const float* p) { return _mm512_set1_ps(*p); }
  static void store(float* p, Vector v) { _mm512_storeu_ps(p, v); }
  static Vector multiply_add(Vector s, Vector l, Vector r) { return _mm512_fmadd_ps(l, r, s); }
};

struct Double : Shape<double, 8, 8, 3> {
  using Vector = __m512d;
  static Vector load(const double* p) { return _mm512_loadu_pd(p); }
  static Vector broadcast(const double* p) { return _mm512_set1_pd(*p); }
  static void store(double* p, Vector v) { _mm512_storeu_pd(p, v); }
  static Vector multiply_add(Vector s, Vector l, Vector r) { return _mm512_fmadd_pd(l, r, s); }
};

}  // namespace
}  // namespace fastelm
