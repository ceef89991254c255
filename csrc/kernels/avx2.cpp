#include <immintrin.h>

#include "kernels/table.h"

namespace fastelm {
namespace {

// vpmaddubsw saturates at 16 bits, so values are widened as they are packed and go through
// vpmaddwd. Its products need a spare register, which leaves room for a tile two vectors wide.
struct Int8 : Shape<std::int8_t, 8, 4, 2, 2> {
  using Vector = __m256i;
  static Vector load(const void* p) { return _mm256_loadu_si256(static_cast<const Vector*>(p)); }
  static Vector broadcast(const std::uint32_t* p) { return _mm256_set1_epi32(int(*p)); }
  static void store(void* p, Vector v) { _mm256_storeu_si256(static_cast<Vector*>(p), v); }
  static Vector multiply_add(Vector sums, Vector left, Vector right) {
    // With the intrinsic, GCC copies every sum to another register and back at each step.
    __asm__("vpaddd %1, %0, %0" : "+x"(sums) : "x"(_mm256_madd_epi16(left, right)));
    return sums;
  }
};

struct Float : Shape<float, 8, 4, 3> {
  using Vector = __m256;
  static Vector load(const float* p) { return _mm256_loadu_ps(p); }
  static Vector broadcast(const float* p) { return _mm256_set1_ps(*p); }
  static void store(float* p, Vector v) { _mm256_storeu_ps(p, v); }
  static Vector multiply_add(Vector s, Vector l, Vector r) { return _mm256_fmadd_ps(l, r, s); }
};

struct Double : Shape<double, 4, 4, 3> {
  using Vector = __m256d;
  static Vector load(const double* p) { return _mm256_loadu_pd(p); }
  static Vector broadcast(const double* p) { return _mm256_set1_pd(*p); }
  static void store(double* p, Vector v) { _mm256_storeu_pd(p, v); }
  static Vector multiply_add(Vector s, Vector l, Vector r) { return _mm256_fmadd_pd(l, r, s); }
};

}  // namespace

Kernels avx2_kernels() { return make_table<Int8, Float, Double>("avx2"); }

}  // namespace fastelm
