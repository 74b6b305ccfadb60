#include "doppio/operators/elementwise/binary.h"
#include "doppio/operators/entmax/loss.h"
#include "doppio/operators/entmax/mapping_chain.h"

namespace doppio::ops {
namespace {

// A kernel that calls `visit(io, T{}, row, label)` for each row, with no label for an ignored one.
// The labels are its first input, and are checked.
template <class Visit>
Kernel ForEachLabel(const LossPlan& plan, const Visit& visit) {
  const auto run = [=](const Buffers& io) {
    const RowLayout& layout = plan.rows.layout;
    kFloats.Visit(plan.rows.compute_type(), [&](auto zero) {
      kIndices.Visit(plan.rows.inputs[1].dtype, [&]<class Label>(Label) {
        for (int64_t row = 0; row < layout.outer; ++row) {
          const int64_t label = io.in<Label>(0)[row];
          plan.RequireLabel(row, label);
          visit(io, zero, row, label == plan.ignore_index ? std::nullopt : std::optional(label));
        }
      });
    });
  };
  return {"labels", run};
}

using Label = std::optional<int64_t>;

// (labels, X) -> (each label's logit)
Kernel PrepareLabelLogits(const LossPlan& plan) {
  return ForEachLabel(plan, [classes = plan.rows.layout.length]<class T>(const Buffers& io, T,
                                                                         int64_t row, Label label) {
    io.out<T>(0)[row] = label ? io.in<T>(1)[row * classes + *label] : 0;
  });
}

// (labels) -> (a value for each row, which is kept unless the row is ignored)
Kernel PrepareIgnoring(const LossPlan& plan) {
  return ForEachLabel(plan, []<class T>(const Buffers& io, T, int64_t row, Label label) {
    if (!label) io.out<T>(0)[row] = 0;
  });
}

// (labels, dLoss) -> (dX, which holds dLoss * P so far)
Kernel PrepareLabelGradient(const LossPlan& plan) {
  return ForEachLabel(plan, [classes = plan.rows.layout.length]<class T>(const Buffers& io, T,
                                                                         int64_t row, Label label) {
    T* dx = io.out<T>(0) + row * classes;
    if (label) {
      dx[*label] -= io.in<T>(1)[row];
    } else {
      std::fill_n(dx, classes, 0);
    }
  });
}

}  // namespace

Kernel LossForward::Cpu(const LossPlan& plan, const CpuDevice& cpu) {
  const Slot x = Chain::In(0);
  const Slot labels = Chain::In(1);
  const Slot loss = Chain::Out(0);
  const Slot p = Chain::Out(1);
  MappingChain chain(plan.rows, cpu);
  const Slot label_logits = chain.Temporary(plan.rows.row_bytes());
  chain.Add(PrepareLabelLogits(plan), {labels, x}, {label_logits});
  chain.AddForward(x, p);
  chain.AddPass(RowFunction::kLoss, p, x, label_logits, Chain::None(), loss);
  chain.Add(PrepareIgnoring(plan), {labels}, {loss});
  return chain.Finish();
}

Kernel LossBackward::Cpu(const LossPlan& plan, const CpuDevice& cpu) {
  const Slot p = Chain::In(0);
  const Slot labels = Chain::In(1);
  const Slot dloss = Chain::In(2);
  const Slot dx = Chain::Out(0);
  const MappingPlan& rows = plan.rows;
  MappingChain chain(rows, cpu);
  if (rows.outputs.size() > 1) {
    const Slot per_row = chain.Temporary(rows.row_bytes());
    chain.AddPass(RowFunction::kLossAlphaGradient, p, Chain::None(), dloss, Chain::None(), per_row);
    chain.Add(PrepareIgnoring(plan), {labels}, {per_row});
    chain.AddAlphaSum(per_row);
  }
  const Shape& shape = rows.inputs[0].shape;
  chain.Add(
      PrepareBinary(Arithmetic::kMul, {rows.compute_type(), shape, rows.row_shape, shape}, cpu),
      {p, dloss}, {dx});
  chain.Add(PrepareLabelGradient(plan), {labels, dloss}, {dx});
  return chain.Finish();
}

}  // namespace doppio::ops
