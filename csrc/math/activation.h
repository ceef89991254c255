#pragma once

#include "math/elementary.h"

namespace fastelm {

// In the order of KERNEL_ACTIVATIONS in _backend/layers.py.
enum class Activation { kRelu, kSigmoid, kTanh, kThreshold, kSine, kIdentity, kSquaredRelu };
inline constexpr int kActivationCount = 7;

namespace math {

template <class Real>
FASTELM_INLINE Real activate(Activation activation, Real z) {
  switch (activation) {
    case Activation::kRelu:
      return max(z, Real(0));
    case Activation::kSigmoid:
      return 1 / (1 + exp(-z));
    case Activation::kTanh:
      return 1 - 2 / (1 + exp(2 * z));
    case Activation::kThreshold:
      return z > 0 ? Real(1) : Real(0);
    case Activation::kSine:
      return sin(z);
    case Activation::kSquaredRelu:
      return max(z, Real(0)) * max(z, Real(0));
    default:
      return z;
  }
}

}  // namespace math
}  // namespace fastelm
