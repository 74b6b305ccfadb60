#include "doppio/kernels/lookup/rows.h"

#include "doppio/kernels/formula/loop.h"

namespace doppio::ops {
namespace {

// An index is in range if neither it nor its distance to the last row is negative. This vectorises.
template <class T, class Bits = std::make_unsigned_t<T>>
bool AllInRange(const T* indices, int64_t count, int64_t length) {
  const auto last = static_cast<Bits>(std::min<int64_t>(length - 1, std::numeric_limits<T>::max()));
  Bits signs = 0;
#pragma omp simd reduction(| : signs)
  for (int64_t i = 0; i < count; ++i)
    signs |= static_cast<Bits>(indices[i]) | (last - static_cast<Bits>(indices[i]));
  return static_cast<T>(signs) >= 0;
}

}  // namespace

void RequireInRange(const Lookup& lookup, const void* indices) {
  const int64_t count = lookup.indices();
  if (lookup.type.wide ? AllInRange(static_cast<const int64_t*>(indices), count, lookup.length)
                       : AllInRange(static_cast<const int32_t*>(indices), count, lookup.length))
    return;
  for (int64_t i = 0; i < count; ++i) {
    if (!InRange(lookup.Row(indices, i), lookup.length))
      OutOfRange("index", lookup.length, "rows")(i, lookup.type.At(indices, i));
  }
}

Kernel PrepareIndexCheck(const Lookup& lookup) {
  return {"loop", [lookup](const Buffers& io) { RequireInRange(lookup, io.inputs[0]); }};
}

}  // namespace doppio::ops
