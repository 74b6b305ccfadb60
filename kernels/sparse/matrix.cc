// Packing goes over the bitmask twice: to find where each tile starts, and to fill the tiles.
#include "doppio/kernels/sparse/matrix.h"

#include <atomic>
#include <bit>
#include <cstring>
#include <numeric>

#include "doppio/runtime/tensor/half.h"

namespace doppio::ops {
namespace {

size_t TileTableBytes(const SparseSize& size) { return (size.tiles() + 1) * sizeof(size_t); }

// The rows of a tile, from the one with the most weights to the one with the fewest.
class SortedRows {
 public:
  using Counts = std::array<int16_t, kBandRows>;

  // A row's place is the number of greater keys. Unlike a sort, counting those has no branches.
  explicit SortedRows(const Counts& counts) {
    Counts keys;
    for (int row = 0; row < kBandRows; ++row)
      keys[row] = static_cast<int16_t>(counts[row] * kBandRows + row);
    for (const int16_t key : keys) {
      int16_t place = 0;
      for (const int16_t other : keys) place = static_cast<int16_t>(place + (other > key ? 1 : 0));
      keys_[place] = key;
    }
  }

  uint8_t Row(int place) const { return keys_[place] % kBandRows; }
  uint32_t Count(int place) const { return keys_[place] / kBandRows; }

  size_t Bytes() const {
    size_t bytes = 0;
    for (int place = 0; place < kBandRows && Count(place) > 0; place += kGroupRows)
      bytes += sizeof(SparseGroup) + Count(place) * sizeof(SparseStep);
    return bytes;
  }

 private:
  Counts keys_;
};

// Reads the tiles out of a bitmask matrix. A *strip* is the rows of that matrix that one tile
// spans. Its tiles are read from left to right, which is the order of each row's values.
template <bool kTranspose>
class TilePacker {
 public:
  explicit TilePacker(const BitmaskMatrix& matrix)
      : matrix_(matrix),
        size_{kTranspose ? matrix.columns : matrix.rows,
              kTranspose ? matrix.rows : matrix.columns} {}

  size_t Bytes() const {
    std::atomic<size_t> bytes = TileTableBytes(size_);
    ForEachTile([&](const Tile& tile, Cursors&) { bytes += Sort(tile).Bytes(); });
    return bytes;
  }

  void Pack(std::byte* packed) const {
    auto* const offsets = reinterpret_cast<size_t*>(packed);
    offsets[0] = TileTableBytes(size_);
    ForEachTile([&](const Tile& tile, Cursors&) { offsets[tile.index + 1] = Sort(tile).Bytes(); });
    std::partial_sum(offsets, offsets + size_.tiles() + 1, offsets);
    TypeList<float, Float16, BFloat16>().Visit(matrix_.dtype, [&]<class Stored>(Stored) {
      ForEachTile([&](const Tile& tile, Cursors& cursors) {
        Fill<Stored>(tile, cursors, packed + offsets[tile.index]);
      });
    });
  }

 private:
  static constexpr int64_t kHeight = kTranspose ? kTileColumns : kBandRows;
  static constexpr int64_t kWidth = kTranspose ? kBandRows : kTileColumns;
  static constexpr int64_t kWordBits = 64;

  // For each row of a strip, the index of its next value.
  using Cursors = std::array<int64_t, kHeight>;

  // Its place in the bitmask matrix, and its number in the packed one.
  struct Tile {
    int64_t first_row;
    int64_t rows;
    int64_t first_column;
    int64_t columns;
    int64_t index;
  };

  template <class Visit>
  void ForEachTile(const Visit& visit) const {
    const int64_t strips = internal::CeilDiv(matrix_.rows, kHeight);
    ParallelForDynamic(strips, kHeight * matrix_.columns, [&](Share share) {
      for (int64_t strip = share.begin; strip < share.end; ++strip) {
        const int64_t rows = std::min(kHeight, matrix_.rows - strip * kHeight);
        Cursors cursors;
        std::copy_n(matrix_.row_offsets + strip * kHeight, rows, cursors.begin());
        for (int64_t i = 0; i * kWidth < matrix_.columns; ++i) {
          const auto [band, place] = kTranspose ? std::pair(i, strip) : std::pair(strip, i);
          visit(Tile{strip * kHeight, rows, i * kWidth,
                     std::min(kWidth, matrix_.columns - i * kWidth),
                     band * size_.tiles_per_band() + place},
                cursors);
        }
      }
    });
  }

