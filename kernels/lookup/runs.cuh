// Sorted indices come in *runs* that name one row. A run belongs to the threads of its first index,
// which apply its updates in order. So no two threads write one element, and the bits repeat.
#pragma once

#include "doppio/kernels/layout/extent.h"
#include "doppio/kernels/lookup/checked.cuh"

namespace doppio::ops::cuda {

// The end of the keys from `begin` on that equal `key`. Most runs are short, so the steps double.
__device__ inline int64_t EndOfRun(const KeyedPosition* sorted, int64_t count, int64_t begin,
                                   int64_t key) {
  int64_t step = 1;
  for (; begin + step <= count && sorted[begin + step - 1].key == key; step *= 2) begin += step;
  const int64_t end = begin + step - 1 < count ? begin + step - 1 : count;
  return PartitionPoint(begin, end, [=](int64_t i) { return sorted[i].key == key; });
}

// The run that starts at `i`. It is empty if none does.
__device__ inline Interval RunAt(const KeyedPosition* sorted, int64_t count, int64_t i) {
  const int64_t key = sorted[i].key;
  if (i > 0 && sorted[i - 1].key == key) return {i, i};
  return {i, EndOfRun(sorted, count, i + 1, key)};
}

// Calls `use(load(i))` for every `stride`th i of a span, in order. Rows lie anywhere, so several
// loads are started before the first is waited for.
template <class Load, class Use>
__device__ __forceinline__ void LoadAhead(Interval span, int64_t stride, const Load& load,
                                          const Use& use) {
  constexpr int kInFlight = 4;
  for (int64_t first = span.begin; first < span.end; first += kInFlight * stride) {
    decltype(load(first)) loaded[kInFlight] = {};
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      if (first + k * stride < span.end) loaded[k] = load(first + k * stride);
    }
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      if (first + k * stride < span.end) use(loaded[k]);
    }
  }
}

// One pack of a row, with the run that updates it.
template <class T>
struct RunOfPack {
  struct Update {
    PackRange<T> at;  // In an array that has a row for each index.
    Pack<T> values;
  };

  // Calls `use(Update)` in the order of the indices.
  template <class Use>
  __device__ __forceinline__ void ForEach(const T* values, const Use& use) const {
    const auto load = [&](int64_t i) {
      const PackRange<T> at = {first_value + sorted[i].position * inner, row.count};
      return Update{at, at.Load(values)};
    };
    LoadAhead(run, 1, load, use);
  }

  PackRange<T> row;  // In the table.
  Interval run;
  const KeyedPosition* sorted;
  int64_t first_value;
  int64_t inner;
};

template <class T, class Body>
struct RunOfPackCall {
  __device__ __forceinline__ void operator()(int64_t thread) const {
    const Divider::Result in_row = packs.Divide(thread);
    const Divider::Result in_table = indices.Divide(in_row.quotient);
    const Interval run = RunAt(sorted, indices.divisor(), in_table.remainder);
    if (run.size() == 0) return;
    const int64_t table = in_table.quotient;
    const int64_t column = in_row.remainder * kPackSize<T>;
    const int64_t row = table * lookup.length + sorted[run.begin].key;
    body(RunOfPack<T>{PackRange<T>::From(row * lookup.inner + column, lookup.inner - column), run,
                      sorted, table * lookup.count * lookup.inner + column, lookup.inner});
  }

  Lookup lookup;
  Divider packs;
  Divider indices;
  const KeyedPosition* sorted;
  Body body;
};

// Calls `body(RunOfPack<T>)` for each pack of each row that is named. `sorted` is from SortRows.
template <class T, class Body>
void ForEachRunOfPack(const Queue& queue, const Lookup& lookup, const KeyedPosition* sorted,
                      const Body& body) {
  const int64_t packs = CeilDiv(lookup.inner, kPackSize<T>);
  ForEachIfValid(
      queue, lookup.tables * lookup.count * packs,
      RunOfPackCall<T, Body>{lookup, Divider(packs), Divider(lookup.indices()), sorted, body});
}

}  // namespace doppio::ops::cuda
