// What a decoder does to its queries, keys and values before attention.
#include "doppio/compiler/fused/rotary.h"
#include "doppio/compiler/fused/strided_concat.h"
#include "doppio/compiler/passes/part_collector.h"
#include "doppio/operators/movement/concat.h"

namespace doppio::ops {
namespace {

using internal::pattern::Either;

bool ConcatenatesTwo(const Node& node) { return node.Is<Concat>() && node.input_count() == 2; }

}  // namespace

// x * cos + Concat(-b, a) * sin. Only the sizes can tell whether a and b are the halves of x.
void FuseRotaryEmbeddings(Graph& graph) {
  PartCollector parts(graph);
  const auto reshaped = [&](const PartCollector::Pattern& x) {
    return PartCollector::Layers(x, 1, [&](const auto& inner) { return parts.Reshaped(inner); });
  };
  const auto source_of = [&](const std::string& value) {
    const std::vector<const Node*> views = parts.ViewsBehind(value);
    return views.empty() ? value : views.back()->input(0);
  };
  std::string b;
  const auto negative =
      parts.Core({[](const Node& node) { return node.Is("Negative"); }, {Any(b)}});
  const auto turned = reshaped(parts.Core({ConcatenatesTwo, {reshaped(negative)}}));
  const PartCollector::Pattern x = [&](const Graph&, const std::string& value, const auto& rest) {
    return source_of(value) == source_of(b) && rest();
  };
  const auto times_table = [&](const PartCollector::Pattern& factor) {
    return parts.Core(Op<Mul>(factor).Where(IsArithmetic).InEitherOrder());
  };
  const NodePattern spelt_out =
      Op<Add>(times_table(turned), times_table(x)).Where(IsArithmetic).InEitherOrder();
  const auto rotates_a_view = [&](const Node& node) {
    return node.Is("RotaryEmbedding") && !parts.ViewsBehind(node.input(0)).empty();
  };
  parts.FuseAll(Either(parts.Core(spelt_out), parts.Core({rotates_a_view, {}})),
                FusedRotary::kName);
}

void ConcatThroughTransposes(Graph& graph) {
  PartCollector parts(graph);
  const auto appends_transposed = [&](const Node& node) {
    if (!ConcatenatesTwo(node) || node.As<Concat>()->args.Stacks()) return false;
    const std::vector<const Node*> views = parts.ViewsBehind(node.input(1));
    return std::ranges::any_of(views, [](const Node* view) { return view->Is("Transpose"); }) &&
           graph.type(views.back()->input(0)).dtype == DType::kFloat32;
  };
  parts.FuseAll(parts.Core({appends_transposed, {}}), StridedConcat::kName);
}

}  // namespace doppio::ops