  // Calls `visit(row, column, bits)` on the tile's part of the bitmask, a word at a time.
  template <class Visit>
  void ForEachWord(const Tile& tile, const Visit& visit) const {
    const int64_t row_bytes = internal::CeilDiv(matrix_.columns, 8);
    for (int64_t row = 0; row < tile.rows; ++row) {
      const uint8_t* mask =
          matrix_.bitmask + (tile.first_row + row) * row_bytes + tile.first_column / 8;
      for (int64_t column = 0; column < tile.columns; column += kWordBits) {
        uint64_t bits = 0;
        if (const int64_t left = tile.columns - column; left >= kWordBits) {
          std::memcpy(&bits, mask + column / 8, sizeof(bits));
        } else {
          std::memcpy(&bits, mask + column / 8, internal::CeilDiv(left, 8));
          bits %= uint64_t{1} << left;
        }
        visit(row, column, bits);
      }
    }
  }

  SortedRows Sort(const Tile& tile) const {
    SortedRows::Counts counts = {};
    ForEachWord(tile, [&](int64_t row, int64_t column, uint64_t bits) {
      if constexpr (kTranspose) {
        for (; bits != 0; bits &= bits - 1) ++counts[column + std::countr_zero(bits)];
      } else {
        counts[row] = static_cast<int16_t>(counts[row] + std::popcount(bits));
      }
    });
    return SortedRows(counts);
  }

  template <class Stored>
  void Fill(const Tile& tile, Cursors& cursors, std::byte* to) const {
    // Where each row's next weight goes.
    struct Slot {
      SparseStep* step;
      int lane;
    };
    std::array<Slot, kBandRows> slots = {};
    const SortedRows sorted = Sort(tile);
    std::memset(to, 0, sorted.Bytes());
    for (int place = 0; place < kBandRows && sorted.Count(place) > 0; place += kGroupRows) {
      auto* const group = reinterpret_cast<SparseGroup*>(to);
      auto* const steps = reinterpret_cast<SparseStep*>(group + 1);
      group->step_count = sorted.Count(place);
      for (int lane = 0; lane < kGroupRows; ++lane) {
        group->rows[lane] = sorted.Row(place + lane);
        slots[group->rows[lane]] = {steps, lane};
      }
      to = reinterpret_cast<std::byte*>(steps + group->step_count);
    }

    const auto* const values = static_cast<const Stored*>(matrix_.values);
    ForEachWord(tile, [&](int64_t row, int64_t first, uint64_t bits) {
      const Stored* value = values + cursors[row];
      const auto append = [&](Slot& slot, int64_t column) {
        if constexpr (internal::kIsHalf<Stored>) {
          slot.step->weights[slot.lane] = ToFloat(*value++);
        } else {
          slot.step->weights[slot.lane] = *value++;
        }
        slot.step++->columns[slot.lane] = static_cast<uint8_t>(column);
      };
      if constexpr (kTranspose) {
        for (; bits != 0; bits &= bits - 1) append(slots[first + std::countr_zero(bits)], row);
      } else {
        Slot slot = slots[row];  // A copy stays in registers.
        for (; bits != 0; bits &= bits - 1) append(slot, first + std::countr_zero(bits));
        slots[row] = slot;
      }
      cursors[row] = value - values;
    });
  }

  BitmaskMatrix matrix_;
  SparseSize size_;
};

}  // namespace

// The rows are sorted, so the padding of all groups of a tile is at most that of a single group
// with one full row and three empty ones.
size_t SparseSize::MostBytes() const {
  const int64_t padding = (kGroupRows - 1) * std::min(bands() * columns, weights);
  const int64_t groups = std::min(internal::CeilDiv(rows, kGroupRows) * tiles_per_band(), weights);
  return TileTableBytes(*this) + groups * sizeof(SparseGroup) +
         internal::CeilDiv(weights + padding, kGroupRows) * sizeof(SparseStep);
}

size_t SparseBytes(const BitmaskMatrix& matrix, bool transpose) {
  return transpose ? TilePacker<true>(matrix).Bytes() : TilePacker<false>(matrix).Bytes();
}

void PackSparse(const BitmaskMatrix& matrix, bool transpose, void* packed) {
  auto* const bytes = static_cast<std::byte*>(packed);
  transpose ? TilePacker<true>(matrix).Pack(bytes) : TilePacker<false>(matrix).Pack(bytes);
}

void UnpackSparse(const SparseMatrix& matrix, bool transpose, float* dense) {
  const SparseSize& size = matrix.size();
  for (int64_t band = 0; band < size.bands(); ++band) {
    matrix.ForEachWeight(band, [&](int64_t row, int64_t column, float weight) {
      row += band * kBandRows;
      dense[transpose ? column * size.rows + row : row * size.columns + column] = weight;
    });
  }
}

}  // namespace doppio::ops
