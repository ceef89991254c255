// The register tiles of a sweep, written once against a vector type `P` of pairs of 16-bit values:
//
//   Vector, kLanes               a register of kLanes pairs, or of as many 32-bit sums
//   kFactors                     lines of factors in a tile, which has twice as many registers
//   load, broadcast, store       2 * kLanes values; one pair in every lane; kLanes sums
//   widen(codes)                 2 * kLanes consecutive codes
//   zip(upper, lower)            kLanes codes of each of two rows, a column to a pair
//   multiply_add(sums, a, b)     adds both products of each pair
//   total(sums)                  over the lanes
#pragma once

#include "kernels/kernels.h"

namespace fastelm {
namespace {

static_assert(kSweepDepth * 128 * 32767 <= INT32_MAX);

// Takes `Factors` lines at a time, and falls through to fewer for the rest.
template <class P, int Factors = P::kFactors>
void add_scores(Matrix<const std::int8_t> codes, Matrix<const std::int16_t> factors,
                Matrix<double> sums) {
  for (; factors.rows >= Factors; factors = factors.some_rows(Factors, factors.rows),
                                  sums = sums.some_rows(Factors, sums.rows)) {
    for (Index i = 0; i < codes.rows; i += 2) {
      typename P::Vector tile[Factors][2] = {};
      const std::int8_t *upper = codes.row(i), *lower = codes.row(i + 1);
      for (Index j = 0; j < codes.cols; j += 2 * P::kLanes) {
        const typename P::Vector rows[2] = {P::widen(upper + j), P::widen(lower + j)};
        FASTELM_UNROLL for (int k = 0; k < Factors; ++k) {
          const auto line = P::load(factors.row(k) + j);
          tile[k][0] = P::multiply_add(tile[k][0], rows[0], line);
          tile[k][1] = P::multiply_add(tile[k][1], rows[1], line);
        }
      }
      FASTELM_UNROLL for (int k = 0; k < Factors; ++k) {
        sums.row(k)[i] += P::total(tile[k][0]);
        sums.row(k)[i + 1] += P::total(tile[k][1]);
      }
    }
  }
  if constexpr (Factors > 1) add_scores<P, Factors - 1>(codes, factors, sums);
}

template <class P, int Factors = P::kFactors>
void add_gradients(Matrix<const std::int8_t> codes, Matrix<const std::int16_t> factors,
                   const float* units, Matrix<float> sums) {
  for (; factors.rows >= Factors; factors = factors.some_rows(Factors, factors.rows),
                                  sums = sums.some_rows(Factors, sums.rows), units += Factors) {
    for (Index j = 0; j < codes.cols; j += 2 * P::kLanes) {
      typename P::Vector tile[Factors][2] = {};
      // This half finds its codes in the cache, so it fetches the next rows': even and odd in turn.
      const Index ahead = (codes.rows + j / (2 * P::kLanes) % 2) * codes.row_stride;
      for (Index i = 0; i < codes.rows; i += 2) {
        const std::int8_t *upper = codes.row(i) + j, *lower = upper + codes.row_stride;
        prefetch(upper, ahead);
        const typename P::Vector cols[2] = {P::zip(upper, lower),
                                            P::zip(upper + P::kLanes, lower + P::kLanes)};
        FASTELM_UNROLL for (int k = 0; k < Factors; ++k) {
          const auto pair = P::broadcast(factors.row(k) + i);
          tile[k][0] = P::multiply_add(tile[k][0], cols[0], pair);
          tile[k][1] = P::multiply_add(tile[k][1], cols[1], pair);
        }
      }
      FASTELM_UNROLL for (int k = 0; k < Factors; ++k) {
        std::int32_t whole[2 * P::kLanes];
        P::store(whole, tile[k][0]);
        P::store(whole + P::kLanes, tile[k][1]);
        float* __restrict line = sums.row(k) + j;
        const float unit = units[k];
        FASTELM_VECTOR for (int c = 0; c < 2 * P::kLanes; ++c) line[c] += unit * float(whole[c]);
      }
    }
  }
  if constexpr (Factors > 1) add_gradients<P, Factors - 1>(codes, factors, units, sums);
}

// Two rows at a time, so that the sums are loaded and stored half as often.
void add_moments(Matrix<const std::int8_t> codes, std::int32_t* __restrict sums,
                 std::int32_t* __restrict squares) {
  for (Index i = 0; i < codes.rows; i += 2) {
    const std::int8_t *upper = codes.row(i), *lower = codes.row(i + 1);
    for (Index j = 0; j < codes.cols; ++j) {
      sums[j] += std::int16_t(upper[j] + lower[j]);
      squares[j] += std::uint16_t(upper[j] * upper[j] + lower[j] * lower[j]);
    }
  }
}

template <class P>
SweepKernels sweep_kernels() {
  return {add_scores<P>, add_gradients<P>, add_moments};
}

}  // namespace
}  // namespace fastelm
