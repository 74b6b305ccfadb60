#include "doppio/kernels/compose/toolkit_for.h"
#include "doppio/kernels/cuda/host.h"
#include "doppio/kernels/lookup/rows_cuda.h"
#include "doppio/operators/index/addressed.h"

namespace doppio::ops {
namespace {

// (indices, values) -> (Y). The greatest index decides a shape, so this kernel has to wait.
Kernel LateScatterAdd(const ScatterAdd::Params& params) {
  const auto run = [params](const Buffers& io) {
    const internal::Queue& queue = QueueOf(io);
    Lookup lookup = params.lookup;
    const cuda::KeyRange range =
        cuda::ReadKeyRange(queue, lookup.type, io.inputs[0], lookup.count, io.scratch);
    lookup.length = std::clamp<int64_t>(range.greatest, -1, INT64_MAX - 1) + 1;
    const KeyedPosition* sorted = cuda::SortRows(queue, lookup, io.inputs[0], io.scratch);
    const bool valid = range.least >= 0 && range.greatest < lookup.length;
    const TensorSpec y = {params.dense.dtype,
                          params.dense.shape.With(0, valid ? lookup.length : 0)};
    void* sums = io.late->Resize(0, y.shape);
    if (y.bytes() == 0) return;
    internal::Check(cudaMemsetAsync(sums, 0, y.bytes(), queue.stream), "cudaMemsetAsync");
    kNumbers.Visit(y.dtype, [&]<class T>(T) {
      cuda::ReduceIntoRows(queue, lookup, cuda::RowReducer::kAdd, {}, sorted, io.in<T>(1),
                           static_cast<T*>(sums));
    });
  };
  return {.name = "sorted rows",
          .run = run,
          .scratch_bytes = cuda::GpuSortScratchBytes(params.lookup.count),
          .gpu = LookupTraits()};
}

Kernel PrepareScatterUpdate(const AddressedScatter::Params& params) {
  using enum AddressedScatter::Update;
  if (params.update == kAssign) return PrepareAssignRows(params.lookup, params.y.dtype);
  return PrepareReduceIntoRows(params.lookup, params.y.dtype,
                               params.update == kAdd   ? cuda::RowReducer::kAdd
                               : params.update == kMul ? cuda::RowReducer::kMul
                               : params.update == kMax ? cuda::RowReducer::kMax
                                                       : cuda::RowReducer::kMin);
}

}  // namespace

Kernel ScatterAdd::Cuda(const Params& params, const CudaDevice& gpu) {
  if (params.late) return LateScatterAdd(params);
  Chain chain;
  const Slot sorted = AddSortedRows(chain, params.lookup, In(params.indices));
  chain.Add(PrepareZeros(params.dense.bytes(), gpu), {}, {Out(0)});
  chain.Add(PrepareReduceIntoRows(params.lookup, params.dense.dtype),
            {sorted, In(params.indices + 1)}, {Out(0)});
  return chain.Finish("sorted rows");
}

std::optional<Kernel> AddressedScatter::Cuda(const Params& params, const CudaDevice& gpu) {
  if (params.update == Update::kMean) return std::nullopt;
  Chain chain;
  const Slot rows = params.locator.AddTo(chain, ToolkitFor(gpu, formula::IndexFormulas()), In(2));
  const Slot sorted = AddSortedRows(chain, params.lookup, rows, /*checked=*/true);
  chain.Add(PrepareCopy(params.y.bytes(), gpu), {In(0)}, {Out(0)});
  chain.Add(PrepareScatterUpdate(params), {sorted, In(1)}, {Out(0)});
  return chain.Finish("sorted rows");
}

Kernel Scatter::Cuda(const Params& params, const CudaDevice& gpu) {
  return Rewired(*AddressedScatter::Cuda(params, gpu), {In(0), In(2), In(1)}, {Out(0)});
}

Kernel ScatterAssign::Cuda(const Params& params, const CudaDevice& gpu) {
  Chain chain;
  const Slot sorted = AddSortedRows(chain, params.lookup, In(1));
  chain.Add(PrepareCopy(params.x.bytes(), gpu), {In(0)}, {Out(0)});
  chain.Add(PrepareAssignRows(params.lookup, params.x.dtype), {sorted, In(2)}, {Out(0)});
  return chain.Finish("sorted rows");
}

Kernel JoinSlices::Cuda(const Params& params, const CudaDevice&) {
  return {"copy", [params](const Buffers& io) {
            const internal::Queue& queue = QueueOf(io);
            int64_t joined = 0;
            for (size_t k = 0; k < params.parts.size(); joined += params.parts[k++].count) {
              const Lookup& part = params.parts[k];
              cuda::WidenIndices(queue, part, io.inputs[2 * k], io.out<int64_t>(0) + joined);
              if (part.count * params.row_bytes == 0) continue;
              internal::Check(cudaMemcpyAsync(io.out<std::byte>(1) + joined * params.row_bytes,
                                              io.inputs[2 * k + 1], part.count * params.row_bytes,
                                              cudaMemcpyDeviceToDevice, queue.stream),
                              "cudaMemcpyAsync");
            }
          }};
}

}  // namespace doppio::ops
