// Packing and the register tile, written once against a thin vector type. Each instruction set's
// file includes this and gets a private copy. A vector type `V` provides:
//
//   Code, Vector                 the values multiplied, and a register of kLanes sums or words
//   kLanes, kRows, kVectors      a tile is kRows x (kVectors * kLanes) sums, all in registers
//   kDepth                       values in a word
//   kLeftBias                    added to left values, for instructions that want them unsigned
//   load, broadcast, store       for words and sums alike
//   multiply_add(sums, left, right)
//   kRun, widen_add(sums, run)   if kRun is not 0, multiply_add sums in a narrower type, which is
//                                exact for so many steps from 0 and must then be widened
//   word(value)                  only for 8-bit codes with a kDepth of 1
#pragma once

#include "kernels/kernels.h"

namespace fastelm {
namespace {

// Adds Bias to each byte of a word, where the results are from 0 to 255.
template <int Bias>
FASTELM_INLINE std::uint32_t biased(std::uint32_t word) {
  return Bias == 0 ? word : (word ^ 0x80808080u) - (128 - Bias) * 0x01010101u;
}

template <class V, int Bias>
FASTELM_INLINE Word<typename V::Code> make_word(const typename V::Code* values, Index stride) {
  if constexpr (!kRounded<typename V::Code>) {
    return *values;
  } else if constexpr (V::kDepth == 1) {
    return V::word(*values);
  } else {
    constexpr int bits = 32 / V::kDepth;
    constexpr std::uint32_t mask = ~0u >> (32 - bits);
    if constexpr (V::kDepth == 4) {
      if (stride == 1) {
        std::uint32_t word;
        memcpy(&word, values, sizeof word);
        return biased<Bias>(word);
      }
    }
    std::uint32_t word = 0;
    for (int k = 0; k < V::kDepth; ++k) {
      word |= (std::uint32_t(values[k * stride]) & mask) << (k * bits);
    }
    return biased<Bias>(word);
  }
}

// The word of line i at a step that may reach past an edge.
template <class V, int Bias>
Word<typename V::Code> edge_word(Matrix<const typename V::Code> lines, Index i, Index step) {
  typename V::Code values[V::kDepth] = {};
  for (Index k = 0; k < V::kDepth && step * V::kDepth + k < lines.cols; ++k) {
    values[k] = lines(i, step * V::kDepth + k);
  }
  return make_word<V, Bias>(values, 1);
}

// For lines that lie side by side, as the columns of a row-major matrix do: a step at a time.
template <class V, int Bias, Index Width>
void pack_across(Matrix<const typename V::Code> lines, Index steps, Word<typename V::Code>* panels,
                 Index panel_stride) {
  using Code = typename V::Code;
  constexpr Index kLookAhead = 16;
  const Index stride = lines.col_stride, count = lines.rows;
  alignas(64) Word<Code> words[kPackedLines] = {};
  for (Index step = 0; step < steps; ++step) {
    const Code* values = &lines(0, step * V::kDepth);
    const Index last = math::min((step + 1) * V::kDepth + kLookAhead, lines.cols);
    for (Index k = step * V::kDepth + kLookAhead; k < last; ++k) {
      for (Index i = 0; i < count; i += 64 / Index(sizeof(Code))) prefetch(&lines(i, k));
    }
    for (Index i = 0; i < count; ++i) words[i] = make_word<V, Bias>(values + i, stride);
    for (Index p = 0; p * Width < count; ++p) {
      memcpy(panels + p * panel_stride + step * Width, words + p * Width, Width * sizeof *words);
    }
  }
}

// For any other layout: a panel at a time.
template <class V, int Bias, Index Width>
void pack_along(Matrix<const typename V::Code> lines, Index steps, Word<typename V::Code>* panel) {
  if (lines.rows < Width) memset(panel, 0, std::size_t(steps * Width) * sizeof *panel);
  const auto pack = [=](Index count, Index stride) {
    for (Index step = 0; step < steps; ++step) {
      for (Index i = 0; i < count; ++i) {
        panel[step * Width + i] =
            make_word<V, Bias>(lines.row(i) + step * V::kDepth * stride, stride);
      }
    }
  };
  if (lines.rows == Width && lines.col_stride == 1) {
    pack(Width, 1);
  } else {
    pack(lines.rows, lines.col_stride);
  }
}

template <class V, int Bias, Index Width>
void pack(Matrix<const typename V::Code> lines, Word<typename V::Code>* panels,
          Index panel_stride) {
  const Index steps = lines.cols / V::kDepth;
  const bool across = lines.row_stride == 1 && lines.col_stride != 1 && lines.rows >= Width;
  if (across) pack_across<V, Bias, Width>(lines, steps, panels, panel_stride);
  for (Index first = 0; first < lines.rows; first += Width, panels += panel_stride) {
    const auto some = lines.some_rows(first, Width);
    if (!across) pack_along<V, Bias, Width>(some, steps, panels);
    if (steps * V::kDepth == lines.cols) continue;
    for (Index i = 0; i < Width; ++i) {
      panels[steps * Width + i] = i < some.rows ? edge_word<V, Bias>(some, i, steps) : 0;
    }
  }
}

template <class V>
void pack_right(Matrix<const typename V::Code> lines, Word<typename V::Code>* panels,
                Index panel_stride) {
  constexpr Index width = V::kVectors * V::kLanes;
  const Index steps = ceil_div(lines.cols, V::kDepth);
  pack<V, 0, width>(lines, panels, panel_stride);
  for (Index first = 0; first < lines.rows; first += width, panels += panel_stride) {
    auto* start = panels + steps * width;
    memset(start, 0, width * sizeof *start);
    if constexpr (V::kLeftBias != 0) {
      // Start from minus what the bias will add. Sums wrap, so the end result is still exact.
      const std::uint32_t bias = V::kLeftBias * 0x01010101u;
      typename V::Vector sums[V::kVectors] = {};
      for (Index step = 0; step < steps; ++step) {
        for (int v = 0; v < V::kVectors; ++v) {
          const auto words = V::load(panels + step * width + v * V::kLanes);
          if constexpr (V::kRun == 0) {
            sums[v] = V::multiply_add(sums[v], V::broadcast(&bias), words);
          } else {
            sums[v] = V::widen_add(
                sums[v], V::multiply_add(typename V::Vector{}, V::broadcast(&bias), words));
          }
        }
      }
      for (int v = 0; v < V::kVectors; ++v) V::store(start + v * V::kLanes, sums[v]);
      for (Index j = 0; j < width; ++j) start[j] = 0 - start[j];
    }
  }
}

// One step of a tile.
template <class V, int Vectors>
FASTELM_INLINE void multiply_step(const Word<typename V::Code>* left,
                                  const Word<typename V::Code>* right,
                                  typename V::Vector (&tile)[V::kRows][Vectors]) {
  typename V::Vector words[Vectors];
  FASTELM_UNROLL for (int v = 0; v < Vectors; ++v) words[v] = V::load(right + v * V::kLanes);
  FASTELM_UNROLL for (int i = 0; i < V::kRows; ++i) {
    const auto word = V::broadcast(left + i);
    FASTELM_UNROLL for (int v = 0; v < Vectors; ++v) {
      tile[i][v] = V::multiply_add(tile[i][v], word, words[v]);
    }
  }
}

// Calls visit(i, v) for each register of a tile.
template <class V, int Vectors, class Visit>
FASTELM_INLINE void for_tile(Visit visit) {
  FASTELM_UNROLL for (int i = 0; i < V::kRows; ++i) {
    FASTELM_UNROLL for (int v = 0; v < Vectors; ++v) visit(i, v);
  }
}

// Falls through to a narrower tile when fewer vectors cover `cols`.
template <class V, int Vectors = V::kVectors>
void multiply_tile(Index steps, const Word<typename V::Code>* left,
                   const Word<typename V::Code>* right, Index cols, Sum<typename V::Code>* sums,
                   Index sums_stride, const void* upcoming) {
  if constexpr (Vectors > 1) {
    if (cols <= (Vectors - 1) * V::kLanes) {
      return multiply_tile<V, Vectors - 1>(steps, left, right, cols, sums, sums_stride, upcoming);
    }
  }
  constexpr Index width = V::kVectors * V::kLanes;
  const auto* start = right + steps * width;
  const auto sum = [=](int i, int v) { return sums + i * sums_stride + v * V::kLanes; };
  typename V::Vector tile[V::kRows][Vectors];
  if constexpr (V::kRun == 0) {
    for_tile<V, Vectors>([&](int i, int v) { tile[i][v] = V::load(start + v * V::kLanes); });
    for (Index step = 0; step < steps; ++step, left += V::kRows, right += width) {
      prefetch<kSoon>(left, 1024);  // left panels stream in from the last-level cache
      prefetch(upcoming, step * kFetchedBytes);
      multiply_step<V>(left, right, tile);
    }
    for_tile<V, Vectors>([&](int i, int v) { V::store(sum(i, v), tile[i][v]); });
  } else {
    // The registers hold a run's narrow sums, and the wide ones stay in the L1 cache.
    for_tile<V, Vectors>(
        [&](int i, int v) { V::store(sum(i, v), V::load(start + v * V::kLanes)); });
    const auto run = [&](Index count) {
      for_tile<V, Vectors>([&](int i, int v) { tile[i][v] = typename V::Vector{}; });
      FASTELM_UNROLL for (Index step = 0; step < count; ++step, left += V::kRows, right += width) {
        multiply_step<V>(left, right, tile);
      }
      for_tile<V, Vectors>(
          [&](int i, int v) { V::store(sum(i, v), V::widen_add(V::load(sum(i, v)), tile[i][v])); });
    };
    for (Index step = 0; step + V::kRun <= steps; step += V::kRun) {
      for (Index line = 0; line < 128; line += 64) {
        prefetch<kSoon>(left, 1024 + line);
        prefetch(upcoming, step * kFetchedBytes + line);
      }
      run(V::kRun);
    }
    if (steps % V::kRun != 0) run(steps % V::kRun);
  }
}

template <class V, class Code = typename V::Code>
Sum<Code> dot(const Code* left, Index left_stride, const Code* right, Index right_stride,
              Index count) {
  Sum<Code> lanes[V::kLanes] = {};
  if constexpr (kRounded<Code>) {
    for (Index k = 0; k < count; ++k) lanes[0] += left[k * left_stride] * right[k * right_stride];
  } else {
    auto sum = V::load(lanes);
    for (Index k = 0; k < count; ++k) {
      sum = V::multiply_add(sum, V::broadcast(left + k * left_stride),
                            V::broadcast(right + k * right_stride));
    }
    V::store(lanes, sum);
  }
  return lanes[0];
}

}  // namespace
}  // namespace fastelm
