// Convolution and pooling. Sums are taken in the CPU's order, so that 8-bit codes are the same.
#pragma once

#include "cuda/grid.cuh"
#include "math/pooling.h"

namespace fastelm::cuda {

// The responses that a block holds: one row of the maps of a few filters.
inline constexpr Index kMapTerms = 4096;

FASTELM_INLINE Index filters_a_block(const ImageGeometry& g) {
  return math::min(math::min<Index>(kMapTerms / g.map_cols(), 32), g.filters);
}

// Row i of `scales` is image i's PixelScale. A block takes an image.
template <class Input, class Code>
__global__ void read_images(Matrix<const Input> images, double centre, double gain,
                            Matrix<Code> pixels, Matrix<Real<Code>> scales, int* refused) {
  for (Index i = blockIdx.x; i < images.rows; i += gridDim.x) {
    PixelScale<Real<Code>> scale{0, 1};
    if constexpr (kRounded<Code>) {
      double low = images(i, 0), high = low, fractional = 0;
      for (Index k = threadIdx.x; k < images.cols; k += kThreads) {
        const double pixel = images(i, k);
        if (!is_finite(pixel)) *refused = 1;
        if (math::round(pixel) != pixel) fractional = 1;
        low = math::min(low, pixel);
        high = math::max(high, pixel);
      }
      low = -block_max(-low);
      high = block_max(high);
      const auto levels = math::PixelLevels::spanning(low, high, block_max(fractional) == 0);
      for (Index k = threadIdx.x; k < images.cols; k += kThreads) {
        pixels(i, k) = levels.code(images(i, k));
      }
      scale = levels.scale(centre, gain);
      if (!is_finite(scale.zero * scale.unit)) *refused = 1;
    } else {
      for (Index k = threadIdx.x; k < images.cols; k += kThreads) {
        pixels(i, k) = math::standardise<Code>(images(i, k), centre, gain);
        if (!is_finite(pixels(i, k))) *refused = 1;
      }
    }
    if (threadIdx.x == 0) {
      scales(i, 0) = scale.zero;
      scales(i, 1) = scale.unit;
    }
  }
}

// Row i of `patches` is the PixelScale of each patch of image i in turn.
template <class Code>
__global__ void scale_patches(ImageGeometry g, double floor, Matrix<const Code> pixels,
                              Matrix<const Real<Code>> scales, Matrix<Real<Code>> patches) {
  for_each(patches.rows, patches.cols / 2, [&](Index image, Index p) {
    const Index corner = (p / g.map_cols() * g.width + p % g.map_cols()) * g.channels;
    const auto scale = math::patch_scale(pixels.row(image) + corner, g,
                                         {scales(image, 0), scales(image, 1)}, floor);
    patches(image, 2 * p) = scale.zero;
    patches(image, 2 * p + 1) = scale.unit;
  });
}

// A block takes a few filters of one image, and goes down their maps a row at a time. Each window's
// running sum in `pooled` belongs to one thread throughout. The rows of `coding` are offset and
// gain.
template <class Code>
__global__ void convolve_and_pool(ImageGeometry g, Receptor receptor, Matrix<const Code> pixels,
                                  Matrix<const Real<Code>> patches, Matrix<const Code> filters,
                                  const Real<Code>* units, Matrix<const Real<Code>> coding,
                                  Matrix<Real<Code>> pooled, Matrix<Code> codes) {
  __shared__ Real<Code> responses[kMapTerms];
  const Pooling pooling = receptor.pooling;
  const auto threshold = Real<Code>(receptor.threshold);
  const Index lanes = filters_a_block(g), groups = ceil_div(g.filters, lanes);
  const int run = int(g.filter_size * g.channels);
  for (Index task = blockIdx.x; task < pixels.rows * groups; task += gridDim.x) {
    const Index image = task / groups, first = task % groups * lanes;
    const int count = int(math::min(lanes, g.filters - first));

    for (Index y = 0; y < g.map_rows(); ++y) {
      for (int t = threadIdx.x; t < g.map_cols() * count; t += kThreads) {
        const Index x = t / count, f = first + t % count;
        const Code* weight = filters.row(f);
        Sum<Code> sum = 0, total = 0;
        for (Index dy = 0; dy < g.filter_size; ++dy) {
          const Code* pixel = pixels.row(image) + ((y + dy) * g.width + x) * g.channels;
          for (int k = 0; k < run; ++k, weight += filters.col_stride) {
            sum += Sum<Code>(pixel[k]) * Sum<Code>(*weight);
            total += *weight;
          }
        }
        const Real<Code>* patch = &patches(image, 2 * (y * g.map_cols() + x));
        responses[t] =
            math::response(Real<Code>(sum), {patch[0], patch[1]}, Real<Code>(total), units[f]);
      }
      __syncthreads();

      for (int t = threadIdx.x; t < g.pooled_cols() * g.signs * count; t += kThreads) {
        const Index column = t / count / g.signs, sign = t / count % g.signs, lane = t % count;
        Real<Code> across = 0;
        for (Index x = g.window.begin(column); x < g.window.end(column, g.map_cols()); ++x) {
          const Real<Code> response = responses[x * count + lane];
          across += math::before_pooling(pooling, sign ? -response : response, threshold);
        }
        for (Index row = g.window.first_over(y); row < g.window.end_over(y, g.map_rows()); ++row) {
          const Index j =
              ((row * g.pooled_cols() + column) * g.signs + sign) * g.filters + first + lane;
          const Real<Code> sum = (y == g.window.begin(row) ? 0 : pooled(image, j)) + across;
          pooled(image, j) = sum;
          if (y + 1 < g.window.end(row, g.map_rows())) continue;
          codes(image, j) = math::encode<Code>(math::after_pooling(pooling, sum, g.window),
                                               coding(0, j), coding(1, j));
        }
      }
      __syncthreads();
    }
  }
}

template <class T>
__global__ void sqrt_pool(ImageGeometry g, Matrix<const T> maps, Matrix<T> pooled) {
  for_each(pooled.rows, pooled.cols, [&](Index image, Index j) {
    const Index f = j % g.filters, column = j / g.filters % g.pooled_cols();
    const Index row = j / g.filters / g.pooled_cols();
    T sum = 0;
    for (Index y = g.window.begin(row); y < g.window.end(row, g.height); ++y) {
      T across = 0;
      for (Index x = g.window.begin(column); x < g.window.end(column, g.width); ++x) {
        across +=
            math::before_pooling(Pooling::kSqrt, maps(image, (y * g.width + x) * g.filters + f));
      }
      sum += across;
    }
    pooled(image, j) = math::after_pooling(Pooling::kSqrt, sum, g.window);
  });
}

}  // namespace fastelm::cuda
