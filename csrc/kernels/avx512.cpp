#include "kernels/avx512.h"

namespace fastelm {
namespace {

// For CPUs without VNNI: the AVX2 kernel's method, twice as wide.
struct Int8 : Integers<2, 0> {
  static Vector multiply_add(Vector sums, Vector left, Vector right) {
    __asm__("vpaddd %1, %0, %0" : "+v"(sums) : "v"(_mm512_madd_epi16(left, right)));
    return sums;
  }
};

}  // namespace

Kernels avx512_kernels() { return make_table<Int8, Float, Double>("avx512"); }

}  // namespace fastelm
