// Convolution, pooling and rounding in one pass, an image at a time.
//
// The convolution runs on the register tile of every other product, with no copy of each patch.
// Each row of the image is packed once, as lines that start at successive pixels and are one row of
// a filter long. The patches under a row of the map are then consecutive steps of that one panel.
#pragma once

#include "features/packed_weights.h"
#include "math/pooling.h"

namespace fastelm {

// code = (pool(convolve((x - centre) * input_gain)) - offset) * gain
template <class Code>
struct ImageParameters {
  ImageGeometry geometry;
  Receptor receptor;
  double centre, input_gain;
  std::vector<Real<Code>> offset, gain;
  int weight_levels;
  // An image may have a margin on every side, and give a row of codes for the view at each corner.
  // Shifted views so share one convolution.
  Index margin = 0;
  std::vector<std::pair<Index, Index>> corners{{0, 0}};
};

template <class Code>
class ImageLayer {
 public:
  // A row of `filters` is one filter, laid out as an image is.
  ImageLayer(Context& context, const Kernels& kernels, Matrix<const double> filters,
             ImageParameters<Code> parameters);

  Index inputs() const { return whole_.pixels(); }
  Index views() const { return Index(p_.corners.size()); }
  Index outputs() const { return p_.geometry.features(); }

  // As DenseLayer::encode, with an image to a row.
  template <class Input>
  bool encode(Context& context, Matrix<const Input> images, Matrix<Code> codes) const;

 private:
  struct Scratch;

  template <class Input>
  bool read(const Input* image, Code* pixels, PixelScale<Real<Code>>& scale) const;
  void encode_image(Scratch& scratch, PixelScale<Real<Code>> scale, Matrix<Code> codes) const;

  const PrecisionKernels<Code>& kernels_;
  ImageParameters<Code> p_;
  ImageGeometry whole_;  // with the margin
  Index row_steps_;      // for one row of a filter
  PackedWeights<Code> filters_;
};

}  // namespace fastelm
