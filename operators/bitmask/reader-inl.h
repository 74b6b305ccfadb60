// Expands a row of a compressed matrix into dense vectors, one 32-bit word of its mask at a time.
#if defined(DOPPIO_BITMASK_READER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_BITMASK_READER_INL_H_
#undef DOPPIO_BITMASK_READER_INL_H_
#else
#define DOPPIO_BITMASK_READER_INL_H_
#endif

#include <hwy/cache_control.h>

#include <cstring>
#include <span>

#include "doppio/kernels/simd/compress-inl.h"
#include "doppio/kernels/simd/half-inl.h"
#include "doppio/operators/bitmask/layout.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

constexpr int64_t kWordColumns = 32;

// These loops have too many instructions per byte for the hardware to prefetch far enough.
constexpr size_t kPrefetchBytes = 2048;

// A cursor in a row whose offset lies within the values. It never reads past their end, even if the
// mask is corrupt. `Stored` elements come out as `T`, which is their own type or float.
template <class Stored, class T = Stored>
class RowReader {
 public:
  RowReader() = default;
  // `column` is a multiple of 8.
  HWY_INLINE RowReader(const BitmaskView& matrix, int64_t row, int64_t column)
      : values_(static_cast<const Bits*>(matrix.values)),
        count_(matrix.layout.values),
        next_(matrix.row_offsets[row]),
        mask_(matrix.RowMask(row) + column / 8) {
    if (column > 0) next_ += CountBits(matrix.RowMask(row), column);
  }

  // Calls `take(reader, column, vector)` for the next `columns` of each row, zero-padded to a whole
  // word. `column` counts from the cursor. Reading several rows keeps more loads in flight.
  template <size_t kReaders, class Take>
  static HWY_INLINE void Read(std::span<RowReader, kReaders> readers, int64_t columns,
                              const Take& take) {
    const bool safe = std::all_of(readers.begin(), readers.end(), [=](const RowReader& reader) {
      return reader.InBounds(columns);
    });
    const int64_t safe_words = safe ? columns / kWordColumns : 0;
    if (safe_words > 0) ReadWords(readers, safe_words, take);
#pragma GCC unroll 4
    for (size_t i = 0; i < kReaders; ++i) {
      readers[i].ReadChecked(safe_words * kWordColumns, columns,
                             [&](int64_t column, auto vector)
                                 HWY_ATTR { take(i, column, vector); });
      readers[i].mask_ += columns / 8;
    }
  }

  // The index of the next value.
  int64_t position() const { return next_; }

  // `to` needs room for whole words.
  HWY_INLINE void Expand(int64_t columns, T* to) {
    Read(std::span<RowReader, 1>(this, 1), columns,
         [to](size_t, int64_t column, auto vector)
             HWY_ATTR { StoreU(vector, CompressTag<T>(), to + column); });
  }

 private:
  using Bits = hwy::UnsignedFromSize<sizeof(Stored)>;
  using G = Compressor<hn::Rebind<Bits, CompressTag<T>>>;
  using Padded = std::array<Bits, G::kMiddle + kWordColumns>;

  // A vector load reaches past the values it uses on both sides, so those at the ends are copied.
  HWY_INLINE bool InBounds(int64_t columns) const {
    return next_ >= G::kMiddle && next_ + columns <= count_;
  }

  static HWY_NOINLINE const Bits* Copy(const Bits* values, int64_t first, int64_t end,
                                       Padded& copy) {
    copy = {};
    for (int64_t i = 0; i < std::min(kWordColumns, end - first); ++i)
      copy[G::kMiddle + i] = values[first + i];
    return copy.data() + G::kMiddle;
  }

  static HWY_INLINE uint32_t FirstBits(const uint8_t* mask, int64_t count) {
    uint64_t word = 0;
    for (int64_t bit = 0; bit < count; bit += 8) word |= uint64_t{mask[bit / 8]} << bit;
    return static_cast<uint32_t>(word % (uint64_t{1} << count));
  }

  template <size_t kReaders, class Take>
  static HWY_INLINE void ReadWords(std::span<RowReader, kReaders> readers, int64_t words,
                                   const Take& take) {
    std::array<const uint8_t*, kReaders> masks;
    std::array<const Bits*, kReaders> nexts;
#pragma GCC unroll 4
    for (size_t i = 0; i < kReaders; ++i) {
      masks[i] = readers[i].mask_;
      nexts[i] = readers[i].values_ + readers[i].next_;
    }
    for (int64_t index = 0; index < words; ++index) {
#pragma GCC unroll 4
      for (size_t i = 0; i < kReaders; ++i) {
#pragma GCC unroll 4
        for (size_t line = 0; line < kWordColumns * sizeof(Bits); line += 64) {
          hwy::Prefetch(nexts[i] + (kPrefetchBytes + line) / sizeof(Bits));
        }
        uint32_t word = 0;
        std::memcpy(&word, masks[i] + index * sizeof(word), sizeof(word));
        ReadWord(word, nexts[i], index * kWordColumns,
                 [&](int64_t column, auto vector) HWY_ATTR { take(i, column, vector); });
        nexts[i] += std::popcount(word);
      }
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < kReaders; ++i) readers[i].next_ = nexts[i] - readers[i].values_;
  }

  template <class Take>
  HWY_INLINE void ReadChecked(int64_t column, int64_t end, const Take& take) {
    for (; column < end; column += kWordColumns) {
      const uint32_t word = FirstBits(mask_ + column / 8, std::min(kWordColumns, end - column));
      Padded copy;
      ReadWord(word, InBounds(kWordColumns) ? values_ + next_ : Copy(values_, next_, count_, copy),
               column, take);
      next_ += std::popcount(word);
    }
  }

  template <class Take>
  static HWY_INLINE void ReadWord(uint64_t word, const Bits* values, int64_t column,
                                  const Take& take) {
#pragma GCC unroll 4
    for (int first = 0; first < kWordColumns; first += G::kSize) {
      const size_t before_middle = std::popcount(word % (uint64_t{1} << (first + G::kMiddle)));
      const auto expanded = G::LoadExpanded(values + before_middle, word >> first & G::kAllBits);
      if constexpr (std::is_same_v<Stored, T>) {
        take(column + first, BitCast(CompressTag<T>(), expanded));
      } else {
        take(column + first, Widen<Stored>(CompressTag<T>(), expanded));
      }
    }
  }

  const Bits* values_ = nullptr;
  int64_t count_ = 0;
  int64_t next_ = 0;
  const uint8_t* mask_ = nullptr;
};

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
