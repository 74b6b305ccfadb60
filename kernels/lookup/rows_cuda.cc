#include "doppio/kernels/lookup/rows_cuda.h"

#include "doppio/kernels/cuda/host.h"
#include "doppio/kernels/formula/loop.h"
#include "doppio/runtime/cuda/gpus.h"

namespace doppio::ops {

// The fault stays in the record, for the net's next wait to throw.
bool cuda::ReadIfValid(const internal::Queue& queue, const void* from, void* to, size_t bytes) {
  unsigned long long key = 0;
  internal::Download(&queue.faults.record->key, &key, sizeof(key), queue.stream);
  internal::Download(from, to, bytes, queue.stream);
  return key == internal::FaultRecord::kNone;
}

int64_t cuda::ReadCount(const internal::Queue& queue, const int64_t* count) {
  int64_t value = 0;
  return ReadIfValid(queue, count, &value, sizeof(value)) ? value : 0;
}

internal::GpuTraits LookupTraits(const ExplainFault& other) {
  return {.explain = [other](int64_t tagged, const internal::FaultValues& values) {
    const int64_t position = tagged % (int64_t{1} << cuda::kLookupFaultShift);
    switch (static_cast<cuda::LookupFault>(tagged >> cuda::kLookupFaultShift)) {
      case cuda::LookupFault::kIndex:
        return OutOfRange("index", values[1], "rows")(position, values[0]);
      case cuda::LookupFault::kLength:
        RefuseLength(position, values[0], values[1]);
      case cuda::LookupFault::kTotal:
        RefuseTotal(values[0], values[1]);
      case cuda::LookupFault::kOther:
        return other(position, values);
    }
  }};
}

Slot AddSortedRows(Chain& chain, const Lookup& lookup, Slot indices, bool checked) {
  const Slot sorted = chain.Temporary(cuda::GpuSortScratchBytes(lookup.indices()));
  Kernel sort = {"sort", [lookup](const Buffers& io) {
                   cuda::SortRows(QueueOf(io), lookup, io.inputs[0], io.out<std::byte>(0));
                 }};
  if (!checked) sort.gpu = LookupTraits();
  chain.Add(sort, {indices}, {sorted});
  return sorted;
}

Kernel PrepareGatherRows(const Lookup& lookup, DType dtype) {
  return {"rows", [=](const Buffers& io) {
            cuda::GatherRows(QueueOf(io), lookup, SizeOf(dtype), io.inputs[0], io.inputs[1],
                             io.outputs[0]);
          }};
}

Kernel PrepareAssignRows(const Lookup& lookup, DType dtype) {
  return {"rows", [=](const Buffers& io) {
            cuda::AssignRows(QueueOf(io), lookup, SizeOf(dtype), io.in<KeyedPosition>(0),
                             io.inputs[1], io.outputs[0]);
          }};
}

Kernel PrepareReduceIntoRows(const Lookup& lookup, DType dtype, cuda::RowReducer reducer) {
  return kNumbers.Visit(dtype, [&]<class T>(T) -> Kernel {
    return {"rows", [=](const Buffers& io) {
              cuda::ReduceIntoRows(QueueOf(io), lookup, reducer, {io.in<float>(2), io.in<float>(3)},
                                   io.in<KeyedPosition>(0), io.in<T>(1), io.out<T>(0));
            }};
  });
}

}  // namespace doppio::ops
