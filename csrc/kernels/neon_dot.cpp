// Armv8.2 with the dot-product extension.
#include <arm_neon.h>

#include "kernels/table.h"

namespace fastelm {
namespace {

struct Int8 : Shape<std::int8_t, 4, 8, 3, 4> {
  using Vector = int32x4_t;
  static Vector load(const std::uint32_t* p) { return vreinterpretq_s32_u32(vld1q_u32(p)); }
  static Vector broadcast(const std::uint32_t* p) { return vreinterpretq_s32_u32(vdupq_n_u32(*p)); }
  static void store(std::int32_t* p, Vector v) { vst1q_s32(p, v); }
  static Vector multiply_add(Vector sums, Vector left, Vector right) {
    return vdotq_s32(sums, vreinterpretq_s8_s32(left), vreinterpretq_s8_s32(right));
  }
};

struct Float : Shape<float, 4, 8, 3> {
  using Vector = float32x4_t;
  static Vector load(const float* p) { return vld1q_f32(p); }
  static Vector broadcast(const float* p) { return vdupq_n_f32(*p); }
  static void store(float* p, Vector v) { vst1q_f32(p, v); }
  static Vector multiply_add(Vector s, Vector l, Vector r) { return vfmaq_f32(s, l, r); }
};

struct Double : Shape<double, 2, 8, 3> {
  using Vector = float64x2_t;
  static Vector load(const double* p) { return vld1q_f64(p); }
  static Vector broadcast(const double* p) { return vdupq_n_f64(*p); }
  static void store(double* p, Vector v) { vst1q_f64(p, v); }
  static Vector multiply_add(Vector s, Vector l, Vector r) { return vfmaq_f64(s, l, r); }
};

}  // namespace

Kernels neon_dot_kernels() { return make_table<Int8, Float, Double>("neon-dot"); }

}  // namespace fastelm
