// Compresses and expands a group: up to eight elements, with a mask bit each. "Dense" has every
// element in place; "packed" has only those whose bit is set. The mask indexes a table of byte
// shuffles. A shuffle stays within 16 bytes, so each half of a wider group is packed separately.
// That beats a cross-lane permute, and Highway 1.0's Compress copies its table at every call.
#if defined(DOPPIO_SIMD_COMPRESS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_SIMD_COMPRESS_INL_H_
#undef DOPPIO_SIMD_COMPRESS_INL_H_
#else
#define DOPPIO_SIMD_COMPRESS_INL_H_
#endif

#include <bit>

#include "doppio/kernels/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

template <class T>
using CompressTag = hn::CappedTag<T, std::min<size_t>(8, 32 / sizeof(T))>;

// One bit for each lane; lane 0 is the lowest bit.
template <class D>
HWY_INLINE size_t MaskBits(D tag, hn::Mask<D> mask) {
  static_assert(hn::MaxLanes(D()) <= 16);
  std::array<uint8_t, 8> bytes;
  StoreMaskBits(tag, mask, bytes.data());
  return hn::MaxLanes(D()) > 8 ? bytes[0] | size_t{bytes[1]} << 8 : bytes[0];
}

// For unsigned integers. Both directions access kSize packed elements, whatever the mask is.
template <class D>
class Compressor {
 public:
  using T = hn::TFromD<D>;
  using V = hn::Vec<D>;
  static constexpr int kSize = hn::MaxLanes(D());
  static constexpr size_t kAllBits = (1U << kSize) - 1;
  // The first element of the upper half, or 0 for a group that fits into 16 bytes.
  static constexpr int kMiddle = kSize * sizeof(T) > 16 ? kSize / 2 : 0;

  // Writes the elements whose bits are set, followed by unspecified ones.
  static HWY_INLINE void StorePacked(V dense, size_t bits, T* to) {
    if constexpr (kSize == 1) {
      StoreU(dense, D(), to);
    } else if constexpr (kMiddle == 0) {
      StoreU(Shuffle(dense, kPacking[bits]), D(), to);
    } else {
      const V packed = Shuffle(dense, kPacking[bits]);
      const hn::Half<D> half;
      StoreU(LowerHalf(half, packed), half, to);
      StoreU(UpperHalf(half, packed), half, to + CountInLowerHalf(bits));
    }
  }

  // `middle` points to where element kMiddle would be among the packed values. A load centered
  // there puts the lower half's values at the end of that half, and the upper half's at its start.
  static HWY_INLINE V LoadExpanded(const T* middle, size_t bits) {
    const V packed = LoadU(D(), middle - kMiddle);
    if constexpr (kSize == 1) {
      return And(packed, Set(D(), static_cast<T>(-bits)));
    } else {
      return Shuffle(packed, kExpanding[bits]);
    }
  }

 private:
  struct alignas(kSize * sizeof(T)) Entry : std::array<uint8_t, kSize * sizeof(T)> {};
  using Table = std::array<Entry, kAllBits + 1>;

  static constexpr size_t CountInLowerHalf(size_t bits) {
    return std::popcount(bits % (1U << kMiddle));
  }

  static constexpr Table MakeTable(bool packing) {
    constexpr uint8_t kZero = 0x80;
    Table table = {};
    for (size_t bits = 0; bits <= kAllBits; ++bits) {
      table[bits].fill(kZero);
      size_t packed = packing ? 0 : (kMiddle - CountInLowerHalf(bits)) * sizeof(T);
      for (size_t dense = 0; dense < sizeof(Entry); ++dense) {
        if (dense == 16) packed = 16;
        if ((bits >> (dense / sizeof(T)) & 1) == 0) continue;
        table[bits][packing ? packed : dense] = (packing ? dense : packed) % 16;
        ++packed;
      }
    }
    return table;
  }
  static constexpr Table kPacking = MakeTable(true);
  static constexpr Table kExpanding = MakeTable(false);

  static HWY_INLINE V Shuffle(V values, const Entry& entry) {
    const hn::Repartition<uint8_t, D> bytes;
    return BitCast(D(), TableLookupBytesOr0(BitCast(bytes, values), Load(bytes, entry.data())));
  }
};

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
