#include "features/image_layer.h"

#include <atomic>
#include <deque>
#include <optional>

#include "features/pooler.h"

namespace fastelm {
namespace {

// Each row of each filter, filled out with zeros to a whole number of words.
template <class Code>
PackedWeights<Code> pack_filters(Context& context, const Kernels& kernels,
                                 Matrix<const double> filters, Index rows, Index padded_row,
                                 int levels) {
  const Index row = filters.cols / rows;
  std::vector<double> padded(filters.rows * rows * padded_row);
  for (Index f = 0; f < filters.rows; ++f) {
    for (Index k = 0; k < filters.cols; ++k) {
      padded[(f * rows + k / row) * padded_row + k % row] = filters(f, k);
    }
  }
  return {context, kernels, row_major(padded.data(), filters.rows, rows * padded_row).view(),
          levels};
}

}  // namespace

template <class Code>
struct ImageLayer<Code>::Scratch {
  explicit Scratch(const ImageLayer& layer)
      : g(layer.whole_),
        positions(round_up(g.map_cols(), kMaxTileRows)),
        panel_stride(g.height * layer.row_steps_ * layer.kernels_.tile_rows),
        // Lines are packed in whole panels and whole words, which read a little past the image.
        pixels(g.pixels() + kMaxTileRows * g.channels + 4),
        patches(g.map_rows() * g.width),
        totals(3 * g.height * g.width),
        panels(memory[0].reserve<Word<Code>>(positions / layer.kernels_.tile_rows * panel_stride)),
        sums(memory[1].reserve<Sum<Code>>(positions * kMaxTileCols)),
        terms(memory[2].reserve<Real<Code>>(g.signs * positions * kMaxTileCols)) {
    for (Index v = 0; v < layer.views(); ++v)
      poolers.emplace_back(layer.kernels_, layer.p_.geometry);
    std::fill_n(sums, positions * kMaxTileCols, 0);
  }

