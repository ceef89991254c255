// From a filter's sums to a pooled feature, shared by every device.
#pragma once

#include <type_traits>

#include "core/matrix.h"
#include "math/rounding.h"

namespace fastelm {

// In the order of POOLINGS in _backend/layers.py. kNone passes responses through a window of one.
enum class Pooling { kNone, kSqrt, kRectified };
inline constexpr int kPoolingCount = 3;

// What surrounds the convolution.
struct Receptor {
  Pooling pooling;
  double threshold;       // kRectified pools how far a response, and its negative, exceed this
  double contrast_floor;  // if above 0, patches are normalised: see math::patch_scale
};

// A square window that slides over a map with `padding` zeros on every side.
struct Window {
  Index size, stride, padding;

  FASTELM_INLINE Index count(Index extent) const {
    return (extent + 2 * padding - size) / stride + 1;
  }
  // The part of the map under window i.
  FASTELM_INLINE Index begin(Index i) const { return math::max<Index>(i * stride - padding, 0); }
  FASTELM_INLINE Index end(Index i, Index extent) const {
    return math::min(i * stride - padding + size, extent);
  }
  // The windows over position x.
  FASTELM_INLINE Index first_over(Index x) const {
    return ceil_div(math::max<Index>(x + padding - size + 1, 0), stride);
  }
  FASTELM_INLINE Index end_over(Index x, Index extent) const {
    return math::min((x + padding) / stride + 1, count(extent));
  }
};

// Images are row-major, with channels last. Filters are square, and stay inside the image.
struct ImageGeometry {
  Index height, width, channels, filters, filter_size;
  Window window;
  Index signs;  // features for each filter and window: 2 under kRectified, and otherwise 1

  FASTELM_INLINE Index pixels() const { return height * width * channels; }
  FASTELM_INLINE Index map_rows() const { return height - filter_size + 1; }
  FASTELM_INLINE Index map_cols() const { return width - filter_size + 1; }
  FASTELM_INLINE Index pooled_rows() const { return window.count(map_rows()); }
  FASTELM_INLINE Index pooled_cols() const { return window.count(map_cols()); }
  FASTELM_INLINE Index pools() const { return pooled_rows() * pooled_cols() * signs; }
  FASTELM_INLINE Index features() const { return pools() * filters; }
};

// How an image's codes stand for its standardised pixels: pixel = (code + zero) * unit.
template <class Real>
struct PixelScale {
  Real zero, unit;
};

namespace math {

// Pixels become 256 levels from `low` up in steps of `step`. Bytes keep their own levels.
struct PixelLevels {
  double low, step;

  FASTELM_INLINE static PixelLevels spanning(double low, double high, bool whole) {
    if (whole && low >= 0 && high <= 255) return {0, 1};
    return {low, high > low ? max((high - low) / 255, 1e-300) : max(high, max(-high, 1e-300))};
  }
  FASTELM_INLINE std::int8_t code(double pixel) const {
    return encode<std::int8_t>(float((pixel - low) * (1 / step)), 128, 1);
  }
  FASTELM_INLINE PixelScale<float> scale(double centre, double gain) const {
    return {float((low - centre) / step + 128), float(step * gain)};
  }
};

// What a patch's codes, and their squares, add up in.
template <class Code>
using PatchTotal = std::conditional_t<kRounded<Code>, std::int32_t, double>;

// The scale of a normalised patch of `count` codes, from their sum and that of their squares.
// Normalising takes away the patch's mean, and divides it by the root of its variance plus the
// floor.
template <class Real>
FASTELM_INLINE PixelScale<Real> normalised_scale(double sum, double squares, Index count,
                                                 double unit, double floor) {
  const double share = 1 / double(count), mean = sum * share;
  const double variance = max(squares * share - mean * mean, 0.0) * unit * unit;
  return {Real(-mean), Real(unit / sqrt(variance + floor))};
}

// The scale of the patch that starts at `corner`. It is normalised if the floor is above 0.
template <class Code>
FASTELM_INLINE PixelScale<Real<Code>> patch_scale(const Code* corner, const ImageGeometry& g,
                                                  PixelScale<Real<Code>> image, double floor) {
  if (!(floor > 0)) return image;
  const Index run = g.filter_size * g.channels;
  PatchTotal<Code> sum = 0, squares = 0;
  for (Index y = 0; y < g.filter_size; ++y, corner += g.width * g.channels) {
    for (Index k = 0; k < run; ++k) {
      sum += corner[k];
      squares += PatchTotal<Code>(corner[k]) * corner[k];
    }
  }
  return normalised_scale<Real<Code>>(sum, squares, run * g.filter_size, image.unit, floor);
}

// `total` is the sum of the filter's codes, and `unit` what one of them is worth.
template <class Real>
FASTELM_INLINE Real response(Real sum, PixelScale<Real> pixels, Real total, Real unit) {
  return (sum + pixels.zero * total) * (pixels.unit * unit);
}

template <class Real>
FASTELM_INLINE Real before_pooling(Pooling pooling, Real response, Real threshold = 0) {
  if (pooling == Pooling::kRectified) return max(response, threshold) - threshold;
  return pooling == Pooling::kSqrt ? response * response : response;
}

template <class Real>
FASTELM_INLINE Real after_pooling(Pooling pooling, Real sum, Window window) {
  if (pooling == Pooling::kRectified) return sqrt(sum * (1 / Real(window.size * window.size)));
  return pooling == Pooling::kSqrt ? sqrt(sum) : sum;
}

}  // namespace math
}  // namespace fastelm
