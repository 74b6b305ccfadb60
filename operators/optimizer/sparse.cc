#include "doppio/operators/optimizer/sparse.h"
#include "doppio/kernels/compose/toolkit_for.h"
#include "doppio/kernels/lookup/rows.h"

namespace doppio::ops {
namespace {

// (indices, weight) -> (X), in place.
template <class T>
Kernel ScaleRows(const Lookup& lookup) {
  return {"rows", [lookup](const Buffers& io) {
            const T weight = *io.in<float>(1);
            if (weight == 1) return;
            UpdateRows(
                lookup, io.inputs[0], [](int64_t) {},
                [&](int64_t, int64_t row) {
                  for (T& value : std::span(io.out<T>(0) + row * lookup.inner, lookup.inner))
                    value *= weight;
                });
          }};
}

// (indices, rows, weight) -> (X), in place.
template <class T>
Kernel AddWeightedRows(const Lookup& lookup) {
  return {"rows", [lookup](const Buffers& io) {
            AddToRows<T>(lookup, io.inputs[0], io.in<T>(1), *io.in<float>(2), io.out<T>(0));
          }};
}

}  // namespace

SparseOptimizer::Params SparseOptimizer::InferRows(Specs& io, const RowUpdate& update) {
  const auto first_table = std::ranges::find(update.operands, kByIndex) - update.operands.begin();
  const InputSpec table = io.input(update.InputOf(static_cast<int>(first_table)));
  const Lookup lookup = LookupOf(table, io.input(update.indices));
  const TensorSpec rows = {table.dtype, {lookup.count, lookup.inner}};
  size_t bytes = io.input(update.indices).bytes() + update.results.size() * rows.bytes();
  for (int i = 0; i < std::ssize(update.operands); ++i) {
    const InputSpec input = io.input(update.InputOf(i));
    if (update.operands[i] == kByIndex) RequireSpec(input, table);
    if (update.operands[i] == kByPosition) RequireRows(input, lookup, table.dtype);
    if (update.operands[i] == kScalar) RequireScalar(input);
    bytes += update.operands[i] == kScalar ? input.bytes() : rows.bytes();
  }
  for (int i = 0; i < io.output_count(); ++i)
    io.SetOutput(i, table.dtype, io.input(update.InputOf(update.results[i])).shape);
  return {update, lookup, table, bytes};
}

Kernel SparseOptimizer::Cpu(const Params& params, const CpuDevice& cpu) {
  Chain chain;
  const Slot indices = In(params.update.indices);
  chain.Add(PrepareIndexCheck(params.lookup), {indices}, {});
  params.AddUpdate(ToolkitFor(cpu), chain, PrepareRowUpdate(params.update, params.lookup), indices);
  return chain.Finish("rows");
}

Kernel SparseWngrad::Cpu(const Params& params, const CpuDevice& cpu) {
  const ToolkitFor tools(cpu, formula::OptimizerFormulas());
  const Lookup& lookup = params.lookup;
  Chain chain;
  chain.Add(PrepareIndexCheck(lookup), {In(2)}, {});
  const Slot squares = AddProductSum(tools, chain, {lookup.count, lookup.inner}, In(3), In(3));
  const Slot rate = TemporaryFloats(chain, {});
  chain.Add(tools.ForEach(formula::WngradRate{params.epsilon, 0}, {1}), {In(1), squares, In(4)},
            {Out(1), rate});
  chain.Add(PrepareCopy(params.table_bytes, cpu), {In(0)}, {Out(0)});
  chain.Add(AddWeightedRows<float>(lookup), {In(2), In(3), rate}, {Out(0)});
  return chain.Finish("rows");
}

Kernel ScatterWeightedSum::Cpu(const Params& params, const CpuDevice& cpu) {
  const Lookup& lookup = params.lookup;
  return kFloats.Visit(params.x.dtype, [&]<class T>(T) {
    const Kernel add = AddWeightedRows<T>(lookup);
    Chain chain;
    chain.Add(PrepareIndexCheck(lookup), {In(2)}, {});
    chain.Add(PrepareCopy(params.x.bytes(), cpu), {In(0)}, {Out(0)});
    chain.Add(ScaleRows<T>(lookup), {In(2), In(1)}, {Out(0)});
    for (int i = 3; i < params.inputs; i += 2) chain.Add(add, {In(2), In(i), In(i + 1)}, {Out(0)});
    return chain.Finish("rows");
  });
}

}  // namespace doppio::ops
