#include "doppio/kernels/compose/toolkit_for.h"
#include "doppio/kernels/lookup/rows_cuda.h"
#include "doppio/operators/index/addressed.h"
#include "doppio/operators/index/positions.h"

namespace doppio::ops {

Kernel BatchGather::Cuda(const Params& params, const CudaDevice& gpu) {
  const ToolkitFor tools(gpu, formula::IndexFormulas());
  const Lookup& lookup = params.lookup;
  Chain chain;
  chain.Add(tools.ForEach(CheckIndex{lookup},
                          {lookup.indices(), 1, OutOfRange("index", lookup.length, "rows")}),
            {In(1)}, {});
  chain.Add(PrepareGatherRows(lookup, params.y.dtype), {In(0), In(1)}, {Out(0)});
  return chain.Finish("rows");
}

Kernel AddressedGather::Cuda(const Params& params, const CudaDevice& gpu) {
  if (!params.locator) return BatchGather::Cuda(params.gather, gpu);
  const ToolkitFor tools(gpu, formula::IndexFormulas());
  Chain chain;
  const Slot rows = params.locator->AddTo(chain, tools, In(1));
  chain.Add(PrepareGatherRows(params.gather.lookup, params.gather.y.dtype), {In(0), rows},
            {Out(0)});
  return chain.Finish("rows");
}

std::optional<Kernel> Range::Cuda(const Params& params, const CudaDevice& gpu) {
  if (!params.body) return std::nullopt;
  return ToolkitFor(gpu, formula::IndexFormulas()).ForEach(*params.body, {params.count});
}

Kernel Trilu::Cuda(const Params& params, const CudaDevice& gpu) {
  const ToolkitFor tools(gpu, formula::IndexFormulas());
  Chain chain;
  chain.Add(tools.Zeros(params.elements * params.triangle.bytes), {}, {Out(0)});
  chain.Add(tools.ForEach(formula::TriangleElement{params.triangle}, {params.elements}),
            {In(0), In(1)}, {Out(0)});
  return chain.Finish("rows");
}

}  // namespace doppio::ops
