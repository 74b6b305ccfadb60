#include "doppio/compiler/fused/strided_concat.h"

#include "doppio/compiler/fused/part_views.h"
#include "doppio/operators/movement/concat.h"

namespace doppio::ops {
namespace {

std::optional<DeferredChain> PlanStridedConcat(const PartValue& y) {
  const InferredPart& concat = *y.writer;
  const int axis = y.shape.Axis(concat.op.As<Concat>()->args.Axis());
  DeferredChain chain("strided");
  int64_t position = 0;
  for (const PartValue* piece : concat.inputs) {
    if (piece->shape.elements() == 0) continue;
    const std::optional<ViewedValue> from = ReadableView(*piece);
    const auto strides = from ? from->view.strides() : std::nullopt;
    if (!strides) return std::nullopt;
    Rearrangement copy = Rearrangement::Slicing(y.dtype, y.shape, piece->shape).Reversed();
    copy.from = from->view.offset();
    copy.to = position * copy.axes[axis].stride_b;
    for (size_t i = 0; i < copy.axes.size(); ++i) copy.axes[i].stride_a = (*strides)[i];
    chain.AddCopy(copy, from->SlotIn(chain), Out(0));
    position += piece->shape[axis];
  }
  return chain;
}

}  // namespace

FusedParts::Params StridedConcat::Infer(Specs& io) const {
  return InferWith(PlanStridedConcat, io);
}

}  // namespace doppio::ops
