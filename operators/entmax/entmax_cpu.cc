#include "doppio/operators/entmax/entmax.h"
#include "doppio/operators/entmax/mapping_chain.h"

namespace doppio::ops {

Kernel MappingForward::Cpu(const MappingPlan& plan, const CpuDevice& cpu) {
  MappingChain chain(plan, cpu);
  chain.AddForward(Chain::In(0), Chain::Out(0));
  return chain.Finish();
}

Kernel MappingBackward::Cpu(const MappingPlan& plan, const CpuDevice& cpu) {
  MappingChain chain(plan, cpu);
  const auto add = [&](RowFunction function, Slot per_row) {
    chain.AddPass(function, Chain::In(0), Chain::In(1), Chain::None(), Chain::Out(0), per_row);
  };
  if (plan.outputs.size() == 1) {
    add(TraitsOf(plan.mapping).backward, Chain::None());
  } else {
    const Slot per_row = chain.Temporary(plan.row_bytes());
    add(RowFunction::kEntmaxAndAlphaGradient, per_row);
    chain.AddAlphaSum(per_row);
  }
  return chain.Finish();
}

}  // namespace doppio::ops
