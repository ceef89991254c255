// The vector types of both Arm tables, which need the dot-product extension.
#pragma once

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
  static Vector unfused_multiply_add(Vector s, Vector l, Vector r) {
    return vaddq_f32(s, vmulq_f32(l, r));
  }
};

struct Double : Shape<double, 2, 8, 3> {
  using Vector = float64x2_t;
  static Vector load(const double* p) { return vld1q_f64(p); }
  static Vector widen(const float* p) { return vcvt_f64_f32(vld1_f32(p)); }
  static Vector broadcast(const double* p) { return vdupq_n_f64(*p); }
  static void store(double* p, Vector v) { vst1q_f64(p, v); }
  static Vector multiply_add(Vector s, Vector l, Vector r) { return vfmaq_f64(s, l, r); }
};

struct Pairs {
  static constexpr int kLanes = 4, kFactors = 10;
  using Vector = int32x4_t;
  static Vector load(const std::int16_t* p) { return vreinterpretq_s32_s16(vld1q_s16(p)); }
  static Vector broadcast(const std::int16_t* p) {
    std::int32_t pair;
    memcpy(&pair, p, sizeof pair);
    return vdupq_n_s32(pair);
  }
  static void store(std::int32_t* p, Vector v) { vst1q_s32(p, v); }
  static Vector widen(const std::int8_t* p) { return vreinterpretq_s32_s16(vmovl_s8(vld1_s8(p))); }
  static Vector zip(const std::int8_t* upper, const std::int8_t* lower) {
    const auto four = [](const std::int8_t* p) {
      std::int32_t word;
      memcpy(&word, p, sizeof word);
      return vreinterpret_s8_s32(vdup_n_s32(word));
    };
    return vreinterpretq_s32_s16(vmovl_s8(vzip1_s8(four(upper), four(lower))));
  }
  static Vector multiply_add(Vector sums, Vector a, Vector b) {
    const int16x8_t x = vreinterpretq_s16_s32(a), y = vreinterpretq_s16_s32(b);
    return vaddq_s32(sums,
                     vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
  }
  static std::int32_t total(Vector v) { return vaddvq_s32(v); }
};

}  // namespace
}  // namespace fastelm
