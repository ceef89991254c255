#pragma once

#include "core/context.h"
#include "kernels/kernels.h"

namespace fastelm {

enum class Side { kLeft, kRight };

// One operand of a product, in the layout that kernels.h describes. It does not own its memory.
template <class Code>
struct Panels {
  Panels(const PrecisionKernels<Code>& kernels, Side side, Index line_count, Index depth)
      : lines(line_count),
        width(side == Side::kLeft ? kernels.tile_rows : kernels.tile_cols),
        steps(ceil_div(depth, kernels.word_depth)),
        // Whole cache lines, and a step to spare: the right side starts its sums there, and it
        // keeps panels from being a power of two apart.
        stride(round_up((steps + 1) * width, 16)),
        packer(side == Side::kLeft ? kernels.pack_left : kernels.pack_right) {}

  Index size() const { return ceil_div(lines, width) * stride; }

  // The panel that starts at `line`.
  Word<Code>* at(Index line) const { return words + line / width * stride; }

  // Packs at most kPackedLines lines, the first of which is line `first` of the operand.
  void pack(Matrix<const Code> some, Index first = 0) const { packer(some, at(first), stride); }

  void pack_all(Context& context, Matrix<const Code> source, Buffer& memory) {
    words = memory.reserve<Word<Code>>(size());
    const int workers = context.workers_for(double(size()));
    const Index share = round_up(ceil_div(lines, 2 * workers), kMaxTileCols);
    const Index count = workers > 1 ? math::min(share, kPackedLines) : kPackedLines;
    context.parallel_for(ceil_div(lines, count), workers, [&](Index task, int) {
      pack(source.some_rows(task * count, count), task * count);
    });
  }

  Index lines, width, steps, stride;
  void (*packer)(Matrix<const Code>, Word<Code>*, Index);
  Word<Code>* words = nullptr;
};

}  // namespace fastelm
