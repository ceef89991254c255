// A random layer in one pass: standardise a few rows, multiply them by the weights, and turn the
// sums into codes while they are still in the L1 cache.
#pragma once

#include <vector>

#include "features/packed_weights.h"

namespace fastelm {

// code = (activation(weights * ((x - centre) * input_gain) + bias) - offset) * gain
//
// If `normalises`, the standardised row is divided by its length first. In 8 bits that is the
// length of its first digits, whose squares add up exactly.
template <class Code>
struct DenseParameters {
  std::vector<double> centre, input_gain;
  std::vector<Real<Code>> bias, offset, gain;
  Activation activation;
  Index input_digits;  // 8-bit digits of a standardised input: 1 or 2
  int weight_levels;
  bool normalises;
};

template <class Code>
class DenseLayer {
 public:
  template <class Weight>
  DenseLayer(Context& context, const Kernels& kernels, Matrix<const Weight> weights,
             DenseParameters<Code> parameters)
      : kernels_(kernels),
        products_(PackedWeights<Code>::kernels_for(kernels, parameters.weight_levels)),
        weights_(context, kernels, weights, parameters.weight_levels),
        p_(std::move(parameters)) {
    if (!kRounded<Code>) p_.input_digits = 1;
  }

  Index inputs() const { return Index(p_.centre.size()); }
  Index views() const { return 1; }
  Index outputs() const { return Index(p_.bias.size()); }

  // The rows of both are contiguous. Returns false, leaving `codes` unspecified, if an input is
  // not finite once standardised. A row's codes do not depend on the other rows.
  template <class Input>
  bool encode(Context& context, Matrix<const Input> x, Matrix<Code> codes) const;

 private:
  template <class Input>
  bool standardise(Matrix<const Input> x, Real<Code>* scratch, Matrix<Code> lines,
                   Real<Code>* row_units) const;
  void activate(const Panels<Code>& left, const Real<Code>* row_units, Matrix<Code> codes) const;

  const Kernels& kernels_;
  const PrecisionKernels<Code>& products_;
  PackedWeights<Code> weights_;
  DenseParameters<Code> p_;
};

}  // namespace fastelm
