#include "doppio/kernels/copy/bytes.h"
#include "doppio/kernels/cuda/host.h"
#include "doppio/kernels/lookup/rows_cuda.h"
#include "doppio/operators/feature/conversions.h"
#include "doppio/operators/feature/dense.h"
#include "doppio/operators/feature/encodings.h"
#include "doppio/operators/feature/errors.h"
#include "doppio/operators/feature/feature_kernels.h"
#include "doppio/operators/feature/ids.h"
#include "doppio/operators/feature/ragged.h"

namespace doppio::ops {
namespace {

Kernel CheckingFeatures(Kernel::Function run, size_t scratch_bytes,
                        const ExplainFault& other = nullptr) {
  return {.name = "features",
          .run = std::move(run),
          .scratch_bytes = scratch_bytes,
          .gpu = LookupTraits(other)};
}

}  // namespace

Kernel FromLengths::Cuda(const Params& params, const CudaDevice&) {
  const LengthsConversion& layout = params.layout;
  const auto run = [layout](const Buffers& io) {
    const internal::Queue& queue = QueueOf(io);
    const int64_t* offsets = cuda::ScanLengths(queue, layout.lengths, io.inputs[0],
                                               {INT32_MAX, /*exact=*/false}, io.scratch);
    if (!layout.per_row()) return cuda::ConvertLengths(queue, layout, offsets, 0, io.outputs[0]);
    const int64_t rows = cuda::ReadCount(queue, offsets + layout.lengths.count);
    cuda::ConvertLengths(queue, layout, offsets, rows, io.late->Resize(0, {rows}));
  };
  return CheckingFeatures(run, cuda::OffsetScratchBytes(layout.lengths.count));
}

Kernel BatchOneHot::Cuda(const Params& params, const CudaDevice&) {
  const OneHotLayout& layout = params.layout;
  const auto run = [layout](const Buffers& io) {
    const int64_t* offsets =
        cuda::ScanLengths(QueueOf(io), layout.lengths, io.inputs[1], {layout.width}, io.scratch);
    cuda::EncodeOneHot(QueueOf(io), layout, offsets, io.inputs[0], io.inputs[2], io.outputs[0]);
  };
  return CheckingFeatures(run, cuda::OffsetScratchBytes(layout.lengths.count));
}

Kernel GatherRanges::Cuda(const Params& params, const CudaDevice&) {
  const RangesLayout& layout = params.layout;
  const int64_t count = layout.samples * layout.features;
  const auto run = [=](const Buffers& io) {
    const internal::Queue& queue = QueueOf(io);
    const int64_t* offsets =
        cuda::ScanRanges(queue, layout, io.inputs[1], io.out<int32_t>(1), io.scratch);
    const int64_t total = cuda::ReadCount(queue, offsets + count);
    cuda::CopyRanges(queue, layout, io.inputs[1], offsets, total, io.inputs[0],
                     io.late->Resize(0, {total}));
  };
  const auto explain = [=](int64_t position, const internal::FaultValues& values) {
    if (position >= count) RefuseLongSample(position - count);
    RefuseRange(position, values[0], values[1], layout.size);
  };
  return CheckingFeatures(run, cuda::OffsetScratchBytes(count), explain);
}

Kernel SparseToDenseMask::Cuda(const Params& params, const CudaDevice&) {
  const MaskLayout& layout = params.layout;
  const auto run = [layout](const Buffers& io) {
    const cuda::MaskCells cells(QueueOf(io), layout, io.inputs[0], io.in<void>(3), io.scratch);
    cells.CheckSkipped();
    cells.Fill(io.inputs[1], io.inputs[2], io.outputs[0], io.out<bool>(1));
  };
  const auto explain = [limit = layout.skip_limit](int64_t, const internal::FaultValues& values) {
    RefuseSkipped(values[0], limit);
  };
  return CheckingFeatures(run, cuda::MaskCells::ScratchBytes(layout), explain);
}

Kernel SparseToDenseMaskGradient::Cuda(const Params& params, const CudaDevice& gpu) {
  const MaskLayout& layout = params.layout;
  const Kernel zeros = PrepareZeros(layout.keys.count * layout.row_bytes, gpu);
  const auto run = [=](const Buffers& io) {
    zeros.run(io);
    cuda::MaskCells(QueueOf(io), layout, io.inputs[0], io.in<void>(2), io.scratch)
        .SpreadGradient(io.inputs[1], io.outputs[0]);
  };
  return CheckingFeatures(run, cuda::MaskCells::ScratchBytes(layout));
}

Kernel Unique::Cuda(const Params& params, const CudaDevice&) {
  const IdsLayout& layout = params.layout;
  const auto run = [layout](const Buffers& io) {
    const internal::Queue& queue = QueueOf(io);
    const cuda::DistinctIds distinct =
        cuda::FindDistinct(queue, layout, io.inputs[0], io.out<int32_t>(1), io.scratch);
    const int64_t count = cuda::ReadCount(queue, distinct.count);
    void* unique = io.late->Resize(0, {count});
    if (count == 0) return;
    const size_t bytes = count * (layout.type.wide ? sizeof(int64_t) : sizeof(int32_t));
    internal::Check(
        cudaMemcpyAsync(unique, distinct.ids, bytes, cudaMemcpyDeviceToDevice, queue.stream),
        "cudaMemcpyAsync");
  };
  return {"sort", run, cuda::UniqueScratchBytes(layout)};
}

}  // namespace doppio::ops
