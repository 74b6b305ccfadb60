#include "doppio/operators/index/rows.h"

namespace doppio::ops {
namespace {

// The usual case, in vectors: neither an index nor its distance to the last row has a sign bit.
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

Lookup LookupOf(const InputSpec& table, const InputSpec& indices) {
  const int64_t length = table.shape[table.Axis(0)];
  return {1, length, table.shape.From(1).elements(), indices.shape.elements(),
          IndexTypeOf(indices)};
}

void RequireRows(const InputSpec& values, const Lookup& lookup, DType dtype) {
  const Shape rows = {lookup.tables, lookup.count, lookup.inner};
  Require(values.dtype == dtype && values.shape.elements() == rows.elements(),
          "{} should have {} rows of {} {}", values, lookup.tables * lookup.count, lookup.inner,
          dtype);
}

Kernel PrepareIndexCheck(const Toolkit& tools, const Lookup& lookup) {
  const int64_t count = lookup.per_table ? lookup.tables * lookup.count : lookup.count;
  Kernel kernel = tools.ForEach(body::CheckIndex{lookup},
                                {count, 1, OutOfRange("index", lookup.length, "rows")});
  if (tools.cpu() == nullptr) return kernel;
  kernel.run = [count, lookup, one_by_one = std::move(kernel.run)](const Buffers& io) {
    const bool good = lookup.type.wide ? AllInRange(io.in<int64_t>(0), count, lookup.length)
                                       : AllInRange(io.in<int32_t>(0), count, lookup.length);
    if (!good) one_by_one(io);
  };
  return kernel;
}

Kernel PrepareIndexCheck(const CpuDevice& cpu, const Lookup& lookup) {
  return OnCpu({0, [&](const Toolkit& tools) { return PrepareIndexCheck(tools, lookup); }})
      .build(cpu);
}

}  // namespace doppio::ops
