// Every loop that is compiled once for each instruction set, as a table of function pointers.
// The rest of fastelm is portable code around these. All tables give the same 8-bit results, bit
// for bit; their floating-point products agree to rounding.
#pragma once

#include <cstdint>

#include "core/matrix.h"
#include "math/activation.h"
#include "math/hadamard.h"
#include "math/pooling.h"
#include "math/random.h"
#include "math/rounding.h"

namespace fastelm {

// The largest register tile of any table. Tiles divide these, and their height is even.
inline constexpr Index kMaxTileRows = 8, kMaxTileCols = 48;

// The most lines that a packing kernel takes in one call.
inline constexpr Index kPackedLines = 8 * kMaxTileCols;

inline constexpr Index kFetchedBytes = 16;

// What turns a run of sums into the codes of as many neurons:
// code = (activation(sum * row_unit * unit + bias) - offset) * gain.
template <class Code>
struct Neurons {
  Activation activation;
  const Real<Code>*unit, *bias, *offset, *gain;
};

// Pooling works on whole groups of this many filters, so its arrays are padded to a multiple.
inline constexpr Index kPoolingLanes = 16;

// Up to kMaxTileCols filters; see math::response.
template <class Code>
struct Filters {
  Pooling pooling;
  Real<Code> threshold;
  Index count;
  const Real<Code>*total, *unit;
};

// A product contracts two sets of lines: c(i, j) = sum over k of left(i, k) * right(j, k).
//
// Lines are packed in panels of `tile_rows` (left) or `tile_cols` (right). A panel is a run of
// steps; a step has one word for each line; a word holds `word_depth` consecutive values of its
// line. Lines and values past the edge are zero. A right panel has one more step, after the last,
// with the values that the sums start from.
template <class Code>
struct PrecisionKernels {
  Index tile_rows, tile_cols, word_depth;

  // Panel p of `lines` goes to panels + p * panel_stride.
  void (*pack_left)(Matrix<const Code> lines, Word<Code>* panels, Index panel_stride);
  void (*pack_right)(Matrix<const Code> lines, Word<Code>* panels, Index panel_stride);

  // Overwrites `tile_rows` rows of `sums` with the product of two panels: the first `cols` columns,
  // and possibly more, up to `tile_cols`. Exact for 8 bits, up to kMaxRoundedDepth values a line.
  // Meanwhile it fetches kFetchedBytes a step, from `upcoming` on, into the L2 cache.
  void (*multiply_tile)(Index steps, const Word<Code>* left, const Word<Code>* right, Index cols,
                        Sum<Code>* sums, Index sums_stride, const void* upcoming);

  // One sum of multiply_tile, bit for bit, from lines that are not packed.
  Sum<Code> (*dot)(const Code* left, Index left_stride, const Code* right, Index right_stride,
                   Index count);

  // total += weight * sums. The rows of `total` are contiguous.
  void (*accumulate)(const Sum<Code>* sums, Index sums_stride, double weight, Matrix<double> total);
  void (*accumulate_roughly)(const Sum<Code>* sums, Index sums_stride, double weight,
                             Matrix<float> total);

  // From the sums of a family's rows with each of several groups of inputs, kMaxTileCols to
  // a group, to the sums of their neurons: see math/hadamard.h.
  void (*mix_groups)(Index groups, const Sum<Code>* sums, Sum<Code>* mixed);

  // `second_sums` belong to the inputs' second digits, and are null if they have none.
  void (*activate)(const Sum<Code>* sums, const Sum<Code>* second_sums, Real<Code> row_unit,
                   Neurons<Code> neurons, Index count, Code* codes);

  // As math::patch_scale, for every patch of an image. The one whose corner is pixel i of the image
  // goes to patches[i]. `scratch` has room for three totals a pixel.
  void (*normalise_patches)(const Code* pixels, const ImageGeometry& geometry, double unit,
                            double floor, math::PatchTotal<Code>* scratch,
                            PixelScale<Real<Code>>* patches);

  // What pooling will add up, for a row of a map. `sums` and `terms` have kMaxTileCols a position.
  // Under kRectified, the terms of the negated responses follow those of the last position.
  void (*respond)(const Sum<Code>* sums, Index positions, Filters<Code> filters,
                  const PixelScale<Real<Code>>* patches, Real<Code>* terms);

