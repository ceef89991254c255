// Standard C++ for any CPU: a vector is a short array, and the compiler does what it can.
#include "kernels/table.h"

namespace fastelm {
namespace {

template <class Real>
struct Lanes {
  static constexpr int kCount = 16 / sizeof(Real);
  struct Vector {
    Real lane[kCount];
  };
  static Vector load(const void* p) {
    Vector v;
    memcpy(&v, p, sizeof v);
    return v;
  }
  static Vector widen(const float* p) {
    Vector v;
    for (Real& lane : v.lane) lane = *p++;
    return v;
  }
  static Vector broadcast(const void* p) {
    Vector v;
    for (Real& lane : v.lane) memcpy(&lane, p, sizeof lane);
    return v;
  }
  static void store(void* p, Vector v) { memcpy(p, &v, sizeof v); }
  static Vector multiply_add(Vector sums, Vector left, Vector right) {
    for (int i = 0; i < kCount; ++i) sums.lane[i] += left.lane[i] * right.lane[i];
    return sums;
  }
  static Vector unfused_multiply_add(Vector sums, Vector left, Vector right) {
    return multiply_add(sums, left, right);
  }
};

template <class Real>
struct Plain : Lanes<Real>, Shape<Real, Lanes<Real>::kCount, 4, 2> {};

// Every vector unit multiplies floats, and not all multiply 32-bit integers. So a code is packed as
// a float, in which 1,024 products of bytes have an exact sum.
struct Int8 : Lanes<float>, Shape<std::int8_t, 4, 4, 2, 1, 0, 1024> {
  static_assert(kRun * 128 * 128 <= 1 << 24);
  static std::uint32_t word(std::int8_t code) { return math::bit_cast<std::uint32_t>(float(code)); }
  static Vector widen_add(Vector sums, Vector run) {
    std::int32_t whole[kCount];
    store(whole, sums);
    for (int i = 0; i < kCount; ++i) whole[i] += std::int32_t(run.lane[i]);
    return load(whole);
  }
};

// Compilers know these loops as a dot product and as a sum of multiples.
void add_plain_scores(Matrix<const std::int8_t> codes, Matrix<const std::int16_t> factors,
                      Matrix<double> sums) {
  for (Index i = 0; i < codes.rows; ++i) {
    std::int16_t row[kSweepDepth];
    for (Index j = 0; j < codes.cols; ++j) row[j] = codes.row(i)[j];
    for (Index k = 0; k < factors.rows; ++k) {
      std::int32_t sum = 0;
      for (Index j = 0; j < codes.cols; ++j) sum += row[j] * factors.row(k)[j];
      sums.row(k)[i] += sum;
    }
  }
}

void add_plain_gradients(Matrix<const std::int8_t> codes, Matrix<const std::int16_t> factors,
                         const float* units, Matrix<float> sums) {
  for (Index j = 0; j < codes.cols; j += kSweepCols) {
    std::int16_t cols[kSweepCols][kSweepDepth];
    for (Index i = 0; i < codes.rows; ++i) {
      for (Index c = 0; c < kSweepCols; ++c) cols[c][i] = codes.row(i)[j + c];
    }
    for (Index k = 0; k < factors.rows; ++k) {
      for (Index c = 0; c < kSweepCols; ++c) {
        std::int32_t sum = 0;
        for (Index i = 0; i < codes.rows; ++i) sum += cols[c][i] * factors.row(k)[i];
        sums.row(k)[j + c] += units[k] * float(sum);
      }
    }
  }
}

}  // namespace

Kernels portable_kernels() {
  return make_table<Int8, Plain<float>, Plain<double>>(
      "portable", {add_plain_scores, add_plain_gradients, add_moments});
}

}  // namespace fastelm