  const ImageGeometry& g;
  const Index positions, panel_stride;
  std::vector<Code> pixels;
  std::vector<PixelScale<Real<Code>>> patches;
  std::vector<math::PatchTotal<Code>> totals;
  Buffer memory[3];
  Word<Code>* panels;
  Sum<Code>* sums;
  Real<Code>* terms;
  std::deque<Pooler<Code>> poolers;
};

template <class Code>
ImageLayer<Code>::ImageLayer(Context& context, const Kernels& kernels, Matrix<const double> filters,
                             ImageParameters<Code> parameters)
    : kernels_(PackedWeights<Code>::kernels_for(kernels, parameters.weight_levels)),
      p_(std::move(parameters)),
      whole_(p_.geometry),
      row_steps_(ceil_div(p_.geometry.filter_size * p_.geometry.channels, kernels_.word_depth)),
      filters_(pack_filters<Code>(context, kernels, filters, p_.geometry.filter_size,
                                  row_steps_ * kernels_.word_depth, p_.weight_levels)) {
  whole_.height += 2 * p_.margin;
  whole_.width += 2 * p_.margin;
}

template <class Code>
template <class Input>
bool ImageLayer<Code>::read(const Input* image, Code* pixels, PixelScale<Real<Code>>& scale) const {
  const Index count = inputs();
  if constexpr (!kRounded<Code>) {
    Code poison = 0;
    for (Index k = 0; k < count; ++k) {
      pixels[k] = math::standardise<Code>(image[k], p_.centre, p_.input_gain);
    }
    for (Index k = 0; k < count; ++k) poison += 0 * pixels[k];
    scale = {0, 1};
    return poison == 0;
  } else if constexpr (sizeof(Input) == 1) {
    for (Index k = 0; k < count; ++k) pixels[k] = Code(image[k] - 128);
    scale = math::PixelLevels{0, 1}.scale(p_.centre, p_.input_gain);
    return true;
  } else {
    double low = image[0], high = image[0], poison = 0;
    bool whole = true;
    for (Index k = 0; k < count; ++k) {
      const double pixel = image[k];
      low = math::min(low, pixel);
      high = math::max(high, pixel);
      poison += 0 * pixel;
      whole &= math::round(pixel) == pixel;
    }
    const auto levels = math::PixelLevels::spanning(low, high, whole);
    for (Index k = 0; k < count; ++k) pixels[k] = levels.code(image[k]);
    scale = levels.scale(p_.centre, p_.input_gain);
    return poison == 0 && std::isfinite(scale.zero * scale.unit);
  }
}

template <class Code>
void ImageLayer<Code>::encode_image(Scratch& scratch, PixelScale<Real<Code>> scale,
                                    Matrix<Code> codes) const {
  const ImageGeometry &g = whole_, &view = p_.geometry;
  const Index tile_rows = kernels_.tile_rows, row_words = row_steps_ * tile_rows;
  const auto panel = [&](Index y, Index x) {
    return scratch.panels + x / tile_rows * scratch.panel_stride + y * row_words;
  };
  for (Index y = 0; y < g.height; ++y) {
    const Matrix<const Code> lines{&scratch.pixels[y * g.width * g.channels], scratch.positions,
                                   row_steps_ * kernels_.word_depth, g.channels, 1};
    for (Index x = 0; x < lines.rows; x += kPackedLines) {
      kernels_.pack_left(lines.some_rows(x, kPackedLines), panel(y, x), scratch.panel_stride);
    }
  }

  if (const double floor = p_.receptor.contrast_floor; floor > 0) {
    kernels_.normalise_patches(scratch.pixels.data(), g, scale.unit, floor, scratch.totals.data(),
                               scratch.patches.data());
  } else {
    std::fill(scratch.patches.begin(), scratch.patches.end(), scale);
  }

  const Panels<Code>& right = filters_.panels;
  const Index map_cols = g.map_cols();
  for (Pooler<Code>& pooler : scratch.poolers) pooler.clear();
  for (Index first = 0; first < g.filters; first += kMaxTileCols) {
    const Index count = std::min(kMaxTileCols, g.filters - first);
    const Filters<Code> filters{p_.receptor.pooling, Real<Code>(p_.receptor.threshold), count,
                                &filters_.total[first], &filters_.unit[first]};
    for (Index y = 0; y < g.map_rows(); ++y) {
      for (Index f = 0; f < count; f += right.width) {
        const Word<Code>*left = panel(y, 0), *weights = right.at(first + f);
        for (Index x = 0; x < map_cols; x += tile_rows, left += scratch.panel_stride) {
          kernels_.multiply_tile(right.steps, left, weights, count - f,
                                 scratch.sums + x * kMaxTileCols + f, kMaxTileCols, left);
        }
      }
      kernels_.respond(scratch.sums, map_cols, filters, &scratch.patches[y * g.width],
                       scratch.terms);
      for (Index v = 0; v < views(); ++v) {
        const auto [top, left] = p_.corners[v];
        for (Index sign = 0; sign < g.signs && y >= top && y - top < view.map_rows(); ++sign) {
          const Real<Code>* terms = scratch.terms + (sign * map_cols + left) * kMaxTileCols;
          scratch.poolers[v].add_row(y - top, sign, first,
                                     {terms, view.map_cols(), count, kMaxTileCols, 1});
        }
      }
    }
  }
  for (Index v = 0; v < views(); ++v) {
    scratch.poolers[v].encode(p_.receptor.pooling, p_.offset.data(), p_.gain.data(), codes.row(v));
  }
}

template <class Code>
template <class Input>
bool ImageLayer<Code>::encode(Context& context, Matrix<const Input> images,
                              Matrix<Code> codes) const {
  const ImageGeometry& g = p_.geometry;
  const double work = double(g.map_rows() * g.map_cols()) * double(ceil_div(g.filters, 16)) *
                      double(filters_.panels.steps + 8);
  const Index task_images = Index(std::max(1e6 / work, 1.0));
  const int workers = context.workers_for(work * double(images.rows));
  std::vector<std::optional<Scratch>> scratches(workers);
  std::atomic<bool> finite{true};
  context.parallel_for(ceil_div(images.rows, task_images), workers, [&](Index task, int worker) {
    Scratch& scratch = scratches[worker] ? *scratches[worker] : scratches[worker].emplace(*this);
    for (Index i = task * task_images; i < std::min((task + 1) * task_images, images.rows); ++i) {
      PixelScale<Real<Code>> scale;
      if (!read(images.row(i), scratch.pixels.data(), scale)) {
        finite = false;
        return;
      }
      encode_image(scratch, scale, codes.some_rows(i * views(), views()));
    }
  });
  return finite;
}

#define FASTELM_INSTANTIATE(Code)                                                            \
  template class ImageLayer<Code>;                                                           \
  template bool ImageLayer<Code>::encode(Context&, Matrix<const std::uint8_t>, Matrix<Code>) \
      const;                                                                                 \
  template bool ImageLayer<Code>::encode(Context&, Matrix<const float>, Matrix<Code>) const; \
  template bool ImageLayer<Code>::encode(Context&, Matrix<const double>, Matrix<Code>) const;
FASTELM_INSTANTIATE(std::int8_t)
FASTELM_INSTANTIATE(float)
FASTELM_INSTANTIATE(double)

}  // namespace fastelm
