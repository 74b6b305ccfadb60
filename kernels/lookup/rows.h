// Reading and updating the rows of a table that indices name, on the CPU.
#pragma once

#include "doppio/kernels/lookup/lookup.h"
#include "doppio/runtime/cpu/threads.h"
#include "doppio/runtime/kernel/kernel.h"
#include "doppio/runtime/tensor/tensor.h"

namespace doppio::ops {

// Throws for an index that is out of range, so it comes before anything that uses them.
void RequireInRange(const Lookup& lookup, const void* indices);
// (indices) -> (). The same as a kernel.
Kernel PrepareIndexCheck(const Lookup& lookup);

// Rows lie anywhere, so the processor cannot guess the next. Kernels prefetch this far ahead.
constexpr int64_t kRowsAhead = 12;

// The empty asm keeps g++ from dropping the calls of a function that only prefetches.
inline void Prefetch(const void* row, size_t bytes) {
  constexpr size_t kMostBytes = 1024;
  for (size_t i = 0; i < std::min(bytes, kMostBytes); i += internal::kAlignment)
    __builtin_prefetch(static_cast<const std::byte*>(row) + i);
  asm volatile("");
}

// Calls `update(position, row)` for each index, and a little earlier `prefetch(row)`. Indices
// may repeat, so threads divide the rows among them, and each row sees its updates in order.
template <class PrefetchRow, class Update>
void UpdateRows(const Lookup& lookup, const void* indices, const PrefetchRow& prefetch,
                const Update& update) {
  constexpr int64_t kParts = 64;
  const int64_t rows = lookup.tables * lookup.length;
  const int64_t part = internal::CeilDiv(rows, kParts);
  if (rows == 0) return;
  ParallelFor(kParts, lookup.tables * lookup.count * lookup.inner / kParts, [&](Share share) {
    const int64_t begin = share.begin * part;
    const int64_t end = std::min(share.end * part, rows);
    std::array<std::pair<int64_t, int64_t>, 256> own;
    for (int64_t table = begin / lookup.length; table * lookup.length < end; ++table) {
      for (int64_t i = 0; i < lookup.count;) {
        // Collected with no branch, which would be mispredicted half of the time.
        int64_t found = 0;
        for (; i < lookup.count && found < std::ssize(own); ++i) {
          const int64_t row =
              table * lookup.length + lookup.Row(indices, lookup.FirstIndex(table) + i);
          own[found] = {table * lookup.count + i, row};
          found += static_cast<int>(row >= begin) & static_cast<int>(row < end);
        }
        for (int64_t k = -kRowsAhead; k < found; ++k) {
          if (k + kRowsAhead < found) prefetch(own[k + kRowsAhead].second);
          if (k >= 0) update(own[k].first, own[k].second);
        }
      }
    }
  });
}

// Calls `visit(row)` with a function from a position among the indices to its row. The function is
// compiled for the indices' type, which matters where a row is only one element.
template <class Visit>
void WithTypedRows(const Lookup& lookup, const void* indices, const Visit& visit) {
  const auto typed = [&](const auto* first) {
    visit([first, length = lookup.length](int64_t i) {
      return first[i] + (first[i] < 0 ? length : 0);
    });
  };
  lookup.type.wide ? typed(static_cast<const int64_t*>(indices))
                   : typed(static_cast<const int32_t*>(indices));
}

// y[row] += values[position] * weight
template <class T>
void AddToRows(const Lookup& lookup, const void* indices, const T* values, T weight, T* y) {
  const int64_t inner = lookup.inner;
  if (inner == 1) {
    return ParallelFor(lookup.tables, lookup.count, [&](Share share) {
      WithTypedRows(lookup, indices, [=](const auto row) {
        for (int64_t table = share.begin; table < share.end; ++table) {
          for (int64_t i = 0; i < lookup.count; ++i)
            y[table * lookup.length + row(lookup.FirstIndex(table) + i)] +=
                values[table * lookup.count + i] * weight;
        }
      });
    });
  }
  UpdateRows(
      lookup, indices, [=](int64_t row) { Prefetch(y + row * inner, inner * sizeof(T)); },
      [=](int64_t position, int64_t row) {
        const T* from = values + position * inner;
        T* to = y + row * inner;
        const T factor = weight;
        const int64_t count = inner;
#pragma omp simd
        for (int64_t i = 0; i < count; ++i) to[i] += from[i] * factor;
      });
}

}  // namespace doppio::ops
