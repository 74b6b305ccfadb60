#include "doppio/compiler/fused/attention_operands.h"

#include "doppio/operators/elementwise/comparisons.h"

namespace doppio::ops {
namespace {

Shape WithLeadingOnes(Shape shape, int rank) {
  while (shape.rank() < rank) shape = Shape{1}.Append(shape);
  return shape;
}

// The axes before `split` become the batch, and the others but the last two become the heads.
Shape InFourAxes(const Shape& shape, int split) {
  const int matrix = shape.rank() - 2;
  return Shape{shape.Before(split).elements(), shape.Before(matrix).From(split).elements()}.Append(
      shape.From(matrix));
}

// A mask can be broadcast along all of the batch or all of the heads, and alpha is for each head.
std::optional<int> FirstHeadAxis(const AttentionOperands& operands, const Shape& scores) {
  for (int split = 0; split <= scores.rank() - 2; ++split) {
    const Shape full = InFourAxes(scores, split);
    const auto fits = [&](const std::optional<TensorSpec>& input, const Shape& largest) {
      return !input ||
             BroadcastShape(InFourAxes(WithLeadingOnes(input->shape, scores.rank()), split),
                            largest) == largest;
    };
    if (fits(operands.mask, full) && fits(operands.alpha, {1, full[1], 1, 1})) return split;
  }
  return std::nullopt;
}

// The copy that broadcasts what `view` reads to `shape`. Nothing, if it would change nothing.
std::optional<Rearrangement> BroadcastingCopy(const Rearrangement& view, const Shape& shape) {
  Rearrangement copy = Rearrangement::Slicing(view.dtype, shape, shape);
  auto from = view.axes.rbegin();
  for (auto to = copy.axes.rbegin(); to != copy.axes.rend(); ++to) {
    const WalkAxis axis = from != view.axes.rend() ? *from++ : WalkAxis();
    to->stride_a = axis.size == to->size ? axis.stride_a : 0;
  }
  copy = copy.Merged();
  return copy.IsPlainCopy() ? std::nullopt : std::optional(copy);
}

std::optional<AttentionCall> CallFor(const Attention& attention,
                                     const std::vector<TensorSpec>& specs) try {
  std::vector<internal::InferredInput> inputs;
  inputs.reserve(specs.size());
  for (const TensorSpec& spec : specs) inputs.push_back({{spec, "", /*present=*/true}});
  std::array<internal::InferredOutput, 1> outputs;
  Specs io(inputs, outputs);
  return attention.Infer(io);
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace

Kernel FittedAttention::Prepare(const CpuDevice& cpu) const {
  constexpr size_t kMask = 3;
  Chain chain;
  std::vector<Slot> slots;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const bool copied = i < copies.size() && copies[i];
    const bool negated = i == kMask && mask_hides;
    slots.push_back(copied || negated ? chain.Temporary(call.inputs[i].bytes()) : In(i));
    if (copied) chain.Add(PrepareRearrangement(*copies[i], cpu), {In(i)}, {slots[i]});
    if (negated) chain.Add(Not::Cpu(call.inputs[i].shape, cpu), {In(i)}, {slots[i]});
  }
  const Kernel kernel = Attention::Cpu(call, cpu);
  chain.Add(kernel, slots, {Out(0)});
  return chain.Finish("Attention: " + kernel.name);
}

std::optional<FittedAttention> FitAttention(const Attention& attention,
                                            const AttentionOperands& operands) {
  constexpr DType kFloat = DType::kFloat32;
  const auto as_stored = [](const Shape& shape) {
    return Rearrangement::Slicing(kFloat, shape, shape);
  };
  const std::array views = {as_stored(operands.q),
                            Rearrangement::Permuting(kFloat, operands.k, operands.k_order),
                            as_stored(operands.v)};
  const int rank = std::max(operands.scores.rank(), operands.v.rank());
  std::array<Shape, 3> shapes;
  for (size_t i = 0; i < views.size(); ++i) {
    for (const WalkAxis& axis : views[i].axes) shapes[i] = shapes[i].Append({axis.size});
    shapes[i] = WithLeadingOnes(shapes[i], rank);
  }
  const auto& [q, k, v] = shapes;

  // If the mask or V has batch axes of its own, the parts compute those scores only once.
  const int matrix = rank - 2;
  const Shape scores = WithLeadingOnes(operands.scores, rank);
  const Shape batch = scores.Before(matrix);
  if (scores.From(matrix) != Shape{q[matrix], k[matrix]} || v[matrix] != k[matrix] ||
      BroadcastShape(q.Before(matrix), k.Before(matrix)) != batch ||
      BroadcastShape(v.Before(matrix), batch) != batch)
    return std::nullopt;
  const std::optional<int> split = FirstHeadAxis(operands, scores);
  if (!split) return std::nullopt;

  // Consecutive heads can share K and V. Along any other axis, an operand has to be repeated.
  Shape key_batch = batch;
  for (int axis = matrix - 1; axis >= *split && k[axis] == 1 && v[axis] == 1; --axis)
    key_batch = key_batch.With(axis, 1);

  std::array<std::optional<Rearrangement>, 3> copies;
  std::vector<TensorSpec> specs;
  for (size_t i = 0; i < views.size(); ++i) {
    const Shape whole = (i == 0 ? batch : key_batch).Append(shapes[i].From(matrix));
    if (whole.elements() == 0) return std::nullopt;
    copies[i] = BroadcastingCopy(views[i], whole);
    specs.emplace_back(kFloat, InFourAxes(whole, *split));
  }
  if (const auto& mask = operands.mask)
    specs.emplace_back(mask->dtype, InFourAxes(WithLeadingOnes(mask->shape, rank), *split));
  if (const auto& alpha = operands.alpha)
    specs.emplace_back(alpha->dtype, Shape{alpha->shape.elements()});
  const std::optional<AttentionCall> call = CallFor(attention, specs);
  if (!call) return std::nullopt;
  return FittedAttention{*call, copies, operands.mask_hides};
}

}  // namespace doppio::ops
