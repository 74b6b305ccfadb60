#include "doppio/kernels/compose/toolkit_for.h"
#include "doppio/operators/index/lookups.h"

namespace doppio::ops {

Kernel BatchGather::Cuda(const Params& params, const CudaDevice& gpu) {
  const ToolkitFor tools(gpu, formula::IndexFormulas());
  const Lookup& lookup = params.lookup;
  Chain chain;
  chain.Add(tools.ForEach(CheckIndex{lookup},
                          {lookup.indices(), 1, OutOfRange("index", lookup.length, "rows")}),
            {In(1)}, {});
  chain.Add(tools.ForEach(formula::GatherElement{lookup, SizeOf(params.y.dtype)},
                          {params.y.shape.elements()}),
            {In(0), In(1)}, {Out(0)});
  return chain.Finish("rows");
}

}  // namespace doppio::ops
