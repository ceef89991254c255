// Counter-based random numbers: a draw is a hash of (seed, row, column), so it does not depend on
// the size of the matrix, the order of the work, or the device.
#pragma once

#include "math/elementary.h"

namespace fastelm {

// Both have mean 0 and variance 1.
enum class Distribution { kGaussian, kUniform };

namespace math {

// Output number `counter` of the SplitMix64 generator that starts from `key`.
FASTELM_INLINE std::uint64_t random_bits(std::uint64_t key, std::uint64_t counter) {
  std::uint64_t z = key + (counter + 1) * 0x9e3779b97f4a7c15u;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9u;
  z = (z ^ (z >> 27)) * 0x94d049bb133111ebu;
  return z ^ (z >> 31);
}

FASTELM_INLINE std::uint64_t row_key(std::uint64_t seed, std::uint64_t row) {
  return random_bits(random_bits(seed, 0), row);
}

// Strictly between 0 and 1.
FASTELM_INLINE float unit_interval(std::uint32_t bits) {
  return (float(std::int32_t(bits >> 9)) + 0.5f) * 0x1p-23f;
}

FASTELM_INLINE float draw(Distribution distribution, std::uint64_t key, std::uint64_t column) {
  const std::uint64_t bits = random_bits(key, column);
  const float centred = unit_interval(std::uint32_t(bits)) - 0.5f;
  if (distribution == Distribution::kUniform) return centred * 3.4641016f;
  const float radius = sqrt(-2 * log(unit_interval(std::uint32_t(bits >> 32))));  // Box-Muller
  return radius * sin(centred * float(kPi));
}

}  // namespace math
}  // namespace fastelm
