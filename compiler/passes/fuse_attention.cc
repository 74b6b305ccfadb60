// Finds attention that a net has spelt out:
//
//   product(mapping(masked(scaled(product(scaled(Q), scaled(transposed(scaled(K))))))), V)
//
// where the mapping is softmax or entmax, and each scale, the transpose and the mask are optional.
#include <cmath>

#include "doppio/base/lists.h"
#include "doppio/compiler/fused/attention.h"
#include "doppio/compiler/passes/queries.h"
#include "doppio/operators/elementwise/comparisons.h"
#include "doppio/operators/elementwise/unary.h"
#include "doppio/operators/entmax/entmax.h"
#include "doppio/operators/fill/fill.h"
#include "doppio/operators/linear/matmul.h"
#include "doppio/operators/movement/rearrangements.h"
#include "doppio/operators/norm/softmax.h"

namespace doppio::ops {
namespace {

using internal::pattern::Collect;
using internal::pattern::Either;
using internal::pattern::MatchRest;
using internal::pattern::ValuePattern;
using Scale = Unary<formula::Scale>;

bool IsAllMinusInfinity(const Tensor* tensor) {
  return tensor != nullptr && tensor->dtype() == DType::kFloat32 &&
         std::ranges::all_of(tensor->values<float>(), [](float x) { return x == -INFINITY; });
}

bool FillsWithMinusInfinity(const Node& node) {
  return node.Is<ConstantFill>() && node.input_count() == 1 &&
         IsAllMinusInfinity(node.As<ConstantFill>()->value.get());
}

bool IsMinusInfinity(const Graph& graph, const std::string& value) {
  const Node* fill = graph.writer(value);
  return fill != nullptr ? FillsWithMinusInfinity(*fill)
                         : IsAllMinusInfinity(FloatConstant(graph, value));
}

// Where does not broadcast, so a net fills a tensor like the scores. The condition has that shape
// too, and taking it from there leaves the scores with one reader.
void FillLikeTheCondition(Graph& graph) {
  const Node* fill = nullptr;
  std::string condition;
  std::string other;
  const NodePattern filled = Op<ConstantFill>().Where(FillsWithMinusInfinity).As(fill);
  const auto refill = [&](const Node& where) {
    if (where.Arg<bool>("broadcast")) return false;
    if (where.Arg<bool>("broadcast_on_rows") || graph.type(fill->output()).dtype != DType::kFloat32)
      return false;
    OperatorDef def = MakeOperator(ConstantFill::kName, {condition}, {fill->output()});
    internal::ResetArgument(def, "value").set_f(-INFINITY);
    graph.EmitFused({fill}, std::move(def));
    graph.Emit(where.def(), where.sources());
    return true;
  };
  Rewrite(graph, Op<Where>(Any(condition), filled, Any(other)), refill);
  Rewrite(graph, Op<Where>(Any(condition), Any(other), filled), refill);
}

// Attention always solves a row to the end, so `n_iter` has to allow that too.
bool ConvergesInTime(const Node& mapping) {
  constexpr int64_t kEnoughSteps = 16;  // Rows take up to about 8.
  return !mapping.Is<EntmaxBisect>() || mapping.Arg<int64_t>("n_iter") >= kEnoughSteps;
}

// Nothing, unless the value is a constant of one element.
std::optional<double> NumberIn(const Graph& graph, const std::string& value) {
  const Tensor* constant = FloatConstant(graph, value);
  if (constant == nullptr || constant->shape().elements() != 1) return std::nullopt;
  return constant->values<float>()[0];
}

float AlphaOf(const Node& mapping) {
  if (mapping.Is<Softmax>()) return 1;
  if (mapping.Is<Entmax15>()) return 1.5;
  return mapping.Is<Sparsemax>() ? 2 : mapping.Arg<float>("alpha");
}

class AttentionFinder {
 public:
  explicit AttentionFinder(Graph& graph) : graph_(graph) {}

  void FuseAll() {
    const ValuePattern keys = Scaled(Any(k_));
    const ValuePattern scores =
        Scaled(Part(Product(Scaled(Any(q_)), Either(Scaled(Part(Op<Transpose>(keys))), keys))));
    const NodePattern mapping = Op<Softmax, Sparsemax, Entmax15, EntmaxBisect>(Masked(scores))
                                    .Where(ConvergesInTime)
                                    .Where([&](const Node& node) { return MayMapRows(node); });
    const auto takes_v_as_is = [](const Node& node) { return !node.Arg<bool>("trans_b"); };
    Rewrite(graph_, Product(Part(mapping), Any(v_)).Where(takes_v_as_is),
            [&](const Node& last) { return Fuse(last); });
  }

