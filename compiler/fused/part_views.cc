#include "doppio/compiler/fused/part_views.h"

#include <numeric>

#include "doppio/operators/elementwise/binary.h"
#include "doppio/operators/elementwise/unary.h"
#include "doppio/operators/fill/fill.h"
#include "doppio/operators/movement/concat.h"
#include "doppio/operators/movement/rearrangements.h"
#include "doppio/operators/movement/strided.h"

namespace doppio::ops {
namespace {

std::optional<StridedView> PieceOfSplit(const PartValue& piece, const StridedView& whole) {
  const InferredPart& split = *piece.writer;
  const auto& [dtype, outer, sizes, inner] = split.params<Pieces>();
  const auto index = std::ranges::find(split.outputs, &piece) - split.outputs.begin();
  const auto view = whole.Reshaped({outer, std::reduce(sizes.begin(), sizes.end()), inner})
                        .Sliced(1, std::reduce(sizes.begin(), sizes.begin() + index), sizes[index]);
  return view ? std::optional(view->Reshaped(piece.shape)) : std::nullopt;
}

// `value` is an output of a part that has a strided view, and `x` is that part's first input.
std::optional<StridedView> ViewOfOutput(const PartValue& value, const StridedView& x) {
  const InferredPart& part = *value.writer;
  if (const auto* transpose = part.op.As<Transpose>())
    return x.Permuted(transpose->Order(part.specs[0].spec));
  if (part.Is<Split>()) return PieceOfSplit(value, x);
  if (part.Is<Expand>()) return x.BroadcastTo(value.shape);
  if (const auto* slice = part.op.As<StridedSlice>()) {
    std::vector<internal::InferredInput> inputs = part.specs;
    Specs io(inputs, {});
    std::optional<StridedView> view = x;
    for (const StridedSlice::Range& range : slice->Resolve(io)) {
      if (view) view = view->Sliced(range.axis, range.first, range.count, range.step);
    }
    return view;
  }
  return x.Reshaped(value.shape);
}

}  // namespace

bool HasStridedView(const internal::ParsedOp& op) {
  if (op.outputs().size() == 1 && op.signature().output(0).reshapes) return true;
  return op.As<Transpose>() || op.As<Expand>() || op.As<StridedSlice>() ||
         (op.As<Split>() && op.outputs().size() <= Chain::kMaxSlots);
}

Slot ViewedValue::DenseSlotIn(DeferredChain& chain) const {
  if (view.IsDense()) return SlotIn(chain);
  const Slot dense = chain.Temporary(TensorSpec(source->dtype, view.shape()).bytes());
  chain.AddCopy({source->dtype, view.CopyAxes(), view.offset()}, SlotIn(chain), dense);
  return dense;
}

std::optional<ViewedValue> TraceViews(const PartValue& value) {
  if (value.shape.elements() == 0) return std::nullopt;
  const InferredPart* part = value.writer;
  const std::optional<ScaledValue> scaled = part != nullptr ? AsScale(*part) : std::nullopt;
  if (!scaled && (part == nullptr || !HasStridedView(part->op)))
    return ViewedValue{&value, StridedView(value.shape)};

  const std::optional<ViewedValue> x = TraceViews(scaled ? *scaled->value : *part->inputs[0]);
  if (!x) return std::nullopt;
  if (scaled)
    return ViewedValue{x->source, x->view.Reshaped(value.shape), x->factor * scaled->factor};
  const std::optional<StridedView> view = ViewOfOutput(value, x->view);
  return view ? std::optional(ViewedValue{x->source, *view, x->factor}) : std::nullopt;
}

std::optional<ViewedValue> ReadableView(const PartValue& value, bool may_scale) {
  std::optional<ViewedValue> traced = TraceViews(value);
  if (traced && (traced->source->writer != nullptr || (traced->factor != 1 && !may_scale)))
    traced.reset();
  return traced;
}

std::optional<float> UniformNumber(const PartValue& value) {
  const bool is_filled = value.writer != nullptr && value.writer->Is<ConstantFill>();
  const Literal& number =
      is_filled ? value.writer->params<ConstantFill::Params>().value : value.elements;
  if (!number || number->dtype() != DType::kFloat32 || number->shape().elements() != 1)
    return std::nullopt;
  return number->values<float>()[0];
}

std::optional<ScaledValue> AsScale(const InferredPart& part) {
  if (part.Is<Unary<formula::Scale>>())
    return ScaledValue{part.inputs[0], part.op.Arg<float>("scale")};
  if (!part.Is<Mul, Div>()) return std::nullopt;
  const auto number = [&](int input) {
    return part.inputs[input]->elements ? UniformNumber(*part.inputs[input]) : std::nullopt;
  };
  if (const std::optional<double> second = number(1))
    return ScaledValue{part.inputs[0], part.Is<Mul>() ? *second : 1 / *second};
  if (const auto first = number(0); first && part.Is<Mul>())
    return ScaledValue{part.inputs[1], *first};
  return std::nullopt;
}

}  // namespace doppio::ops
