#include "doppio/operators/attention/attention.h"

#include <cmath>

#include "doppio/kernels/layout/broadcast.h"
#include "doppio/kernels/map/in_float32.h"
#include "doppio/operators/attention/softmax_attention.h"

namespace doppio::ops {
namespace {

constexpr TypeList<float, double, Float16, BFloat16, bool> kFloatsOrBool;

// The positions of the kernels' buffers.
constexpr size_t kMaskSlot = 3;
constexpr size_t kAlphaSlot = 4;

AttentionParams SizesOfAttention(const InputSpec& q, const InputSpec& k, const InputSpec& v) {
  for (const InputSpec& input : {q, k, v}) {
    Require(input.shape.rank() == 4, "{} must have 4 dimensions: batch, heads, length and width",
            input);
    Require(input.dtype == q.dtype, "{} must have the type of Q {}", input, q);
  }
  Require(k.shape.Before(3) == v.shape.Before(3),
          "K {} and V {} must have the same batch, heads and length", k, v);
  Require(q.shape[0] == k.shape[0] && q.shape[3] == k.shape[3],
          "Q {} and K {} must have the same batch and width", q, k);
  Require(q.shape[1] == 0 || (k.shape[1] > 0 && q.shape[1] % k.shape[1] == 0),
          "Q {} has {} heads, which must be a multiple of the {} of K {}", q, q.shape[1],
          k.shape[1], k);
  Require(k.shape[2] <= 1 << 24, "K {} has more than 2^24 keys in a head", k);
  return {.dtype = Widened(q.dtype),
          .batch = q.shape[0],
          .heads = q.shape[1],
          .key_heads = k.shape[1],
          .queries = q.shape[2],
          .keys = k.shape[2],
          .width = q.shape[3],
          .value_width = v.shape[3]};
}

void ResolveAttentionMask(const InputSpec& mask, AttentionParams& p) {
  const Shape scores = {p.batch, p.heads, p.queries, p.keys};
  Require(BroadcastShape(mask.shape, scores) == scores,
          "the mask {} must broadcast to {}: batch, heads, queries and keys", mask, scores);
  p.mask = mask.dtype == DType::kBool ? MaskKind::kBoolean : MaskKind::kAdditive;
  p.mask_elements = mask.shape.elements();
  for (int axis = 0, rank = mask.shape.rank(); axis < rank; ++axis) {
    if (mask.shape[axis] > 1)
      p.mask_strides[4 - rank + axis] = mask.shape.From(axis + 1).elements();
  }
}

// A lone optional input is alpha if it is a list of numbers, and otherwise the mask.
bool IsAlphaInput(const InputSpec& input, const AttentionParams& p) {
  if (input.dtype == DType::kBool) return false;
  const int rank = input.shape.rank();
  // As a mask this would change nothing, so it is surely an alpha shaped for EntmaxBisect.
  Require(rank <= 1 || input.shape[rank - 1] > 1 || p.keys <= 1,
          "{} is neither a mask, which has a value for each key, nor alpha, which has one "
          "dimension",
          input);
  return rank <= 1;
}

Shape AttentionResultShape(const AttentionParams& p) {
  return {p.batch, p.heads, p.queries, p.value_width};
}

Shape SupportShape(const AttentionParams& p) {
  return {p.batch, p.heads, p.queries, 1 + p.support_capacity};
}

void AddAttentionOutput(Specs& io, AttentionCall& call, const TensorSpec& spec, bool is_zero) {
  const auto index = static_cast<int>(call.outputs.size());
  io.SetOutput(index, spec.dtype, spec.shape);
  call.outputs.push_back(spec);
  const bool is_empty = call.params.keys == 0 || AttentionResultShape(call.params).elements() == 0;
  if (is_zero || is_empty) call.zero_outputs.push_back(index);
}

double ScoreCount(const AttentionParams& p) {
  const auto diagonal = static_cast<double>(std::min(p.queries, p.keys));
  const auto keys = static_cast<double>(p.keys);
  const auto queries = static_cast<double>(p.queries);
  const double in_a_head =
      p.causal ? diagonal * (diagonal + 1) / 2 + (queries - diagonal) * keys : queries * keys;
  return static_cast<double>(p.batch * p.heads) * in_a_head;
}

// It takes the buffers of PrepareAttention, but writes no Support.
Kernel PrepareSoftmaxInference(const AttentionParams& p, const CpuDevice& cpu) {
  const auto dense = [&](int64_t rows, int64_t columns, int64_t repeats) {
    const int64_t matrices = p.batch * p.heads / repeats;
    return StridedMatrices{0, {{matrices, rows * columns}, {repeats, 0}}, columns};
  };
  SoftmaxAttention a = {.heads = p.batch * p.heads,
                        .queries = p.queries,
                        .keys = p.keys,
                        .width = p.width,
                        .value_width = p.value_width,
                        .scale = static_cast<float>(p.scale),
                        .q = dense(p.queries, p.width, 1),
                        .k = dense(p.keys, p.width, p.group_size()),
                        .v = dense(p.keys, p.value_width, p.group_size()),
                        .y = dense(p.queries, p.value_width, 1),
                        .causal = p.causal};
  if (p.mask != MaskKind::kNone) {
    using enum AttentionMask::Kind;
    const auto [batch, head, query, key] = p.mask_strides;
    a.masks.push_back({p.mask == MaskKind::kAdditive ? kAdd : kKeepIfTrue,
                       {0, {{p.batch, batch}, {p.heads, head}}, query, key},
                       -INFINITY});
  }
  return PrepareSoftmaxAttention(a, cpu);
}

}  // namespace

double AttentionFlops(const AttentionParams& p) {
  return ScoreCount(p) *
         static_cast<double>(2 * p.width + (p.is_softmax() ? 2 * p.value_width : 0));
}

void AttentionArgs::DescribeRest(Schema& op) {
  op.OptionalInput("mask", kFloatsOrBool,
                   "Added to the scores, or true where a query sees a key. Broadcasts to [batch, "
                   "heads, queries, keys]. Without the input alpha, an additive one needs 2 "
                   "dimensions or more.");
  op.OptionalInput("alpha", kAnyFloat,
                   "[heads], or one value. Replaces the argument, and may follow V directly.");
  op.Arg("alpha", alpha_, "Above 0. 1 is softmax and 2 is sparsemax; the higher, the sparser.");
  op.Arg("scale", scale_, "Multiplies Q K^T. The default is 1 / sqrt(width).");
  op.Arg("causal", causal_, "Query i sees only keys 0 to i.");
  op.Arg("mask_gradient", mask_gradient_, "0 saves computing the gradient of a constant mask.");
}

AttentionCall AttentionArgs::Resolve(const Specs& io, int first_optional) const {
  Require(alpha_ > 0 && std::isfinite(alpha_),
          "argument 'alpha' is {}, but must be a finite number above 0", alpha_);
  const auto [q, k, v] = io.inputs<3>();
  AttentionCall call = {SizesOfAttention(q, k, v)};
  AttentionParams& p = call.params;
  p.scale = scale_ ? *scale_ : 1 / std::sqrt(static_cast<double>(std::max<int64_t>(p.width, 1)));
  p.causal = causal_;
  p.alpha = alpha_;
  call.kernel_inputs = {In(0), In(1), In(2), Chain::None(), Chain::None()};
  for (int i = 0; i < io.input_count(); ++i) call.inputs.push_back(io.input(i));

  for (int i = first_optional; i < io.input_count(); ++i) {
    const InputSpec input = io.input(i);
    Require(input.dtype == DType::kBool || Widened(input.dtype) == p.dtype,
            "{} must have the type of Q {}", input, q);
    if (io.input_count() == first_optional + 1 ? IsAlphaInput(input, p) : i > first_optional) {
      p.alpha_elements = input.shape.elements();
      Require(input.shape.rank() <= 1 && (p.alpha_elements == 1 || p.alpha_elements == p.heads),
              "alpha {} must be a list with one value, or one for each of the {} heads", input,
              p.heads);
      call.kernel_inputs[kAlphaSlot] = In(i);
    } else {
      ResolveAttentionMask(input, p);
      call.kernel_inputs[kMaskSlot] = In(i);
    }
  }
  // A longer list saves little over finding the support again.
  if (p.alpha > 1 || p.alpha_elements > 0) p.support_capacity = std::min<int64_t>(p.keys / 4, 127);
  return call;
}

void Attention::Describe(Schema& op) {
  op.Input("Q", kAnyFloat, "[batch, heads, queries, width]");
  op.Input("K", kAnyFloat,
           "[batch, key heads, keys, width]. Consecutive heads of Q share one if it has fewer.");
  op.Input("V", kAnyFloat, "[batch, key heads, keys, value width]");
  op.Output("Y", "[batch, heads, queries, value width]");
  op.OptionalOutput("Support",
                    "For the gradient, which adds it if it is missing. For each query, a count "
                    "and that many keys, or a count of -1 where listing them does not pay.");
  DescribeRest(op);
}

AttentionCall Attention::Infer(Specs& io) const {
  AttentionCall call = Resolve(io, 3);
  AddAttentionOutput(io, call, {io.input(0).dtype, AttentionResultShape(call.params)}, false);
  if (io.output_count() > 1)
    AddAttentionOutput(io, call, {DType::kInt32, SupportShape(call.params)}, false);
  call.kernel_outputs = {Out(0), Out(1)};
  return call;
}

Kernel Attention::Cpu(const AttentionCall& call, const CpuDevice& cpu) {
  const AttentionParams& p = call.params;
  const bool is_inference =
      call.outputs.size() == 1 && p.is_softmax() && p.dtype == DType::kFloat32 && p.width > 0;
  return PrepareAttentionCall(call, cpu, is_inference ? PrepareSoftmaxInference : PrepareAttention,
                              PrepareHalfConversion);
}

void Attention::Gradient(Backward& g) const {
  std::vector inputs = {g.In(0), g.In(1), g.In(2), g.SavedOut(1, "support"), g.GradOut(0)};
  std::vector outputs = {g.GradIn(0), g.GradIn(1), g.GradIn(2)};
  for (int i = 3; i < g.input_count(); ++i) {
    inputs.push_back(g.In(i));
    if (i > 3 || mask_gradient()) outputs.push_back(g.GradIn(i));
  }
  g.Emit(AttentionGradient::kName, inputs, outputs);
}

void AttentionGradient::Describe(Schema& op) {
  op.Input("Q", kAnyFloat, "As for Attention.");
  op.Input("K", kAnyFloat, "Likewise.");
  op.Input("V", kAnyFloat, "Likewise.");
  op.Input("Support", TypeList<int32_t>(), "What Attention wrote.");
  op.Input("dY", kAnyFloat, "The gradient of Y.");
  op.Output("dQ", "Shaped like Q.");
  op.Output("dK", "Shaped like K.");
  op.Output("dV", "Shaped like V.");
  op.OptionalOutput("dMask",
                    "If there is a mask and `mask_gradient` is set. Zeros for a boolean one.");
  op.OptionalOutput("dAlpha", "If alpha is an input. Without dMask, it follows dV.");
  DescribeRest(op);
}

AttentionCall AttentionGradient::Infer(Specs& io) const {
  AttentionCall call = Resolve(io, 5);
  AttentionParams& p = call.params;
  const DType dtype = io.input(0).dtype;
  RequireSpec(io.input(3), {DType::kInt32, SupportShape(p)});
  RequireSpec(io.input(4), {dtype, AttentionResultShape(p)});
  const bool has_mask = p.mask != MaskKind::kNone;
  const bool has_alpha = io.input_count() > (has_mask ? 6 : 5);
  Require(mask_gradient() || has_mask || !has_alpha,
          "argument 'mask_gradient' is 0, but there is no mask; leave it out to learn alpha");
  call.kernel_inputs.insert(call.kernel_inputs.end(), {In(3), In(4)});
  call.kernel_outputs = {Out(0), Out(1), Out(2), Chain::None(), Chain::None()};
  for (int i = 0; i < 3; ++i) AddAttentionOutput(io, call, io.input(i), false);

  const auto wants_more = [&] { return std::ssize(call.outputs) < io.output_count(); };
  if (has_mask && mask_gradient() && wants_more()) {
    const InputSpec mask = io.input(5);
    p.mask_gradient = p.mask == MaskKind::kAdditive;
    if (p.mask_gradient) call.kernel_outputs[kMaskSlot] = Out(3);
    AddAttentionOutput(io, call, {p.mask_gradient ? mask.dtype : dtype, mask.shape},
                       !p.mask_gradient);
  }
  if (has_alpha && wants_more()) {
    call.kernel_outputs[kAlphaSlot] = Out(call.outputs.size());
    AddAttentionOutput(io, call, io.input(io.input_count() - 1), false);
  }
  Require(!wants_more(), "it has {} outputs, but only {} inputs have a gradient", io.output_count(),
          call.outputs.size());
  return call;
}

// The scores are computed again, and there are four more products.
double AttentionGradient::Flops(const AttentionCall& call) {
  const AttentionParams& p = call.params;
  return p.is_softmax() ? ScoreCount(p) * static_cast<double>(6 * p.width + 4 * p.value_width) : 0;
}

Kernel AttentionGradient::Cpu(const AttentionCall& call, const CpuDevice& cpu) {
  return PrepareAttentionCall(call, cpu, PrepareAttentionGradient, PrepareHalfConversion);
}

}  // namespace doppio::ops
