#include "doppio/kernels/copy/bytes.h"
#include "doppio/kernels/lookup/rows.h"
#include "doppio/operators/index/lookups.h"

namespace doppio::ops {
namespace {

template <class T, class Row>
void GatherShare(const Lookup lookup, Share share, const T* all, const Row row, T* y) {
  const int64_t inner = lookup.inner;
  for (int64_t table = share.begin / lookup.count; table * lookup.count < share.end; ++table) {
    const T* x = all + table * lookup.length * inner;
    const int64_t first = lookup.FirstIndex(table);
    const int64_t begin = first + std::max<int64_t>(share.begin - table * lookup.count, 0);
    const int64_t end = first + std::min(share.end - table * lookup.count, lookup.count);
    if (inner == 1) {
      for (int64_t i = begin; i < end; ++i) *y++ = x[row(i)];
      continue;
    }
    for (int64_t i = begin; i < end; ++i) {
      if (i + kRowsAhead < end) Prefetch(x + row(i + kRowsAhead) * inner, inner * sizeof(T));
      y = std::copy_n(x + row(i) * inner, inner, y);
    }
  }
}

// Copying a string may throw, so strings are left to the calling thread.
template <class T>
Kernel GatherKernel(const Lookup& lookup) {
  return {"rows", [lookup](const Buffers& io) {
            RequireInRange(lookup, io.inputs[1]);
            ParallelForDynamic(lookup.tables * lookup.count,
                               std::is_arithmetic_v<T> ? lookup.inner : 0, [&](Share share) {
                                 WithTypedRows(lookup, io.inputs[1], [&](const auto& row) {
                                   GatherShare(lookup, share, io.in<T>(0), row,
                                               io.out<T>(0) + share.begin * lookup.inner);
                                 });
                               });
          }};
}

// Integers are added unsigned, so that they wrap around.
template <class T>
void AddValues(const Lookup& lookup, const void* indices, const void* values, void* sums) {
  using Wrapping = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>,
                                               std::type_identity<T>>::type;
  AddToRows<Wrapping>(lookup, indices, static_cast<const Wrapping*>(values), 1,
                      static_cast<Wrapping*>(sums));
}

}  // namespace

Kernel BatchGather::Cpu(const Params& params, const CpuDevice&) {
  if (params.y.dtype == DType::kString) return GatherKernel<std::string>(params.lookup);
  return ForElementSize(params.y.dtype, [&]<class T>(T) { return GatherKernel<T>(params.lookup); });
}

Kernel ScatterAdd::Cpu(const Params& params, const CpuDevice& cpu) {
  const auto add_values =
      kNumbers.Visit(params.dense.dtype, []<class T>(T) { return &AddValues<T>; });
  if (params.late) {
    return {"rows", [=](const Buffers& io) {
              Lookup lookup = params.lookup;
              for (int64_t i = 0; i < lookup.count; ++i) {
                const int64_t index = std::min(lookup.Row(io.inputs[0], i), INT64_MAX - 1);
                lookup.length = std::max(lookup.length, index + 1);
              }
              RequireInRange(lookup, io.inputs[0]);
              const TensorSpec y = {params.dense.dtype, params.dense.shape.With(0, lookup.length)};
              auto* sums = static_cast<std::byte*>(io.late->Resize(0, y.shape));
              if (y.bytes() == 0) return;
              std::fill_n(sums, y.bytes(), std::byte{0});
              add_values(lookup, io.inputs[0], io.inputs[1], sums);
            }};
  }
  const Kernel add = {"rows", [=, lookup = params.lookup](const Buffers& io) {
                        add_values(lookup, io.inputs[0], io.inputs[1], io.outputs[0]);
                      }};
  Chain chain;
  chain.Add(PrepareIndexCheck(params.lookup), {In(params.indices)}, {});
  chain.Add(PrepareZeros(params.dense.bytes(), cpu), {}, {Out(0)});
  chain.Add(add, {In(params.indices), In(params.indices + 1)}, {Out(0)});
  return chain.Finish("rows");
}

Kernel JoinSlices::Cpu(const Params& params, const CpuDevice&) {
  return {"copy", [params](const Buffers& io) {
            auto* indices = io.out<int64_t>(0);
            auto* values = io.out<std::byte>(1);
            for (size_t k = 0; k < params.parts.size(); ++k) {
              const Lookup& part = params.parts[k];
              for (int64_t i = 0; i < part.count; ++i) *indices++ = part.Row(io.inputs[2 * k], i);
              values =
                  std::copy_n(io.in<std::byte>(2 * k + 1), part.count * params.row_bytes, values);
            }
          }};
}

}  // namespace doppio::ops
