#include "doppio/kernels/cuda/host.h"
#include "doppio/operators/index/selection_kernels.h"
#include "doppio/operators/index/selections.h"

namespace doppio::ops {
namespace {

// (X) -> (values or null, positions, flat positions or null)
Kernel PrepareSelection(const cuda::Selection& selection, DType dtype) {
  return kNumbers.Visit(dtype, [&]<class T>(T) -> Kernel {
    const auto run = [selection](const Buffers& io) {
      cuda::SelectionKernels<T>::Run(QueueOf(io), selection, io.in<T>(0),
                                     reinterpret_cast<Ranked*>(io.scratch), io.out<T>(0),
                                     io.out<int64_t>(1), io.out<int64_t>(2));
    };
    return {"bitonic", run, ScratchBytes(selection)};
  });
}

}  // namespace

Kernel TopK::Cuda(const Params& params, const CudaDevice&) {
  return PrepareSelection({.rows = params.rows, .k = params.k, .largest = params.largest},
                          params.dtype);
}

// A thread for each row suits rows that are short, or whose neighbours lie beside them.
Kernel ExtremeSearch::Cuda(const Params& params, const CudaDevice&) {
  constexpr int64_t kLongRow = 32;
  const RowLayout& rows = params.rows;
  if (rows.length / kLongRow < rows.inner)
    return PrepareLoop(params.find, {rows.rows()}, formula::IndexFormulas::Cuda());
  const cuda::Selection selection = {
      .rows = rows, .k = 1, .largest = params.max, .nan_first = true, .last_first = params.last};
  return Rewired(PrepareSelection(selection, params.dtype), {In(0)}, {Chain::None(), Out(0)});
}

}  // namespace doppio::ops
