#include "kernels/neon.h"

namespace fastelm {
namespace {

// smmla multiplies two lines of eight values by two more. The panels are those of the dot-product
// kernel, with two steps zipped into one, and a register of sums is a square of 2 x 2.
void multiply_squares(Index steps, const std::uint32_t* left, const std::uint32_t* right, Index,
                      std::int32_t* sums, Index sums_stride, const void* upcoming) {
  constexpr int kRows = Int8::kRows, kCols = Int8::kVectors * Int8::kLanes;
  int32x4_t tile[kRows / 2][kCols / 2] = {};
  const auto two_steps = [&](bool whole) {
    const auto zip = [&](const std::uint32_t* words, int width, int8x16_t* lines) {
      const int32x4_t now = Int8::load(words),
                      next = whole ? Int8::load(words + width) : int32x4_t{};
      lines[0] = vreinterpretq_s8_s32(vzip1q_s32(now, next));
      lines[1] = vreinterpretq_s8_s32(vzip2q_s32(now, next));
    };
    int8x16_t rows[kRows / 2], cols[2];
    FASTELM_UNROLL for (int i = 0; i < kRows; i += 4) zip(left + i, kRows, rows + i / 2);
    FASTELM_UNROLL for (int j = 0; j < kCols / 2; ++j) {
      if (j % 2 == 0) zip(right + 2 * j, kCols, cols);
      FASTELM_UNROLL for (int i = 0; i < kRows / 2; ++i) {
        tile[i][j] = vmmlaq_s32(tile[i][j], rows[i], cols[j % 2]);
      }
    }
  };
  for (Index step = 0; step + 2 <= steps; step += 2, left += 2 * kRows, right += 2 * kCols) {
    prefetch<kSoon>(left, 1024);
    prefetch(upcoming, step * kFetchedBytes);
    two_steps(true);
  }
  if (steps % 2 != 0) two_steps(false);
  FASTELM_UNROLL for (int i = 0; i < kRows / 2; ++i) {
    FASTELM_UNROLL for (int j = 0; j < kCols / 2; ++j) {
      vst1_s32(sums + 2 * i * sums_stride + 2 * j, vget_low_s32(tile[i][j]));
      vst1_s32(sums + (2 * i + 1) * sums_stride + 2 * j, vget_high_s32(tile[i][j]));
    }
  }
}

}  // namespace

Kernels neon_i8mm_kernels() {
  Kernels table = make_table<Int8, Float, Double>("neon-i8mm", sweep_kernels<Pairs>());
  PrecisionKernels<std::int8_t>& bytes = table;
  bytes.multiply_tile = multiply_squares;
  table.small_weights = table.small_codes = bytes;
  return table;
}

}  // namespace fastelm