  // Sums `terms`, a position to a row, under each window i, and adds that to the filters that start
  // at pooled(y, i), for every y.
  void (*pool_row)(Matrix<const Real<Code>> terms, Window window, Matrix<Real<Code>> pooled);

  void (*encode_pooled)(Pooling pooling, Window window, const Real<Code>* sums,
                        const Real<Code>* offset, const Real<Code>* gain, Index count, Code* codes);
};

// out = (x - centre) * gain. Returns the largest magnitude, which is not finite if any value isn't.
template <class Input, class Real>
using Standardise = Real (*)(const Input* x, const double* centre, const double* gain, Index count,
                             Real* out);

template <class Input>
struct InputKernels {
  Standardise<Input, float> to_float;
  Standardise<Input, double> to_double;
  // codes = ((x - centre) / scale - offset) * gain, with those four as the rows of `terms`. Returns
  // whether all were finite once scaled.
  bool (*to_codes)(const Input* x, Matrix<const double> terms, std::int8_t* codes);
};

// The two halves of a sweep: products of 8-bit codes, as they lie, with a few lines of 16-bit
// factors. Both are exact, since no sum has more than kSweepDepth terms.
inline constexpr Index kSweepDepth = 512;
// They take whole multiples of this many columns of codes, and of two rows.
inline constexpr Index kSweepCols = 32;

struct SweepKernels {
  // sums(k, i) += codes(i, :) . factors(k, :)
  void (*add_scores)(Matrix<const std::int8_t> codes, Matrix<const std::int16_t> factors,
                     Matrix<double> sums);
  // sums(k, j) += units[k] * (codes(:, j) . factors(k, :))
  void (*add_gradients)(Matrix<const std::int8_t> codes, Matrix<const std::int16_t> factors,
                        const float* units, Matrix<float> sums);
  // sums += codes and squares += codes * codes, over the rows, for any number of columns.
  void (*add_moments)(Matrix<const std::int8_t> codes, std::int32_t* sums, std::int32_t* squares);
};

// Filters along one axis that share their input and dilation.
inline constexpr Index kSeriesLanes = 16, kSeriesTaps = 9, kSeriesPoolings = 4;
struct SeriesGroup {
  float weights[kSeriesTaps][kSeriesLanes], thresholds[kSeriesLanes];
};

inline constexpr Index kFewSides = 40;  // with more, BLAS makes up for its packing

// out -= x aᵀ, and out -= x a, for at most kFewSides rows of x. All rows are contiguous.
template <class Real>
struct SubstitutionKernels {
  void (*subtract_dots)(Matrix<const Real> a, Matrix<const double> x, Matrix<double> out);
  void (*subtract_multiples)(Matrix<const Real> a, Matrix<const double> x, Matrix<double> out);
};

struct Kernels : PrecisionKernels<std::int8_t>,
                 PrecisionKernels<float>,
                 PrecisionKernels<double>,
                 InputKernels<std::uint8_t>,
                 InputKernels<std::int8_t>,
                 InputKernels<float>,
                 InputKernels<double>,
                 SubstitutionKernels<float>,
                 SubstitutionKernels<double> {
  const char* name;

  // The same integer products, for a right side of small weights, and for small codes on both.
  PrecisionKernels<std::int8_t> small_weights, small_codes;

  SweepKernels sweep;

  // Rounds values to multiples of `unit`. `second` may be null.
  void (*round_row)(const float* values, float unit, Index count, std::int8_t* first,
                    std::int8_t* second);

  void (*draw_row)(Distribution distribution, std::uint64_t key, Index count, float* out);

  // For each filter, over the positions where it passes its threshold: their share, the mean
  // excess, their mean place from -1 to 1, and the share of the longest stretch.
  void (*pool_series)(const float* x, Index positions, Index dilation, const SeriesGroup& group,
                      float* pooled);

  // With the rows of an upper triangular R packed end to end, makes it that of
  // scale² RᵀR + sign z zᵀ, by plane rotations. Uses up z. False if that is not safely positive.
  bool (*rotate_in)(double* r, double scale, double* z, double sign, Index size);
  // Replaces x with inverse(RᵀR) x.
  void (*solve_packed)(const double* r, Index size, double* x);
};

Kernels portable_kernels();
Kernels avx2_kernels();
Kernels avx_vnni_kernels();
Kernels avx512_kernels();
Kernels avx512_vnni_kernels();
Kernels neon_dot_kernels();
Kernels neon_i8mm_kernels();

}  // namespace fastelm
