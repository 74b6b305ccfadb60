#include "doppio/compiler/fused/rotary.h"

#include "doppio/compiler/fused/part_views.h"
#include "doppio/kernels/layout/broadcast.h"
#include "doppio/operators/attention/rotary.h"
#include "doppio/operators/movement/concat.h"

namespace doppio::ops {
namespace {

// X, cos and sin.
using RotaryValues = std::array<const PartValue*, 3>;

std::optional<DeferredChain> PlanRotation(const RotaryValues& values, bool interleaved,
                                          bool angle_per_element) {
  DeferredChain chain("rotary");
  std::vector<StridedView> views;
  std::vector<Slot> slots;
  for (const PartValue* value : values) {
    const std::optional<ViewedValue> operand = ReadableView(*value);
    if (!operand) return std::nullopt;
    views.push_back(operand->view);
    slots.push_back(operand->SlotIn(chain));
  }
  const auto rotation = RotationOf({views[0], views[1], views[2]}, interleaved, angle_per_element);
  if (!rotation) return std::nullopt;
  chain.flops = RotaryEmbedding::Flops(*rotation);
  chain.Add(*rotation, slots, {Out(0)});
  return chain;
}

// The part that has computed a value, before any reshapes.
const InferredPart* ComputerOf(const PartValue& value) {
  const std::optional<ViewedValue> traced = TraceViews(value);
  return traced && traced->view.IsDense() && traced->factor == 1 ? traced->source->writer : nullptr;
}

// If `turned` has (-b, a) for each pair (a, b) of `x`, whether the pairs are interleaved.
std::optional<bool> LayoutOfPairs(const PartValue& x, const PartValue& turned) {
  const InferredPart* concat = ComputerOf(turned);
  const std::optional<ViewedValue> whole = ReadableView(x);
  if (concat == nullptr || !concat->Is<Concat>() || !whole || x.shape != turned.shape)
    return std::nullopt;
  const InferredPart* negative = ComputerOf(*concat->inputs[0]);
  if (negative == nullptr || negative->op.entry().name != "Negative") return std::nullopt;

  // The Concat makes [outer, 2, run], so X has to be that too, with its two halves swapped.
  const Pieces& pieces = concat->params<Pieces>();
  const int64_t run = pieces.sizes[0] * pieces.inner;
  const int64_t width = x.shape[x.shape.rank() - 1];
  if (pieces.sizes[0] != pieces.sizes[1] || width % 2 != 0 || (run != 1 && run != width / 2))
    return std::nullopt;
  const StridedView pairs = whole->view.Reshaped({pieces.outer, 2, run});
  const auto is_half = [&](const PartValue& value, int64_t index) {
    const std::optional<ViewedValue> half = ReadableView(value);
    return half && half->source == whole->source &&
           half->view.Reshaped({pieces.outer, 1, run}) == pairs.Sliced(1, index, 1);
  };
  if (!is_half(*negative->inputs[0], 1) || !is_half(*concat->inputs[1], 0)) return std::nullopt;
  return run == 1;
}

// x * cos + turned * sin, in any order.
std::optional<DeferredChain> PlanSpeltOutRotary(const PartValue& y) {
  const InferredPart& sum = *y.writer;
  const auto is_table = [&](const PartValue* table) {
    return table->shape.rank() > 0 &&
           table->shape[table->shape.rank() - 1] == y.shape[y.shape.rank() - 1];
  };
  for (int order = 0; order < 8 && y.shape.rank() > 0; ++order) {
    const auto& straight = sum.inputs[order & 1]->writer->inputs;
    const auto& crossed = sum.inputs[1 - (order & 1)]->writer->inputs;
    const int x = order >> 1 & 1;
    const int turned = order >> 2;
    const RotaryValues values = {straight[x], straight[1 - x], crossed[1 - turned]};
    if (values[0]->shape != y.shape || !is_table(values[1]) || !is_table(values[2])) continue;
    if (const std::optional<bool> interleaved = LayoutOfPairs(*values[0], *crossed[turned]))
      return PlanRotation(values, *interleaved, /*angle_per_element=*/true);
  }
  return std::nullopt;
}

std::optional<DeferredChain> PlanRotary(const PartValue& y) {
  const InferredPart& last = *y.writer;
  if (const auto* rotary = last.op.As<RotaryEmbedding>())
    return PlanRotation({last.inputs[0], last.inputs[1], last.inputs[2]}, rotary->interleaved,
                        false);
  return y.dtype == DType::kFloat32 ? PlanSpeltOutRotary(y) : std::nullopt;
}

}  // namespace

FusedParts::Params FusedRotary::Infer(Specs& io) const { return InferWith(PlanRotary, io); }

}  // namespace doppio::ops
