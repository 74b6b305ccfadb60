#include "doppio/compiler/fused/attention.h"

#include <cmath>
#include <numeric>

#include "doppio/compiler/fused/attention_cost.h"
#include "doppio/compiler/fused/attention_operands.h"
#include "doppio/operators/attention/attention.h"
#include "doppio/operators/elementwise/comparisons.h"

namespace doppio::ops {
namespace {

// With one example, whose heads are those of the whole batch.
AttentionParams SizesOf(const AttentionOperands& operands) {
  const Shape& q = operands.qkv[0].view.shape();
  const Shape& v = operands.qkv[2].view.shape();
  const int64_t heads = q.Before(q.rank() - 2).elements();
  return {.dtype = DType::kFloat32,
          .batch = 1,
          .heads = heads,
          .key_heads = heads,
          .queries = q[q.rank() - 2],
          .keys = v[v.rank() - 2],
          .width = q[q.rank() - 1],
          .value_width = v[v.rank() - 1],
          .scale = operands.scale,
          .causal = operands.causal,
          .alpha = operands.alpha};
}

// Adds a kernel that writes Y densely. `result` is the fused operator's output, as a view of Y.
void AddDenseAttention(DeferredChain::Work work, const std::vector<Slot>& inputs,
                       const ViewedValue& result, DeferredChain& chain) {
  if (result.view.IsDense()) return chain.Add(std::move(work), inputs, {Out(0)});
  const Slot y = chain.Temporary(result.source->bytes());
  chain.Add(std::move(work), inputs, {y});
  chain.AddCopy({DType::kFloat32, result.view.CopyAxes()}, y, Out(0));
}

static_assert(3 + kMaxAttentionMasks == Chain::kMaxSlots);

// Nothing, unless softmax's kernels can find the matrices where they lie.
std::optional<StridedMatrices> MatricesInPlace(const StridedView& view) {
  std::optional<StridedMatrices> matrices = view.AsMatrices();
  if (matrices && matrices->batch.size() > kMaxAttentionBatchRuns) matrices.reset();
  return matrices;
}

std::optional<DeferredChain> PlanSoftmaxAttention(const AttentionOperands& operands,
                                                  const ViewedValue& result) {
  const AttentionParams p = SizesOf(operands);
  SoftmaxAttention a = {p.heads, p.queries,     p.keys,
                        p.width, p.value_width, static_cast<float>(p.scale)};
  a.causal = p.causal;
  a.nan_to_zero = operands.nan_to_zero;
  DeferredChain chain("Attention: softmax");
  chain.flops = AttentionFlops(p);

  std::vector<Slot> inputs;
  for (StridedMatrices* matrices : {&a.q, &a.k, &a.v}) {
    const ViewedValue& operand = operands.qkv[inputs.size()];
    const std::optional<StridedMatrices> strided = MatricesInPlace(operand.view);
    const bool in_place =
        strided && (strided->column_stride == 1 || (matrices == &a.k && strided->row_stride == 1));
    *matrices = in_place ? *strided : StridedView(operand.view.shape()).AsMatrices().value();
    inputs.push_back(in_place ? operand.SlotIn(chain) : operand.DenseSlotIn(chain));
  }
  for (const AttentionOperands::Mask& mask : operands.masks) {
    const std::optional<StridedMatrices> values = MatricesInPlace(mask.values.view);
    if (!values || values->column_stride < 0 || values->column_stride > 1 ||
        a.masks.size() == kMaxAttentionMasks)
      return std::nullopt;
    a.masks.emplace_back(mask.action).values = *values;
    inputs.push_back(mask.values.SlotIn(chain));
  }

  const Shape& y = result.source->shape;
  const std::optional<StridedMatrices> strided = MatricesInPlace(result.view.Inverse(y));
  const bool in_place = strided && strided->column_stride == 1;
  a.y = in_place ? *strided : StridedView(y).AsMatrices().value();
  in_place ? chain.Add(a, inputs, {Out(0)}) : AddDenseAttention(a, inputs, result, chain);
  return chain;
}

// The kernel of entmax takes one mask, with a stride for the batch and one for the heads.
bool FitEntmaxMask(const AttentionOperands::Mask& mask, AttentionParams& p) {
  const bool adds = mask.action.kind == AttentionMask::Kind::kAdd;
  std::optional<StridedMatrices> values = mask.values.view.AsMatrices();
  if (mask.action.follows_softmax || (!adds && mask.action.fill != -INFINITY) ||
      mask.action.adds_fill || !values || values->first != 0 || values->batch.size() > 2 ||
      values->column_stride < 0 || values->column_stride > 1)
    return false;
  StridedRuns& runs = values->batch;
  runs.insert(runs.begin(), 2 - runs.size(), {1, 0});
  p.batch = runs[0].size;
  p.heads = runs[1].size;
  p.mask = adds ? MaskKind::kAdditive : MaskKind::kBoolean;
  p.mask_strides = {runs[0].stride, runs[1].stride, values->row_stride, values->column_stride};
  return true;
}

// It takes the heads' alphas in turn, and starts again after the last.
bool FitEntmaxAlphas(const StridedView& alphas, AttentionParams& p) {
  std::optional<StridedMatrices> values = alphas.AsMatrices();
  if (!values || values->first != 0 || values->row_stride != 0) return false;
  StridedRuns& runs = values->batch;
  if (!runs.empty() && runs[0].stride == 0) runs.erase(runs.begin());
  p.alpha_elements = runs.empty() ? 1 : runs[0].size;
  return runs.empty() || (runs.size() == 1 && runs[0].stride == 1);
}

std::optional<DeferredChain> PlanEntmaxAttention(const AttentionOperands& operands,
                                                 const ViewedValue& result) {
  AttentionParams p = SizesOf(operands);
  if (operands.nan_to_zero || operands.masks.size() > 1 ||
      (!operands.masks.empty() && !FitEntmaxMask(operands.masks[0], p)) ||
      (operands.alphas && !FitEntmaxAlphas(operands.alphas->view, p)))
    return std::nullopt;

  // Consecutive heads can share K and V. Any other repeat has to be copied.
  std::vector<ViewedValue> qkv = operands.qkv;
  int64_t group = p.heads;
  for (const ViewedValue& operand : std::span(qkv).subspan(1)) {
    const std::optional<StridedMatrices> matrices = operand.view.AsMatrices();
    group = std::gcd(group, matrices ? matrices->repeats() : 1);
  }
  p.key_heads = p.heads / group;
  for (ViewedValue& operand : std::span(qkv).subspan(1)) {
    const int64_t groups = p.batch * p.key_heads;
    const Shape grouped = {groups, group, operand.view.shape().elements() / (groups * group)};
    operand.view = operand.view.Reshaped(grouped).Sliced(1, 0, 1).value();
  }
  // The parts would also copy whatever is a view here, but for a repeat.
  const bool repeats = std::ranges::any_of(qkv, [](const ViewedValue& operand) {
    return operand.view.shape().elements() > operand.source->shape.elements();
  });
  const bool transposes_keys =
      operands.qkv[1].view.AsMatrices().value_or(StridedMatrices()).column_stride != 1;
  if (!AttentionBeatsItsParts(p, int{repeats} + int{transposes_keys})) return std::nullopt;

  DeferredChain chain("Attention: entmax");
  chain.flops = AttentionFlops(p);
  std::vector<Slot> inputs(5, Chain::None());
  for (size_t i = 0; i < qkv.size(); ++i) inputs[i] = qkv[i].DenseSlotIn(chain);
  for (const AttentionOperands::Mask& mask : operands.masks) {
    inputs[3] = mask.values.SlotIn(chain);
    if (mask.action.kind != AttentionMask::Kind::kKeepIfFalse) continue;
    const Slot negated = chain.Temporary(mask.values.source->bytes());
    chain.Add(InferredOperator{internal::Entry<Not>(), mask.values.source->shape},
              {std::exchange(inputs[3], negated)}, {negated});
  }
  if (operands.alphas) inputs[4] = operands.alphas->SlotIn(chain);
  AddDenseAttention(p, inputs, result, chain);
  return chain;
}

std::optional<DeferredChain> PlanAttention(const PartValue& output) {
  const std::optional<ViewedValue> result = TraceViews(output);
  const auto operands = result ? FindAttentionOperands(*result->source) : std::nullopt;
  // Any other scale could make a NaN that the parts do not, or hide one.
  if (!operands || !std::isnormal(static_cast<float>(operands->scale))) return std::nullopt;
  // A view may be far larger than any tensor. The parts refuse such sizes.
  const AttentionParams sizes = SizesOf(*operands);
  if (std::max({sizes.keys, sizes.width, sizes.value_width}) > 1 << 24 ||
      AttentionFlops(sizes) > 1e15)
    return std::nullopt;
  return operands->is_softmax() ? PlanSoftmaxAttention(*operands, *result)
                                : PlanEntmaxAttention(*operands, *result);
}

}  // namespace

FusedParts::Params FusedAttention::Infer(Specs& io) const { return InferWith(PlanAttention, io); }

}  // namespace doppio::ops
