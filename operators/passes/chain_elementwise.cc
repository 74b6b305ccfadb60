#include "doppio/operators/elementwise/unary.h"
#include "doppio/operators/fused/elementwise_chain.h"
#include "doppio/operators/passes/arithmetic_node.h"
#include "doppio/runtime/op/arguments.h"

namespace doppio::ops {
namespace {

using Chained = ElementwiseChain;

// Each step that joins a chain copies it.
constexpr size_t kMaxSteps = 32;

struct Links {
  Integers steps;
  Names operands;
};

// The chain restarts its loop with each run of an operand, which only long ones repay.
bool SuitsAChain(const Shape& operand, const Shape& full) {
  constexpr int64_t kShortestRun = 16;
  const std::optional<Periodic> periodic = Periodic::Of(operand, full);
  return periodic && (periodic->repeat == 1 ? periodic->period : periodic->repeat) >=
                         std::min(kShortestRun, full.elements());
}

Chained::Action ActionOf(Arithmetic arithmetic, bool operand_first) {
  if (arithmetic == Arithmetic::kSub) return operand_first ? Chained::kSubFrom : Chained::kSub;
  if (arithmetic == Arithmetic::kDiv) return operand_first ? Chained::kDivInto : Chained::kDiv;
  return arithmetic == Arithmetic::kAdd ? Chained::kAdd : Chained::kMul;
}

// `node` as steps that are applied to its input at position `input`, which is 0 or 1.
std::optional<Links> LinksOf(const Graph& graph, const Node& node, int input) {
  if (input >= node.def().input_size() || node.def().output_size() != 1) return std::nullopt;
  const TensorSpec& y = graph.spec(node.output());
  if (y.dtype != DType::kFloat32 || graph.spec(node.input(input)) != y) return std::nullopt;
  Names operands(node.def().input().begin(), node.def().input().end());
  operands.erase(operands.begin() + input);

  if (node.Is<Relu>()) return Links{{Chained::kRelu}};
  if (node.Is<Sum>() && !operands.empty())
    return Links{Integers(operands.size(), Chained::kAdd), operands};
  if (const Chained* chain = node.As<Chained>(); chain != nullptr && input == 0)
    return Links{chain->steps, operands};
  const std::optional<ArithmeticNode> op = ArithmeticNode::Plain(node);
  if (!op || !SuitsAChain(graph.spec(operands[0]).shape, y.shape)) return std::nullopt;
  return Links{{ActionOf(op->arithmetic, input == 1)}, operands};
}

OperatorDef Joined(const std::string& x, const Links& first, const Links& second,
                   const std::string& y) {
  OperatorDef def = OperatorOf(Chained::kName, {x}, {y});
  Argument& steps = internal::ResetArgument(def, "steps");
  for (const Links* links : {&first, &second}) {
    steps.mutable_ints()->Add(links->steps.begin(), links->steps.end());
    def.mutable_input()->Add(links->operands.begin(), links->operands.end());
  }
  return def;
}

}  // namespace

void ChainElementwise(Graph& graph) {
  graph.Rewrite([&](const Node& node) {
    for (const int input : {0, 1}) {
      const std::optional<Links> second = LinksOf(graph, node, input);
      const Node* earlier = second ? graph.SoleWriter(node.input(input)) : nullptr;
      if (earlier == nullptr) continue;
      for (const int start : {0, 1}) {
        const std::optional<Links> first = LinksOf(graph, *earlier, start);
        if (!first || first->steps.size() + second->steps.size() > kMaxSteps) continue;
        graph.EmitFused({earlier, &node},
                        Joined(earlier->input(start), *first, *second, node.output()));
        return true;
      }
    }
    return false;
  });
}

}  // namespace doppio::ops
