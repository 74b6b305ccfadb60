// Looks bytes up in a table of 256.
#if defined(DOPPIO_QUANTIZE_LOOKUP_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_QUANTIZE_LOOKUP_INL_H_
#undef DOPPIO_QUANTIZE_LOOKUP_INL_H_
#else
#define DOPPIO_QUANTIZE_LOOKUP_INL_H_
#endif

#include "doppio/kernels/quantize/quantize.h"
#include "doppio/kernels/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR
// A shuffle looks up 16 entries by the low four bits of an index, and gives 0 if the top bit is
// set. That leaves bits 4 to 6, and each of those chooses between two results. This takes care of
// kBit and those below it.
template <int kBit>
HWY_INLINE Vec<uint8_t> ShuffledEntries(const uint8_t* table, Vec<uint8_t> x) {
  const Tag<uint8_t> d;
  if constexpr (kBit < 16) {
    const Vec<uint8_t> index = And(x, Splat<uint8_t>(0x8f));
    return Or(TableLookupBytesOr0(LoadDup128(d, table), index),
              TableLookupBytesOr0(LoadDup128(d, table + 128), Xor(index, Splat<uint8_t>(0x80))));
  } else {
    return IfThenElse(TestBit(x, Splat<uint8_t>(kBit)), ShuffledEntries<kBit / 2>(table + kBit, x),
                      ShuffledEntries<kBit / 2>(table, x));
  }
}
#endif

// `y` may be `x`.
inline void LookUpBytes(const ByteTable& table, const uint8_t* x, int64_t count, uint8_t* y) {
  int64_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  const Tag<uint8_t> d;
  alignas(16) const ByteTable aligned = table;
  for (; i + kLanes<uint8_t> <= count; i += kLanes<uint8_t>)
    StoreU(ShuffledEntries<64>(aligned.data(), LoadU(d, x + i)), d, y + i);
#endif
  for (; i < count; ++i) y[i] = table[x[i]];
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
