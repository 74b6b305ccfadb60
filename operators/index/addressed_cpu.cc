#include "doppio/kernels/compose/toolkit_for.h"
#include "doppio/kernels/lookup/rows.h"
#include "doppio/operators/index/addressed.h"

namespace doppio::ops {
namespace {

using ScatterUpdate = AddressedScatter::Update;

// Updates `count` elements of a row.
using ScatterRow = void (*)(const void* from, int64_t count, void* to);

template <class T>
void AssignRow(const void* from, int64_t count, void* to) {
  if (count == 1) return void(*static_cast<T*>(to) = *static_cast<const T*>(from));
  std::copy_n(static_cast<const T*>(from), count, static_cast<T*>(to));
}

// Integers wrap around, and a NaN wins.
template <ScatterUpdate kUpdate, class T>
void ReduceIntoRow(const void* from, int64_t count, void* to) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  for (int64_t i = 0; i < count; ++i) {
    const T x = static_cast<const T*>(from)[i];
    T& y = static_cast<T*>(to)[i];
    if constexpr (kUpdate == ScatterUpdate::kAdd) {
      y = static_cast<T>(static_cast<Wrapping>(y) + static_cast<Wrapping>(x));
    } else if constexpr (kUpdate == ScatterUpdate::kMul) {
      y = static_cast<T>(static_cast<Wrapping>(y) * static_cast<Wrapping>(x));
    } else if (x != x || (kUpdate == ScatterUpdate::kMax ? x > y : x < y)) {
      y = x;
    }
  }
}

ScatterRow ChooseScatterRow(ScatterUpdate update, DType dtype) {
  using enum AddressedScatter::Update;
  if (update == kAssign) return ForElementSize(dtype, []<class T>(T) { return &AssignRow<T>; });
  return kNumbers.Visit(dtype, [&]<class T>(T) -> ScatterRow {
    if (update == kAdd) return &ReduceIntoRow<kAdd, T>;
    if (update == kMul) return &ReduceIntoRow<kMul, T>;
    return update == kMax ? &ReduceIntoRow<kMax, T> : &ReduceIntoRow<kMin, T>;
  });
}

// (updates, rows) -> (Y, which holds X so far)
Kernel ScatterRowsKernel(const Lookup& lookup, ScatterRow update, size_t row_bytes) {
  return {"rows", [=](const Buffers& io) {
            std::byte* y = io.out<std::byte>(0);
            UpdateRows(
                lookup, io.inputs[1],
                [=](int64_t row) { Prefetch(y + row * row_bytes, row_bytes); },
                [=, updates = io.in<std::byte>(0)](int64_t position, int64_t row) {
                  update(updates + position * row_bytes, lookup.inner, y + row * row_bytes);
                });
          }};
}

// The same for means. The sums are wide enough not to overflow.
template <class T>
Kernel ScatterMeansKernel(const Lookup& lookup) {
  using Sum = std::conditional_t<std::is_integral_v<T>, __int128_t, long double>;
  const int64_t inner = lookup.inner;
  const int64_t elements = lookup.length * inner;
  const auto run = [=](const Buffers& io) {
    T* y = io.out<T>(0);
    auto* sums = reinterpret_cast<Sum*>(io.scratch);
    auto* terms = reinterpret_cast<int64_t*>(sums + elements);
    std::copy_n(y, elements, sums);
    std::fill_n(terms, lookup.length, 1);
    for (int64_t position = 0; position < lookup.count; ++position) {
      const int64_t row = io.in<int64_t>(1)[position];
      for (int64_t i = 0; i < inner; ++i)
        sums[row * inner + i] += io.in<T>(0)[position * inner + i];
      ++terms[row];
    }
    for (int64_t i = 0; i < elements; ++i) {
      const int64_t count = terms[i / inner];
      if (std::is_integral_v<T> && sums[i] < 0) sums[i] -= count - 1;  // To round down.
      y[i] = static_cast<T>(sums[i] / count);
    }
  };
  return {"rows", run, elements * sizeof(Sum) + lookup.length * sizeof(int64_t)};
}

}  // namespace

Kernel AddressedGather::Cpu(const Params& params, const CpuDevice& cpu) {
  if (!params.locator) return BatchGather::Cpu(params.gather, cpu);
  Chain chain;
  const Slot rows = params.locator->AddTo(chain, ToolkitFor(cpu), In(1));
  chain.Add(BatchGather::Cpu(params.gather, cpu), {In(0), rows}, {Out(0)});
  return chain.Finish("rows");
}

Kernel AddressedScatter::Cpu(const Params& params, const CpuDevice& cpu) {
  const Lookup& lookup = params.lookup;
  const DType dtype = params.y.dtype;
  Chain chain;
  const Slot rows = params.locator.AddTo(chain, ToolkitFor(cpu), In(2));
  chain.Add(PrepareCopy(params.y.bytes(), cpu), {In(0)}, {Out(0)});
  chain.Add(params.update == Update::kMean
                ? kNumbers.Visit(dtype, [&]<class T>(T) { return ScatterMeansKernel<T>(lookup); })
                : ScatterRowsKernel(lookup, ChooseScatterRow(params.update, dtype),
                                    lookup.inner * SizeOf(dtype)),
            {In(1), rows}, {Out(0)});
  return chain.Finish("rows");
}

Kernel Scatter::Cpu(const Params& params, const CpuDevice& cpu) {
  return Rewired(AddressedScatter::Cpu(params, cpu), {In(0), In(2), In(1)}, {Out(0)});
}

Kernel ScatterAssign::Cpu(const Params& params, const CpuDevice& cpu) {
  const Lookup& lookup = params.lookup;
  const DType dtype = params.x.dtype;
  const ScatterRow assign = ChooseScatterRow(ScatterUpdate::kAssign, dtype);
  Chain chain;
  chain.Add(PrepareIndexCheck(lookup), {In(1)}, {});
  chain.Add(PrepareCopy(params.x.bytes(), cpu), {In(0)}, {Out(0)});
  chain.Add(ScatterRowsKernel(lookup, assign, lookup.inner * SizeOf(dtype)), {In(2), In(1)},
            {Out(0)});
  return chain.Finish("rows");
}

}  // namespace doppio::ops
