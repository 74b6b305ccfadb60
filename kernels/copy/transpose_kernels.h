// A strided copy whose source and target are contiguous along different axes. A block reads a
// *tile* in the source's order into shared memory, and writes it in the target's.
//
// A tile has three axes: the source's contiguous one, the target's, and one more that fills the
// tile if those two are short. Its extents are powers of two.
#pragma once

#include <array>

#include "doppio/kernels/cuda/indexer.h"
#include "doppio/runtime/cuda/queue.h"

namespace doppio::ops::cuda {

constexpr int kTileAxes = 3;
constexpr int kTileThreads = 256;
constexpr int kTileSteps = 8;  // The words that each thread moves.

// Of one word, from the tile's corner.
struct TilePlace {
  std::array<int, kTileAxes> position;
  int cell;        // In shared memory.
  int64_t offset;  // In the source or the target.
};

// The order in which the threads read a tile, or write it. Each axis has some bits of a word's
// number. So the place of the word thread + step * kTileThreads is the sum of two places.
struct TileOrder {
  struct Axis {
    int shift;
    int mask;
    int cell_stride;
    int64_t stride;
  };

  constexpr TilePlace At(int word) const {
    TilePlace place = {};
    for (int i = 0; i < kTileAxes; ++i) {
      place.position[i] = word >> axes[i].shift & axes[i].mask;
      place.cell += place.position[i] * axes[i].cell_stride;
      place.offset += place.position[i] * axes[i].stride;
    }
    return place;
  }

  std::array<Axis, kTileAxes> axes;
  std::array<TilePlace, kTileSteps> steps;
};

struct Transposition {
  struct Axis {
    int64_t size;
    int extent;
    Divider tiles;
  };

  std::array<Axis, kTileAxes> axes;
  Indexer other_axes;  // Its a is in the source, and its b in the target.
  int64_t tiles;
  int cells;
  TileOrder read;
  TileOrder write;
};

// For words of 1, 2, 4 or 8 bytes.
void CopyTransposed(const internal::Queue& queue, const Transposition& transposition,
                    size_t word_bytes, const void* source, void* target);

}  // namespace doppio::ops::cuda
