// Standard C++ for any CPU: a vector is a short array, and the compiler does what it can.
#include "kernels/table.h"

namespace fastelm {
namespace {

// A word holds one value, so an 8-bit code is simply widened to 32 bits.
template <class Code, int Lanes = 16 / sizeof(Sum<Code>)>
struct Plain : Shape<Code, Lanes, 4, 2> {
  struct Vector {
    Sum<Code> lane[Lanes];
  };
  static Vector load(const Word<Code>* p) {
    Vector v;
    for (int i = 0; i < Lanes; ++i) v.lane[i] = Sum<Code>(p[i]);
    return v;
  }
  static Vector broadcast(const Word<Code>* p) {
    Vector v;
    for (int i = 0; i < Lanes; ++i) v.lane[i] = Sum<Code>(*p);
    return v;
  }
  static void store(Sum<Code>* p, Vector v) {
    for (int i = 0; i < Lanes; ++i) p[i] = v.lane[i];
  }
  static Vector multiply_add(Vector sums, Vector left, Vector right) {
    for (int i = 0; i < Lanes; ++i) sums.lane[i] += left.lane[i] * right.lane[i];
    return sums;
  }
};

}  // namespace

Kernels portable_kernels() {
  return make_table<Plain<std::int8_t>, Plain<float>, Plain<double>>("portable");
}

}  // namespace fastelm
