// Hadamard-structured weights, which give many neurons for the products of one.
//
// The inputs are dealt to a power of two of groups, a run at a time. Each row of weights stands
// for as many sibling neurons, and sibling s negates the weights of the groups g where s & g has an
// odd number of bits. So a row is multiplied once by each group, and a fast Walsh-Hadamard
// transform of those sums gives every sibling's. In 8 bits, they are exactly those of the
// written-out weights.
//
// Neurons are numbered by family, then sibling, then row of the family. Saved models depend on that
// and on both sizes below, which _backend/hadamard.py repeats.
#pragma once

#include "core/matrix.h"

namespace fastelm {

inline constexpr Index kDealtRun = 4;     // inputs: a word of the widest dot product
inline constexpr Index kFamilyRows = 16;  // of weights: a register of the widest sums
inline constexpr Index kMaxGroups = 32;

struct Hadamard {
  Index groups;  // 1 for weights with no structure

  FASTELM_INLINE Index group_size(Index inputs) const {
    return groups == 1 ? inputs : round_up(ceil_div(inputs, groups), kDealtRun);
  }

  FASTELM_INLINE Index rows_for(Index neurons) const {
    return groups == 1 ? neurons : round_up(ceil_div(neurons, groups), kFamilyRows);
  }

  FASTELM_INLINE Index row_of(Index neuron) const {
    return neuron / (groups * kFamilyRows) * kFamilyRows + neuron % kFamilyRows;
  }

  // Writes group g of `values` to row g of `dealt`. Zeros fill the values out to all the groups.
  template <class T>
  FASTELM_INLINE void deal(const T* values, Matrix<T> dealt) const {
    if (groups == 1) return void(memcpy(dealt.data, values, dealt.cols * sizeof(T)));
    for (Index k = 0; k < dealt.cols; k += kDealtRun) {
      FASTELM_VECTOR for (Index g = 0; g < dealt.rows; ++g, values += kDealtRun) {
        memcpy(dealt.row(g) + k, values, kDealtRun * sizeof(T));
      }
    }
  }
};

}  // namespace fastelm
