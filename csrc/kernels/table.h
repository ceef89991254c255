// Builds an instruction set's table from its vector types.
#pragma once

#include "kernels/elementwise.h"
#include "kernels/hadamard.h"
#include "kernels/pooling.h"
#include "kernels/product.h"
#include "kernels/rotation.h"
#include "kernels/series.h"
#include "kernels/substitution.h"
#include "kernels/sweep.h"

namespace fastelm {
namespace {

template <class V>
PrecisionKernels<typename V::Code> precision_kernels() {
  using Code = typename V::Code;
  constexpr Index tile_cols = V::kVectors * V::kLanes;
  static_assert(kMaxTileRows % V::kRows == 0 && V::kRows % 2 == 0 && kMaxTileCols % tile_cols == 0);
  return {V::kRows,
          tile_cols,
          V::kDepth,
          pack<V, V::kLeftBias, V::kRows>,
          pack_right<V>,
          multiply_tile<V>,
          dot<V>,
          accumulate<Code, double>,
          accumulate<Code, float>,
          mix_groups<Sum<Code>>,
          activate<Code>,
          normalise_patches<Code>,
          respond<Code>,
          pool_row<Real<Code>>,
          encode_pooled<Code>};
}

template <class Input>
InputKernels<Input> input_kernels() {
  return {standardise<Input, float>, standardise<Input, double>, to_codes<Input>};
}

template <class Int8, class Float, class Double, class SmallWeights = Int8, class SmallCodes = Int8>
Kernels make_table(const char* name, SweepKernels sweep) {
  return {precision_kernels<Int8>(),
          precision_kernels<Float>(),
          precision_kernels<Double>(),
          input_kernels<std::uint8_t>(),
          input_kernels<std::int8_t>(),
          input_kernels<float>(),
          input_kernels<double>(),
          {subtract_dots<Double, float>, subtract_multiples<Double, float>},
          {subtract_dots<Double, double>, subtract_multiples<Double, double>},
          name,
          precision_kernels<SmallWeights>(),
          precision_kernels<SmallCodes>(),
          sweep,
          round_row,
          draw_row,
          pool_series<Float>,
          rotate_in,
          solve_packed<Double>};
}

// What most vector types share; see product.h for the rest.
template <class C, int Lanes, int Rows, int Vectors, int Depth = 1, int LeftBias = 0, int Run = 0>
struct Shape {
  using Code = C;
  static constexpr int kLanes = Lanes, kRows = Rows, kVectors = Vectors;
  static constexpr int kDepth = Depth, kLeftBias = LeftBias, kRun = Run;
};

}  // namespace
}  // namespace fastelm
