#include "doppio/operators/index/rows.h"

namespace doppio::ops {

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
  return tools.ForEach(body::CheckIndex{lookup},
                       {count, 1, OutOfRange("index", lookup.length, "rows")});
}

Kernel PrepareIndexCheck(const CpuDevice& cpu, const Lookup& lookup) {
  return Composed::Cpu(
      Recipe{0, [&](const Toolkit& tools) { return PrepareIndexCheck(tools, lookup); }}, cpu);
}

}  // namespace doppio::ops
