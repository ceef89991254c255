// The fast Walsh-Hadamard transform of math/hadamard.h. It runs across registers, so it needs no
// shuffles.
#pragma once

#include "kernels/kernels.h"

namespace fastelm {
namespace {

template <int Size, class T>
FASTELM_INLINE void butterflies(T* values) {
  if constexpr (Size > 1) {
    butterflies<Size / 2>(values);
    butterflies<Size / 2>(values + Size / 2);
    FASTELM_UNROLL for (int i = 0; i < Size / 2; ++i) {
      const T upper = values[i], lower = values[i + Size / 2];
      values[i] = upper + lower;
      values[i + Size / 2] = upper - lower;
    }
  }
}

// Counts up to the number of groups, so that each one is unrolled.
template <class T, int Groups = 2>
void mix_groups(Index groups, const T* sums, T* __restrict mixed) {
  if constexpr (Groups < kMaxGroups) {
    if (groups > Groups) return mix_groups<T, 2 * Groups>(groups, sums, mixed);
  }
  FASTELM_VECTOR for (Index j = 0; j < kFamilyRows; ++j) {
    T values[Groups];
    FASTELM_UNROLL for (int g = 0; g < Groups; ++g) values[g] = sums[g * kMaxTileCols + j];
    butterflies<Groups>(values);
    FASTELM_UNROLL for (int s = 0; s < Groups; ++s) mixed[s * kFamilyRows + j] = values[s];
  }
}

}  // namespace
}  // namespace fastelm
