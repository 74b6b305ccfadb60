#include "doppio/compiler/passes/evaluate.h"
#include "doppio/compiler/passes/queries.h"
#include "doppio/operators/elementwise/activations.h"
#include "doppio/operators/movement/concat.h"
#include "doppio/operators/movement/identities.h"
#include "doppio/operators/norm/batch_norm.h"

namespace doppio::ops {
namespace {

void RequireIsTestIn(const OperatorDef& def) {
  bool given = false;
  for (const Argument& arg : def.arg()) {
    given |= arg.name() == "is_test";
    for (const OperatorDef& inner : arg.n().op()) RequireIsTestIn(inner);
  }
  Require(given || (def.type() != Dropout::kName && def.type() != SpatialBN::kName),
          "the {} that writes '{}' has no argument is_test, so it would train; set is_test=1 for "
          "inference, or is_test=0 if that is meant",
          def.type(), def.output().empty() ? "" : def.output(0));
}

}  // namespace

void RequireIsTest(Graph& graph) {
  for (const Node& node : graph.nodes()) RequireIsTestIn(node.def());
}

void DropDeadOperators(Graph& graph) {
  const auto unused = [&](const std::string& value) { return graph.uses(value) == 0; };
  graph.RemoveIf([&](const Node& node) {
    return node.op().pure() && std::ranges::all_of(node.def().output(), unused);
  });
  graph.Rewrite([&](const Node& node) {
    int kept = node.def().output_size();
    while (kept > 1 && unused(node.output(kept - 1)) &&
           node.op().signature().output(kept - 1).arity == internal::Arity::kOptional)
      --kept;
    if (kept == node.def().output_size() || !node.op().pure()) return false;
    OperatorDef def = node.def();
    def.mutable_output()->DeleteSubrange(kept, def.output_size() - kept);
    // The arguments of other operators may call for an optional output.
    if (!node.Is<Concat, Dropout>() && !graph.IsValid(def)) return false;
    graph.Emit(std::move(def), node.sources());
    return true;
  });
}

void DropNoOps(Graph& graph) {
  Rewrite(graph, Op<Dropout, Sum, Copy, Alias, StopGradient>(), [&](const Node& node) {
    if (!node.op().pure() || node.input_count() != 1 || node.def().output_size() != 1) return false;
    graph.Substitute(node.output(), node.input(0));
    return true;
  });
}

void FoldConstants(Graph& graph) {
  graph.Rewrite([&](const Node& node) { return FoldIfConstant(graph, node); });
}

void MergeDuplicates(Graph& graph) {
  // Exporters give each node constants of its own, so small ones count by their elements.
  const auto identity = [&](const std::string& value) {
    constexpr size_t kSmall = 128;
    const Tensor* constant = graph.constant(value).get();
    if (constant == nullptr || constant->spec().cpu_only() || constant->spec().bytes() > kSmall)
      return "'" + value;
    const auto* bytes = static_cast<const char*>(constant->data());
    return ToString(constant->spec()) + std::string(bytes, bytes + constant->spec().bytes());
  };
  internal::NameMap<const Node*> first_of;
  graph.Rewrite([&](const Node& node) {
    if (!node.op().pure()) return false;
    const OperatorDef& def = node.def();
    std::string key = fmt::format("{} {} {}", def.type(), def.input_size(), def.output_size());
    const auto add = [&](const std::string& part) {
      key += fmt::format(" {}:{}", part.size(), part);
    };
    add(def.engine());
    add(def.device_option().SerializeAsString());
    for (const std::string& input : def.input()) add(identity(input));
    for (const Argument& arg : def.arg()) add(arg.SerializePartialAsString());
    const Node* first = first_of.try_emplace(std::move(key), &node).first->second;
    if (first == &node) return false;
    for (int i = 0; i < node.def().output_size(); ++i)
      graph.Substitute(node.output(i), first->output(i));
    return true;
  });
}

void AlignLegacyBroadcasts(Graph& graph) {
  std::string a;
  std::string b;
  Rewrite(graph, Op<Add, Sub, Mul, Div>(Any(a), Any(b)), [&](const Node& node) {
    const std::optional<int> rank = graph.type(a).rank;
    if (IsArithmetic(node) || !rank || FloatConstant(graph, b) == nullptr) return false;
    Shape shape = graph.constant(b)->shape();
    int64_t first = node.Arg<int64_t>("axis");
    if (const auto& letter = node.Arg<std::string>("axis_str"); !letter.empty()) {
      first = static_cast<int64_t>(node.Arg<std::string>("order").find(letter));
    } else if (first == -1) {
      first = *rank - shape.rank();
    }
    if (shape.elements() == 1) {
      shape = {};
    } else {
      if (first < 0 || first > *rank - shape.rank()) return false;
      while (first + shape.rank() < *rank) shape = shape.Append({1});
    }
    graph.Emit(
        MakeOperator(node.def().type(), {a, ReshapedConstant(graph, b, shape)}, {node.output()}),
        node.sources());
    return true;
  });
}

}  // namespace doppio::ops
