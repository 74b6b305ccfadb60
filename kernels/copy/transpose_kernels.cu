#include <type_traits>

#include "doppio/kernels/copy/transpose_kernels.h"
#include "doppio/kernels/cuda/kernel.cuh"

namespace doppio::ops::cuda {
namespace {

// A word has at least a bank of shared memory to itself.
template <class Word>
using Cell = std::conditional_t<(sizeof(Word) < sizeof(uint32_t)), uint32_t, Word>;

// Calls `visit(step, cell, offset)` for this thread's words in a tile that has the extents `left`.
template <class Visit>
__device__ __forceinline__ void ForEachWord(const TileOrder& order,
                                            const std::array<int, kTileAxes>& left,
                                            const Visit& visit) {
  const TilePlace own = order.At(ThreadInBlock());
#pragma unroll
  for (int k = 0; k < kTileSteps; ++k) {
    const TilePlace& step = order.steps[k];
    bool inside = true;
#pragma unroll
    for (int i = 0; i < kTileAxes; ++i) inside &= step.position[i] < left[i] - own.position[i];
    if (inside) visit(k, own.cell + step.cell, own.offset + step.offset);
  }
}

template <class Word>
__global__ void __launch_bounds__(kTileThreads, 4)
    TransposeKernel(const __grid_constant__ Transposition t, const Word* source, Word* target) {
  Cell<Word>* const cells = SharedArray<Cell<Word>>();
  for (int64_t tile = blockIdx.x; tile < t.tiles; tile += gridDim.x) {
    const Word* from = source;
    Word* to = target;
    std::array<int, kTileAxes> left;
    int64_t outer = tile;
#pragma unroll
    for (int i = 0; i < kTileAxes; ++i) {
      const Transposition::Axis& axis = t.axes[i];
      const Divider::Result split = axis.tiles.Divide(outer);
      const int64_t first = split.remainder * axis.extent;
      left[i] = axis.size - first < axis.extent ? static_cast<int>(axis.size - first) : axis.extent;
      from += first * t.read.axes[i].stride;
      to += first * t.write.axes[i].stride;
      outer = split.quotient;
    }
    const Indexer::Offsets corner = t.other_axes.At(outer);
    from += corner.a;
    to += corner.b;

    Cell<Word> held[kTileSteps] = {};
    ForEachWord(t.read, left, [&](int k, int, int64_t offset) { held[k] = from[offset]; });
    __syncthreads();  // Earlier reads of the cells must finish first.
    ForEachWord(t.read, left, [&](int k, int cell, int64_t) { cells[cell] = held[k]; });
    __syncthreads();
    ForEachWord(t.write, left, [&](int, int cell, int64_t offset) {
      to[offset] = static_cast<Word>(cells[cell]);
    });
  }
}

}  // namespace

void CopyTransposed(const Queue& queue, const Transposition& transposition, size_t word_bytes,
                    const void* source, void* target) {
  const auto launch = [&]<class Word>(Word) {
    if (word_bytes != sizeof(Word)) return;
    Launch(queue, {transposition.tiles, kTileThreads, transposition.cells * sizeof(Cell<Word>)},
           TransposeKernel<Word>, transposition, static_cast<const Word*>(source),
           static_cast<Word*>(target));
  };
  launch(uint8_t{});
  launch(uint16_t{});
  launch(uint32_t{});
  launch(uint64_t{});
}

}  // namespace doppio::ops::cuda
