#include "doppio/compiler/fused/attention_operands.h"

#include <numeric>

#include "doppio/operators/attention/attention.h"
#include "doppio/operators/elementwise/binary.h"
#include "doppio/operators/elementwise/comparisons.h"
#include "doppio/operators/entmax/entmax.h"
#include "doppio/operators/linear/matmul.h"
#include "doppio/operators/norm/softmax.h"

namespace doppio::ops {
namespace {

// `value` has the elements of `shape`, which broadcasts to `full`.
std::optional<ViewedValue> BroadcastView(const PartValue& value, const Shape& shape,
                                         const Shape& full, bool may_scale = false) {
  const std::optional<ViewedValue> x = ReadableView(value, may_scale);
  const auto view = x ? x->view.Reshaped(shape).BroadcastTo(full) : std::nullopt;
  return view ? std::optional(ViewedValue{x->source, *view, x->factor}) : std::nullopt;
}

// Whether it multiplies the last two axes, and does not fold others into them or take a vector.
bool MultipliesLastTwoAxes(const InferredPart& product) {
  const InputSpec& a = product.specs[0].spec;
  const InputSpec& b = product.specs[1].spec;
  const MatMul* plain = product.op.As<MatMul>();
  if (plain == nullptr) return a.shape.rank() >= 2 && b.shape.rank() >= 2;
  return a.shape.rank() == 2 && b.shape.rank() == 2 && a.Axis(plain->args.axis_a) == 1 &&
         b.Axis(plain->args.axis_b) == 1;
}

// With a matrix for each of the product's.
std::optional<ViewedValue> FactorOfProduct(const InferredPart& product, int input, bool may_scale) {
  const Shape& x = product.inputs[input]->shape;
  const Shape& y = product.outputs[0]->shape;
  return BroadcastView(*product.inputs[input], x,
                       y.Before(y.rank() - 2).Append(x.From(x.rank() - 2)), may_scale);
}

// Goes back from the last product to the first.
class OperandFinder {
 public:
  std::optional<AttentionOperands> Find(const InferredPart& last) {
    if (!MultipliesLastTwoAxes(last)) return std::nullopt;
    const Shape& weights = last.inputs[0]->shape;
    const Shape& y = last.outputs[0]->shape;
    // If a mask or V has batch axes of its own, the parts compute those scores only once.
    const int64_t scores =
        Shape{y.Before(y.rank() - 1).elements(), weights[weights.rank() - 1]}.elements();
    const Shape matrix = weights.From(weights.rank() - 2);
    const auto has_all_scores = [&](const Shape& shape) {
      return shape.elements() == scores && shape.rank() >= 2 &&
             shape.From(shape.rank() - 2) == matrix;
    };
    for (const PartValue* value = last.inputs[0];; value = Undo(*value->writer)) {
      if (value == nullptr || value->writer == nullptr || !has_all_scores(value->shape))
        return std::nullopt;
      if (value->writer->Is<MatMul, BatchMatMul>()) return Finish(*value->writer, last);
    }
  }

 private:
  // Notes what a part does to the scores. Returns them as they were before, or null if the kernel
  // cannot do it.
  const PartValue* Undo(const InferredPart& part) {
    if (const std::optional<ScaledValue> scaled = AsScale(part)) {
      found_.scale *= scaled->factor;
      return scaled->value;
    }
    if (part.Is<Add>()) return UndoAdd(part);
    if (part.Is<Where>()) return UndoWhere(part);
    if (part.Is<Softmax, Sparsemax, Entmax15, EntmaxBisect>()) return UndoMapping(part);
    return part.op.signature().output(0).reshapes ? part.inputs[0] : nullptr;
  }

  bool AddMask(AttentionMask action, const std::optional<ViewedValue>& values) {
    action.follows_softmax = !mapped_;
    if (values) found_.masks.insert(found_.masks.begin(), {std::move(action), *values});
    return values.has_value();
  }

  // `bias` has the elements of `shape`. It may be Where(flags, 0, fill) or Where(flags, fill, 0).
  bool AddBias(const PartValue& bias, const Shape& shape, const Shape& scores) {
    using enum AttentionMask::Kind;
    const InferredPart* where = bias.writer;
    if (where == nullptr || !where->Is<Where>())
      return AddMask({kAdd}, BroadcastView(bias, shape, scores));
    const PartValue& flags = *where->inputs[0];
    const std::optional<float> yes = UniformNumber(*where->inputs[1]);
    const std::optional<float> no = UniformNumber(*where->inputs[2]);
    return yes && no && (yes == 0 || no == 0) && shape == bias.shape &&
           AddMask({.kind = yes == 0 ? kKeepIfTrue : kKeepIfFalse,
                    .fill = *yes + *no,
                    .adds_fill = true},
                   BroadcastView(flags, flags.shape, scores));
  }

