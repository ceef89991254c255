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
  Hadamard structure;
};

template <class Code>
class DenseLayer {
 public:
  template <class Weight>
  DenseLayer(Context& context, const Kernels& kernels, Matrix<const Weight> weights,
             DenseParameters<Code> parameters)
      : kernels_(kernels),
        products_(PackedWeights<Code>::kernels_for(kernels, parameters.weight_levels)),
        weights_(context, kernels, weights, parameters.weight_levels, parameters.structure),
        p_(std::move(parameters)) {
    if (!kRounded<Code>) p_.input_digits = 1;
    align_neurons();
  }

  Index inputs() const { return Index(p_.centre.size()); }
  Index views() const { return 1; }
  Index outputs() const { return Index(p_.bias.size()); }

  // The rows of both are contiguous. Returns false, leaving `codes` unspecified, if an input is
  // not finite once standardised. A row's codes do not depend on the other rows.
  template <class Input>
  bool encode(Context& context, Matrix<const Input> x, Matrix<Code> codes) const;

 private:
  struct Scratch;

  void align_neurons();
  template <class Input>
  bool standardise(Matrix<const Input> x, Scratch& scratch) const;
  void multiply(const Scratch& scratch, Index top, Index first, Index count) const;
  void activate(const Scratch& scratch, const Real<Code>* row_units, Index first, Index count,
                Matrix<Code> codes) const;
  void project(const Scratch& scratch, Matrix<Code> codes) const;

  const Kernels& kernels_;
  const PrecisionKernels<Code>& products_;
  PackedWeights<Code> weights_;
  DenseParameters<Code> p_;
  Buffer neuron_memory_;
  Neurons<Code> neurons_;
};

}  // namespace fastelm