 private:
  ValuePattern Part(const NodePattern& node) { return Collect(node, parts_); }

  static NodePattern Product(const ValuePattern& a, const ValuePattern& b) {
    return Op<MatMul, BatchMatMul>(a, b).Where(
        [](const Node& node) { return !node.Arg<bool>("trans_a"); });
  }

  ValuePattern Scaled(const ValuePattern& x) {
    const ValuePattern number = [](const Graph& graph, const std::string& value,
                                   const MatchRest& rest) {
      return NumberIn(graph, value) && rest();
    };
    return Either(Part(Op<Scale>(x)), Part(Op<Mul>(x, number).InEitherOrder()),
                  Part(Op<Div>(x, number)), x);
  }

  // Where with a finite number is no mask: a row that has nothing else gets even weights.
  ValuePattern Masked(const ValuePattern& scores) {
    const ValuePattern shared = [](const Graph& graph, const std::string& value,
                                   const MatchRest& rest) {
      return IsMinusInfinity(graph, value) && rest();
    };
    const auto like_mask = [&](const Node& fill) {
      return FillsWithMinusInfinity(fill) && fill.input(0) == mask_;
    };
    const ValuePattern hidden = Either(Part(Op<ConstantFill>().Where(like_mask)), shared);
    const auto by_element = [](const Node& node) {
      return !node.Arg<bool>("broadcast_on_rows") && !node.Arg<bool>("broadcast");
    };
    return Either(Part(Op<Add>(scores, Any(mask_)).InEitherOrder()),
                  Part(Op<Where>(Any(mask_), scores, hidden).Where(by_element)),
                  Part(Op<Where>(Any(mask_), hidden, scores).Where(by_element)), scores);
  }

  // If the rank is unknown here, the fused operator checks the axis.
  bool MayMapRows(const Node& mapping) const {
    const int64_t axis = mapping.Arg<int64_t>("axis");
    const std::optional<int> rank = graph_.type(mapping.input(0)).rank;
    return axis == -1 || (axis >= 0 && (!rank || axis == *rank - 1));
  }

  double FactorOf(const Node& part) const {
    if (part.Is<Scale>()) return part.Arg<float>("scale");
    if (!part.Is<Mul, Div>()) return 1;
    const std::optional<double> second = NumberIn(graph_, part.input(1));
    const double number = second ? *second : NumberIn(graph_, part.input(0)).value();
    return part.Is<Mul>() ? number : 1 / number;
  }

  bool IsPart(const std::string& value) const {
    return internal::Contains(parts_, graph_.writer(value));
  }

  // Those of Attention, and then whatever else the parts read.
  Names FusedInputs() const {
    Names inputs = {q_, k_, v_};
    if (std::ranges::any_of(parts_, &Node::Is<Add, Where>)) inputs.push_back(mask_);
    if (const Node& mapping = *parts_.back(); mapping.input_count() > 1)
      inputs.push_back(mapping.input(1));
    for (const Node* part : parts_) {
      for (const std::string& input : part->def().input()) {
        if (!IsPart(input) && !internal::Contains(inputs, input)) inputs.push_back(input);
      }
    }
    return inputs;
  }

  bool Fuse(const Node& last) {
    double scale = 1;
    for (const Node* part : parts_) scale *= FactorOf(*part);
    // Any other factor could make a NaN that the parts do not, or hide one.
    if (!std::isnormal(static_cast<float>(scale))) return false;

    OperatorDef def = MakeOperator(FusedAttention::kName, FusedInputs(), {last.output()});
    internal::ResetArgument(def, "scale").set_f(static_cast<float>(scale));
    internal::ResetArgument(def, "alpha").set_f(AlphaOf(*parts_.back()));
    NetDef& net = *internal::ResetArgument(def, "parts").mutable_n();
    *net.mutable_external_input() = def.input();
    Argument& positions = internal::ResetArgument(def, "positions");
    std::vector<const Node*> all = parts_;
    all.push_back(&last);
    for (const Node* part : all) {
      *net.add_op() = part->def();
      positions.add_ints(part->first_source().index);
      if (part->Is<Where>() && IsMinusInfinity(graph_, part->input(1)))
        internal::ResetArgument(def, "mask_hides").set_i(1);
    }
    graph_.EmitFused(all, std::move(def));
    return true;
  }

  Graph& graph_;
  // Of the current match. The parts end with the mapping, and each follows those that it reads.
  std::vector<const Node*> parts_;
  std::string q_;
  std::string k_;
  std::string v_;
  std::string mask_;
};

}  // namespace

void FuseAttention(Graph& graph) {
  FillLikeTheCondition(graph);
  AttentionFinder(graph).FuseAll();
}

}  // namespace doppio::ops
