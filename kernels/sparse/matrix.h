// A pruned matrix of weights, packed for the sparse product of product.h.
//
// The matrix has a row for each output and a column for each feature. It is cut into *bands* of
// rows, and a band into *tiles*. The rows of a tile are sorted by how many weights they have there,
// and taken four at a time as a *group*. A group is a run of *steps*, each with one weight of each
// of its rows; the shorter rows are padded with zeros. This is sliced ELLPACK, with the
// SELL-C-sigma sorting. A weight takes five bytes, and the layout is the same for every SIMD
// target.
#pragma once

#include <array>
#include <cstddef>

#include "doppio/runtime/cpu/threads.h"
#include "doppio/runtime/tensor/dtype.h"

namespace doppio::ops {

constexpr int64_t kBandRows = 64;
constexpr int64_t kTileColumns = 256;
constexpr int kGroupRows = 4;

struct SparseStep {
  std::array<float, kGroupRows> weights;
  std::array<uint8_t, kGroupRows> columns;  // Within the tile.
};

// Its steps follow it in memory, and then the next group. No group is empty.
struct SparseGroup {
  std::array<uint8_t, kGroupRows> rows;  // Within the band.
  uint32_t step_count;

  const SparseStep* begin() const { return reinterpret_cast<const SparseStep*>(this + 1); }
  const SparseStep* end() const { return begin() + step_count; }
  const SparseGroup* next() const { return reinterpret_cast<const SparseGroup*>(end()); }
};

struct SparseSize {
  int64_t rows;
  int64_t columns;
  int64_t weights;  // Those that are not pruned.

  int64_t bands() const { return internal::CeilDiv(rows, kBandRows); }
  int64_t tiles_per_band() const { return internal::CeilDiv(columns, kTileColumns); }
  int64_t tiles() const { return bands() * tiles_per_band(); }
  // What the packed matrix takes at most, wherever its weights lie.
  size_t MostBytes() const;
};

// A view of a packed matrix. Its memory starts with the offset of each tile, and that of the end.
class SparseMatrix {
 public:
  SparseMatrix(const SparseSize& size, const void* packed)
      : size_(size), packed_(static_cast<const std::byte*>(packed)) {}

  const SparseSize& size() const { return size_; }

  // The first group of a tile. Tiles are numbered band by band, and each ends where the next
  // starts.
  const SparseGroup* Tile(int64_t tile) const {
    return reinterpret_cast<const SparseGroup*>(packed_ +
                                                reinterpret_cast<const size_t*>(packed_)[tile]);
  }

  // Calls `visit(row within the band, column, weight)` for each weight that is not zero.
  template <class Visit>
  void ForEachWeight(int64_t band, const Visit& visit) const {
    int64_t tile = band * size_.tiles_per_band();
    for (int64_t first = 0; first < size_.columns; first += kTileColumns, ++tile) {
      for (const SparseGroup* group = Tile(tile); group != Tile(tile + 1); group = group->next()) {
        for (const SparseStep& step : *group) {
          for (int i = 0; i < kGroupRows; ++i) {
            if (step.weights[i] != 0)
              visit(group->rows[i], first + step.columns[i], step.weights[i]);
          }
        }
      }
    }
  }

 private:
  SparseSize size_;
  const std::byte* packed_;
};

// What a matrix is packed from: the parts of docs/bitmask.md, which must agree with each other.
struct BitmaskMatrix {
  int64_t rows;
  int64_t columns;
  DType dtype;  // float32, float16 or bfloat16.
  const void* values;
  const uint8_t* bitmask;
  const int64_t* row_offsets;
};

// The size of `matrix` once it is packed, or that of its transpose.
size_t SparseBytes(const BitmaskMatrix& matrix, bool transpose);

// Packs `matrix` or its transpose, on all threads. `packed` is aligned to 8.
void PackSparse(const BitmaskMatrix& matrix, bool transpose, void* packed);

// Writes the weights into a dense matrix that holds zeros, or into its transpose.
void UnpackSparse(const SparseMatrix& matrix, bool transpose, float* dense);

}  // namespace doppio::ops