  const PartValue* UndoAdd(const InferredPart& add) {
    const Broadcast shapes =
        add.op.As<Add>()->broadcast.Resolve(add.specs[0].spec, add.specs[1].spec);
    if (AddBias(*add.inputs[1], shapes.b, shapes.c)) return add.inputs[0];
    return AddBias(*add.inputs[0], shapes.a, shapes.c) ? add.inputs[1] : nullptr;
  }

  const PartValue* UndoWhere(const InferredPart& where) {
    using enum AttentionMask::Kind;
    const PartValue& flags = *where.inputs[0];
    const int kept = UniformNumber(*where.inputs[1]) ? 2 : 1;
    const std::optional<float> fill = UniformNumber(*where.inputs[3 - kept]);
    if (!fill) return nullptr;
    if (flags.writer != nullptr && flags.writer->Is<IsNaN>()) {
      found_.nan_to_zero = true;
      return kept == 2 && fill == 0 && flags.writer->inputs[0] == where.inputs[2] ? where.inputs[2]
                                                                                  : nullptr;
    }
    const auto values = BroadcastView(flags, flags.shape, where.outputs[0]->shape);
    const AttentionMask action = {.kind = kept == 1 ? kKeepIfTrue : kKeepIfFalse, .fill = *fill};
    return AddMask(action, values) ? where.inputs[kept] : nullptr;
  }

  const PartValue* UndoMapping(const InferredPart& mapping) {
    const InputSpec& x = mapping.specs[0].spec;
    const int last = x.shape.rank() - 1;
    if (x.Axis(mapping.op.Arg<int64_t>("axis")) != last) return nullptr;
    mapped_ = true;
    if (mapping.Is<Entmax15>()) found_.alpha = 1.5;
    if (mapping.Is<Sparsemax>()) found_.alpha = 2;
    if (mapping.Is<EntmaxBisect>()) found_.alpha = mapping.op.Arg<float>("alpha");
    if (mapping.inputs.size() == 1) return mapping.inputs[0];
    const PartValue& alphas = *mapping.inputs[1];
    const Shape rows = x.shape.With(last, 1);
    if (alphas.dtype == DType::kFloat32 && BroadcastShape(alphas.shape, rows) == rows)
      found_.alphas = BroadcastView(alphas, alphas.shape, rows);
    return found_.alphas ? mapping.inputs[0] : nullptr;
  }

  std::optional<AttentionOperands> Finish(const InferredPart& first, const InferredPart& last) {
    if (!mapped_ || !MultipliesLastTwoAxes(first)) return std::nullopt;
    const auto q = FactorOfProduct(first, 0, /*may_scale=*/true);
    const auto k = FactorOfProduct(first, 1, /*may_scale=*/true);
    const auto v = FactorOfProduct(last, 1, /*may_scale=*/false);
    if (!q || !k || !v) return std::nullopt;
    Integers order(k->view.shape().rank());
    std::iota(order.begin(), order.end(), 0);
    if (!first.op.Arg<bool>("trans_b")) std::iter_swap(order.end() - 2, order.end() - 1);
    const std::optional<StridedView> keys = k->view.Permuted(order);
    if (!keys) return std::nullopt;
    found_.qkv = {*q, {k->source, *keys}, *v};
    found_.scale *= q->factor * k->factor;
    return std::move(found_);
  }

  AttentionOperands found_;
  bool mapped_ = false;
};

// For the operator Attention, with softmax and no mask.
std::optional<AttentionOperands> OperandsOfAttention(const InferredPart& attention) {
  const AttentionParams& p = attention.params<AttentionCall>().params;
  AttentionOperands operands = {.scale = p.scale, .causal = p.causal};
  for (const PartValue* input : attention.inputs) {
    const Shape& shape = input->shape;
    if (shape.elements() == 0) return std::nullopt;
    const Shape grouped = shape.Before(2).Append({1}).Append(shape.From(2));
    const auto view = BroadcastView(*input, grouped, grouped.With(2, p.heads / shape[1]));
    if (!view) return std::nullopt;
    operands.qkv.push_back(*view);
  }
  return operands;
}

}  // namespace

std::optional<AttentionOperands> FindAttentionOperands(const PartValue& y) {
  if (y.dtype != DType::kFloat32) return std::nullopt;
  const InferredPart& last = *y.writer;
  return last.Is<Attention>() ? OperandsOfAttention(last) : OperandFinder().Find(last);
}

}  // namespace doppio::ops
