#include "doppio/kernels/lookup/rows.h"

#include "doppio/kernels/formula/prepare.h"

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

Kernel PrepareIndexCheck(const Lookup& lookup) {
  const int64_t count = lookup.indices();
  const Kernel one_by_one =
      PrepareLoop(CheckIndex{lookup}, {count, 1, OutOfRange("index", lookup.length, "rows")});
  return {one_by_one.name, [=](const Buffers& io) {
            const bool good = lookup.type.wide
                                  ? AllInRange(io.in<int64_t>(0), count, lookup.length)
                                  : AllInRange(io.in<int32_t>(0), count, lookup.length);
            if (!good) one_by_one.run(io);
          }};
}

}  // namespace doppio::ops
