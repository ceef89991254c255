#include "kernels/avx512.h"

namespace fastelm {
namespace {

// vpdpbusd multiplies unsigned bytes by signed ones, hence the bias.
struct Int8 : Integers<4, 128> {
  static Vector multiply_add(Vector sums, Vector left, Vector right) {
    // With the intrinsic, GCC copies every sum to another register and back at each step.
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(left), "v"(right));
    return sums;
  }
};

}  // namespace

Kernels avx512_vnni_kernels() { return make_table<Int8, Float, Double>("avx512-vnni"); }

}  // namespace fastelm
