#include "doppio/operators/common/in_float32.h"
#include "doppio/operators/entmax/entmax.h"
#include "doppio/operators/entmax/in_float64.h"
#include "doppio/operators/entmax/mapping_chain.h"

namespace doppio::ops {
namespace {

Kernel PrepareFloat64Conversion(const TensorSpec& from, const TensorSpec& to) {
  const auto run = [count = from.shape.elements(), dtype = to.dtype](const Buffers& io) {
    if (dtype == DType::kFloat64) {
      std::copy_n(io.in<float>(0), count, io.out<double>(0));
    } else {
      std::copy_n(io.in<double>(0), count, io.out<float>(0));
    }
  };
  return InFloat32({"convert", run}, {from}, {to});
}

}  // namespace

Kernel MappingForward::Cpu(const MappingPlan& plan, const CpuDevice& cpu) {
  if (NeedsFloat64(plan)) {
    return InFloat64(
        plan, [&](const MappingPlan& wide) { return Cpu(wide, cpu); }, PrepareFloat64Conversion);
  }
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
