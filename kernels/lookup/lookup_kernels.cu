#include "doppio/kernels/cuda/scan.cuh"
#include "doppio/kernels/lookup/radix_sort.cuh"
#include "doppio/kernels/lookup/runs.cuh"
#include "doppio/kernels/simd/folds.h"
#include "doppio/kernels/simd/one_lane.cuh"

namespace doppio::ops::cuda {
namespace {

__device__ inline int64_t CheckedRow(const FaultSink& faults, const Lookup& lookup,
                                     const void* indices, int64_t i) {
  const int64_t row = lookup.Row(indices, i);
  if (InRange(row, lookup.length)) return row;
  Report(faults, LookupFault::kIndex, i, lookup.type.At(indices, i), lookup.length);
  return 0;
}

// Flipping the sign bit orders signed numbers as unsigned ones.
constexpr uint64_t kSignBit = uint64_t{1} << 63;

template <class T>
struct ReduceIntoPack {
  __device__ __forceinline__ T Combine(T old, T value) const {
    if (reducer == RowReducer::kAdd) return Add(old, value);
    if (reducer == RowReducer::kMul) return Mul(old, value);
    return reducer == RowReducer::kMax ? MinMaxOf<T, true>::Merge(old, value)
                                       : MinMaxOf<T, false>::Merge(old, value);
  }

  __device__ __forceinline__ void operator()(const RunOfPack<T>& run) const {
    const T weight = factors.weight != nullptr ? static_cast<T>(*factors.weight) : 1;
    const T scale = factors.scale != nullptr ? static_cast<T>(*factors.scale) : 1;
    Pack<T> row = run.row.Load(y);
    for (int64_t i = 0; scale != 1 && i < run.run.size(); ++i)
      row = MapPack([=](T old) { return Mul(old, scale); }, row);
    run.ForEach(values, [&](const typename RunOfPack<T>::Update& update) {
      row = MapPack([&](T old, T value) { return Combine(old, Mul(value, weight)); }, row,
                    update.values);
    });
    run.row.Store(row, y);
  }

