#include "doppio/kernels/compose/toolkit_for.h"
#include "doppio/kernels/cuda/host.h"
#include "doppio/kernels/lookup/rows_cuda.h"
#include "doppio/operators/optimizer/per_row.h"
#include "doppio/operators/optimizer/sparse.h"
#include "doppio/operators/optimizer/sparse_kernels.h"

namespace doppio::ops {

Kernel SparseOptimizer::Cuda(const Params& params, const CudaDevice& gpu) {
  const auto run = [update = params.update, lookup = params.lookup](const Buffers& io) {
    cuda::UpdateRows(QueueOf(io), update, lookup, io.in<KeyedPosition>(update.operands.size()),
                     Arrays::Of(io));
  };
  Chain chain;
  const Slot sorted = AddSortedRows(chain, params.lookup, In(params.update.indices));
  params.AddUpdate(ToolkitFor(gpu, formula::OptimizerFormulas()), chain, {"rows", run}, sorted);
  return chain.Finish("sorted rows");
}

Kernel SparseWngrad::Cuda(const Params& params, const CudaDevice& gpu) {
  const ToolkitFor tools(gpu, formula::OptimizerFormulas());
  const Lookup& lookup = params.lookup;
  const auto update_rate = [f = formula::WngradRate{params.epsilon, 0}](const Buffers& io) {
    cuda::UpdateWngradRate(QueueOf(io), f, Arrays::Of(io));
  };
  Chain chain;
  const Slot sorted = AddSortedRows(chain, lookup, In(2));
  const Slot squares = AddProductSum(tools, chain, {lookup.count, lookup.inner}, In(3), In(3));
  const Slot rate = TemporaryFloats(chain, {});
  chain.Add({"loop", update_rate}, {In(1), squares, In(4)}, {Out(1), rate});
  chain.Add(PrepareCopy(params.table_bytes, gpu), {In(0)}, {Out(0)});
  chain.Add(PrepareReduceIntoRows(lookup, DType::kFloat32), {sorted, In(3), rate}, {Out(0)});
  return chain.Finish("sorted rows");
}

Kernel ScatterWeightedSum::Cuda(const Params& params, const CudaDevice& gpu) {
  const Kernel add = PrepareReduceIntoRows(params.lookup, params.x.dtype);
  Chain chain;
  const Slot sorted = AddSortedRows(chain, params.lookup, In(2));
  chain.Add(PrepareCopy(params.x.bytes(), gpu), {In(0)}, {Out(0)});
  for (int i = 3; i < params.inputs; i += 2)
    chain.Add(add, {sorted, In(i), In(i + 1), i == 3 ? In(1) : Chain::None()}, {Out(0)});
  return chain.Finish("sorted rows");
}

// The sorted rows take the place of the indices among the inputs.
Kernel PerRowOperator::Cuda(const Params& params, const CudaDevice& gpu) {
  const RuleRows& rows = params.rows;
  const auto run = [rows](const Buffers& io) {
    cuda::ApplyRule(QueueOf(io), rows, rows.indices ? io.in<KeyedPosition>(*rows.indices) : nullptr,
                    Arrays::Of(io));
  };
  Chain chain;
  std::vector<Slot> inputs(Chain::kMaxSlots);
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = In(i);
  if (rows.indices) inputs[*rows.indices] = AddSortedRows(chain, rows.lookup, In(*rows.indices));
  for (size_t i = 0; i < rows.state_row_bytes.size(); ++i)
    chain.Add(PrepareCopy(rows.state_row_bytes[i] * rows.lookup.length, gpu), {In(i)}, {Out(i)});
  chain.Add({"rows", run}, inputs, {Out(0), Out(1), Out(2), Out(3)});
  return chain.Finish(rows.indices ? "sorted rows" : "rows");
}

}  // namespace doppio::ops