  RowReducer reducer;
  RowFactors factors;
  const T* values;
  T* y;
};

}  // namespace

void CheckIndices(const Queue& queue, const Lookup& lookup, const void* indices) {
  const FaultSink faults = queue.faults;
  ForEach(queue, lookup.indices(),
          [=] __device__(int64_t i) { CheckedRow(faults, lookup, indices, i); });
}

// The sums are right up to the first bad length, which is the one that the host hears of.
const int64_t* ScanLengths(const Queue& queue, SegmentLengths lengths, const void* given,
                           RowLimit limit, std::byte* scratch) {
  const FaultSink faults = queue.faults;
  auto* offsets = reinterpret_cast<int64_t*>(scratch + kScanScratchBytes);
  Scan(
      queue, lengths.count,
      [=] __device__(int64_t i) { return static_cast<uint64_t>(lengths.type.At(given, i)); },
      [=] __device__(int64_t i, uint64_t before, uint64_t length) {
        const uint64_t left = static_cast<uint64_t>(limit.rows) - before;
        offsets[i] = static_cast<int64_t>(before);
        if (length > left) {
          Report(faults, LookupFault::kLength, i, static_cast<int64_t>(length),
                 static_cast<int64_t>(left));
        }
        if (i == lengths.count && limit.exact && left != 0)
          Report(faults, LookupFault::kTotal, 0, static_cast<int64_t>(before), limit.rows);
      },
      scratch);
  return offsets;
}

// The greatest key is found as the least complement, so that both start as all ones.
KeyRange ReadKeyRange(const Queue& queue, IndexType type, const void* keys, int64_t count,
                      std::byte* scratch) {
  using Bits = unsigned long long;
  constexpr KeyRange kEmpty = {0, -1};
  if (count == 0) return kEmpty;
  Bits found[2];
  auto* bounds = reinterpret_cast<Bits*>(scratch);
  internal::Check(cudaMemsetAsync(bounds, 0xff, sizeof(found), queue.stream), "cudaMemsetAsync");
  const int64_t threads = WholeWarps(CeilDiv(count, 8));
  ForEach(queue, threads, [=] __device__(int64_t thread) {
    const auto lesser = [](Bits a, Bits b) { return a < b ? a : b; };
    Bits least = ~Bits{0};
    Bits complement = ~Bits{0};
    for (int64_t i = thread; i < count; i += threads) {
      const Bits key = static_cast<Bits>(type.At(keys, i)) ^ kSignBit;
      least = lesser(least, key);
      complement = lesser(complement, ~key);
    }
    least = WarpReduce(least, kWarpSize, lesser);
    complement = WarpReduce(complement, kWarpSize, lesser);
    if (LaneInWarp() != 0) return;
    atomicMin(&bounds[0], least);
    atomicMin(&bounds[1], complement);
  });
  if (!ReadIfValid(queue, bounds, found, sizeof(found))) return kEmpty;
  return {static_cast<int64_t>(found[0] ^ kSignBit), static_cast<int64_t>(~found[1] ^ kSignBit)};
}

size_t GpuSortScratchBytes(int64_t count) {
  return SortScratchBytes(count) + SortChunks(count).count() * kDigits * sizeof(unsigned);
}

const KeyedPosition* SortKeys(const Queue& queue, IndexType type, const void* keys, int64_t count,
                              KeyRange range, std::byte* scratch) {
  const RadixSort sort(count, range, scratch);
  SortItem* items = sort.unsorted();
  ForEach(queue, count, [=] __device__(int64_t i) { items[i] = {{type.At(keys, i), i}}; });
  return sort.Run(queue);
}

const KeyedPosition* SortRows(const Queue& queue, const Lookup& lookup, const void* indices,
                              std::byte* scratch) {
  const int64_t rows = (lookup.per_table ? lookup.tables : 1) * lookup.length;
  const RadixSort sort(lookup.indices(), {0, rows - 1}, scratch);
  SortItem* items = sort.unsorted();
  const FaultSink faults = queue.faults;
  const Divider per_table(lookup.count);
  ForEach(queue, lookup.indices(), [=] __device__(int64_t i) {
    const int64_t table = per_table.Divide(i).quotient;
    items[i] = {{table * lookup.length + CheckedRow(faults, lookup, indices, i), i}};
  });
  return sort.Run(queue);
}

void GatherRows(const Queue& queue, const Lookup& lookup, size_t element_bytes, const void* x,
                const void* indices, void* y) {
  const RowCopier copier(lookup.inner * element_bytes, {x, y});
  const Divider per_table(lookup.count);
  ForEachIfValid(queue, copier.Threads(lookup.tables * lookup.count),
                 [=] __device__(int64_t thread) {
                   const auto [taken, word] = copier.Locate(thread);
                   const auto [table, i] = per_table.Divide(taken);
                   const int64_t row = lookup.Row(indices, lookup.FirstIndex(table) + i);
                   copier.Copy(word, x, table * lookup.length + row, y, taken);
                 });
}

void AssignRows(const Queue& queue, const Lookup& lookup, size_t element_bytes,
                const KeyedPosition* sorted, const void* values, void* y) {
  const RowCopier copier(lookup.inner * element_bytes, {values, y});
  const int64_t count = lookup.count;
  ForEachIfValid(queue, copier.Threads(count), [=] __device__(int64_t thread) {
    const auto [i, word] = copier.Locate(thread);
    if (i + 1 == count || sorted[i + 1].key != sorted[i].key)
      copier.Copy(word, values, sorted[i].position, y, sorted[i].key);
  });
}

void WidenIndices(const Queue& queue, const Lookup& lookup, const void* indices, int64_t* y) {
  ForEach(queue, lookup.count, [=] __device__(int64_t i) { y[i] = lookup.Row(indices, i); });
}

template <class T>
void ReduceIntoRows(const Queue& queue, const Lookup& lookup, RowReducer reducer,
                    RowFactors factors, const KeyedPosition* sorted, const T* values, T* y) {
  ForEachRunOfPack<T>(queue, lookup, sorted, ReduceIntoPack<T>{reducer, factors, values, y});
}

#define DOPPIO_INSTANTIATE(T)                                                       \
  template void ReduceIntoRows(const Queue&, const Lookup&, RowReducer, RowFactors, \
                               const KeyedPosition*, const T*, T*)
DOPPIO_INSTANTIATE(float);
DOPPIO_INSTANTIATE(double);
DOPPIO_INSTANTIATE(int32_t);
DOPPIO_INSTANTIATE(int64_t);
#undef DOPPIO_INSTANTIATE

}  // namespace doppio::ops::cuda
