#include "doppio/compiler/passes/part_collector.h"

#include <cmath>
#include <set>

#include "doppio/base/lists.h"
#include "doppio/compiler/fused/part_views.h"
#include "doppio/operators/fill/fill.h"
#include "doppio/runtime/tensor/tensor_proto.h"

namespace doppio::ops {
namespace {

using internal::pattern::Either;
using internal::pattern::MatchRest;

// Several times what any exporter needs. It keeps the work linear in the size of the net.
constexpr size_t kMostParts = 256;

bool IsSmallConstant(const Graph& graph, const std::string& value) {
  const Tensor* constant = graph.constant(value).get();
  return constant != nullptr && !constant->spec().cpu_only() &&
         constant->shape().elements() <= Shape::kMaxRank;
}

bool IsUniformConstant(const Graph& graph, const std::string& value) {
  const Tensor* constant = FloatConstant(graph, value);
  if (constant == nullptr || constant->shape().elements() == 0) return false;
  const std::span<const float> all = constant->values<float>();
  return std::ranges::all_of(all, [&](float x) { return x == all[0]; });
}

// The operators that exporters compute sizes and scales with.
bool SuitsShapeArithmetic(const Node& node) {
  constexpr auto kTypes = std::to_array<std::string_view>(
      {"Shape", "Size", "Gather", "StridedSlice", "Slice", "Concat", "Add", "Sub", "Mul", "Div",
       "Negative", "Cast", "Sqrt", "Pow", "EQ", "Maximum", "Minimum", "Where"});
  if (node.hidden() || !node.op().pure() || node.def().output_size() != 1) return false;
  if (const auto* fill = node.As<ConstantFill>())
    return fill->dtype == static_cast<int64_t>(DType::kInt64);
  return internal::Contains(kTypes, node.def().type()) || node.op().signature().output(0).reshapes;
}

bool ReadsOnlyTheShape(const Node& node, int input) {
  return node.op().signature().input(input).shape_only &&
         !(node.Is("ConstantFill") && node.Arg<bool>("input_as_shape"));
}

}  // namespace

struct PartCollector::Collected {
  const TakesScales& takes_scales;
  // Each follows those that it reads.
  std::vector<const Node*> parts;
  std::set<const Node*> visited;
  Names inputs;
  Names constants;
  // The parts that nothing else reads, so that they leave the graph.
  std::set<const Node*> replaced;
};

// As pattern::Collect, but for a node with any number of readers.
PartCollector::Pattern PartCollector::Listed(NodePattern node, std::vector<const Node*>& list) {
  return [&list, node = std::move(node)](const Graph& graph, const std::string& value,
                                         const MatchRest& rest) {
    const Node* writer = graph.writer(value);
    return writer != nullptr && writer->def().output_size() == 1 && node.Match(graph, *writer, [&] {
      list.push_back(writer);
      const bool matched = rest();
      list.pop_back();
      return matched;
    });
  };
}

PartCollector::Pattern PartCollector::Core(NodePattern node) {
  return Listed(std::move(node), core_);
}

PartCollector::Pattern PartCollector::Free(NodePattern node) {
  return Listed(std::move(node), free_);
}

PartCollector::Pattern PartCollector::Layers(const Pattern& x, int most,
                                             const std::function<Pattern(const Pattern&)>& layer) {
  return most == 0 ? x : Either(x, layer(Layers(x, most - 1, layer)));
}

PartCollector::Pattern PartCollector::Reshaped(const Pattern& x, bool or_transposed) {
  const auto suits = [=, this](const Node& node) {
    return (node.op().signature().output(0).reshapes || (or_transposed && node.Is("Transpose"))) &&
           IsReadThrough(node);
  };
  return Core({suits, {x}});
}

PartCollector::Pattern PartCollector::Scaled(const Pattern& x) {
  return Core(NodePattern([this](const Node& node) { return IsScale(node); }, {x}).InEitherOrder());
}

PartCollector::Pattern PartCollector::Uniform() {
  return [this](const Graph& graph, const std::string& value, const MatchRest& rest) {
    const Node* writer = graph.writer(value);
    return (writer != nullptr ? IsFill(*writer) || IsShapeArithmetic(value)
                              : IsUniformConstant(graph, value)) &&
           rest();
  };
}

std::vector<const Node*> PartCollector::ViewsBehind(const std::string& value) {
  std::vector<const Node*> views;
  for (const Node* node = graph_.writer(value);
       node != nullptr && views.size() < kMostParts && IsReadThrough(*node);
       node = graph_.writer(node->input(0)))
    views.push_back(node);
  return views;
}

bool PartCollector::IsFill(const Node& node) {
  return node.Is("ConstantFill") && node.input_count() == 1 &&
         (ReadsOnlyTheShape(node, 0) || IsShapeArithmetic(node.input(0)));
}

bool PartCollector::IsChosenByWhere(const std::string& value) const {
  return std::ranges::any_of(core_, [&](const Node* node) {
    return node->Is("Where") && (node->input(1) == value || node->input(2) == value);
  });
}

bool PartCollector::IsShapeArithmetic(const std::string& value, int depth) {
  constexpr int kDeepest = 32;
  const Node* node = graph_.writer(value);
  if (node == nullptr) return IsSmallConstant(graph_, value);
  if (const auto known = is_shape_arithmetic_.find(value); known != is_shape_arithmetic_.end())
    return known->second;
  bool is = depth < kDeepest && SuitsShapeArithmetic(*node);
  for (int i = 0; is && i < node->input_count(); ++i)
    is = ReadsOnlyTheShape(*node, i) || IsShapeArithmetic(node->input(i), depth + 1);
  return is_shape_arithmetic_[value] = is;
}

// One that is computed from shapes can only be checked once they are known.
bool PartCollector::IsNumber(const std::string& value) {
  if (graph_.constant(value) == nullptr) return IsShapeArithmetic(value);
  const Tensor* constant = FloatConstant(graph_, value);
  return constant != nullptr && constant->shape().elements() == 1 &&
         std::isnormal(constant->values<float>()[0]);
}

bool PartCollector::IsScale(const Node& node) {
  return node.Is("Scale") || (node.Is<Mul, Div>() && IsNumber(node.input(1))) ||
         (node.Is<Mul>() && IsNumber(node.input(0)));
}

// A view that needs no values but those of shape arithmetic.
bool PartCollector::IsReadThrough(const Node& node) {
  if (node.hidden() || !HasStridedView(node.op())) return false;
  for (int i = 1; i < node.input_count(); ++i) {
    if (!ReadsOnlyTheShape(node, i) && !IsShapeArithmetic(node.input(i))) return false;
  }
  return true;
}

// These two return false if there are too many parts.
bool PartCollector::Collect(const Node& node, Role role, Collected& collected) {
  if (!collected.visited.insert(&node).second) return true;
  if (collected.visited.size() > kMostParts) return false;
  if (internal::Contains(core_, &node)) {
    role = node.Is<Add>() || node.Is("Where") ? Role::kMask : Role::kOperand;
    if (collected.takes_scales && collected.takes_scales(node)) role = Role::kScalableOperand;
  }
  for (int i = 0; i < node.input_count(); ++i) {
    if (!CollectInput(node.input(i), ReadsOnlyTheShape(node, i) ? Role::kOperand : role, collected))
      return false;
  }
  collected.parts.push_back(&node);
  return true;
}

bool PartCollector::CollectInput(const std::string& value, Role role, Collected& collected) {
  const Node* writer = graph_.writer(value);
  // The keys of a mask must be neighbours, and a position bias is transposed once for all layers.
  const auto is_view = [&] {
    return IsReadThrough(*writer) && !(role == Role::kMask && writer->Is("Transpose"));
  };
  if (writer != nullptr &&
      (internal::Contains(core_, writer) || internal::Contains(free_, writer) ||
       IsShapeArithmetic(value) || is_view() || (IsChosenByWhere(value) && IsFill(*writer)) ||
       (role == Role::kScalableOperand && graph_.uses(value) == 1 && IsScale(*writer))))
    return Collect(*writer, role, collected);
  Names& names = IsSmallConstant(graph_, value) ? collected.constants : collected.inputs;
  if (!internal::Contains(names, value)) names.push_back(value);
  return true;
}

std::optional<PartCollector::Collected> PartCollector::CollectMatch(
    const Node& last, const TakesScales& takes_scales) {
  Collected collected = {takes_scales};
  if (!Collect(last, Role::kOperand, collected)) return std::nullopt;
  internal::NameMap<int, std::string_view> reads;
  for (auto part = collected.parts.rbegin(); part != collected.parts.rend(); ++part) {
    const auto only_read_here = [&](const std::string& value) {
      return reads[value] == graph_.uses(value);
    };
    if (*part == &last || std::ranges::all_of((*part)->def().output(), only_read_here)) {
      collected.replaced.insert(*part);
      for (const std::string& value : (*part)->def().input()) ++reads[value];
    } else if (internal::Contains(core_, *part)) {
      return std::nullopt;
    }
  }
  return collected;
}

void PartCollector::Emit(const Collected& collected, std::string_view type) {
  OperatorDef def = MakeOperator(type, {}, {collected.parts.back()->output()});
  NetDef& net = *internal::ResetArgument(def, "parts").mutable_n();
  Argument& positions = internal::ResetArgument(def, "positions");
  Argument& arithmetic = internal::ResetArgument(def, "arithmetic");
  const auto add_part = [&](OperatorDef part, int position, bool is_arithmetic) {
    *net.add_op() = std::move(part);
    positions.add_ints(position);
    arithmetic.add_ints(is_arithmetic ? 1 : 0);
  };
  for (const std::string& name : collected.constants) {
    Argument& constant = *net.add_arg();
    constant.set_name(name);
    *constant.mutable_t() = internal::TensorToProto(*graph_.constant(name));
  }
  for (const std::string& name : collected.inputs) {
    // The operator cannot see the elements of an input, so a Where's fill is made again.
    if (!IsChosenByWhere(name) || !IsUniformConstant(graph_, name)) {
      def.add_input(name);
      net.add_external_input(name);
      continue;
    }
    const Tensor& constant = *graph_.constant(name);
    OperatorDef fill = MakeOperator("ConstantFill", {}, {name});
    internal::ResetArgument(fill, "value").set_f(constant.values<float>()[0]);
    internal::ResetArgument(fill, "shape")
        .mutable_ints()
        ->Add(constant.shape().begin(), constant.shape().end());
    add_part(std::move(fill), 0, false);
  }
  std::vector<internal::SourceOp> sources;
  for (const Node* part : collected.parts) {
    const bool is_arithmetic =
        !internal::Contains(core_, part) && IsShapeArithmetic(part->output());
    add_part(part->def(), part->first_source().index, is_arithmetic);
    if (collected.replaced.contains(part) && !is_arithmetic)
      sources.insert(sources.end(), part->sources().begin(), part->sources().end());
  }
  std::ranges::sort(sources, {}, &internal::SourceOp::index);
  graph_.Emit(std::move(def), std::move(sources));
}

void PartCollector::FuseAll(const Pattern& pattern, std::string_view type,
                            const TakesScales& takes_scales) {
  if (!graph_.HasKernel(type)) return;
  const auto for_a_match = [&](const Node& last, const auto& use) {
    // Shape arithmetic is evaluated in Infer, so it cannot be part of a core.
    const auto is_arithmetic = [&](const Node* node) { return IsShapeArithmetic(node->output()); };
    return last.def().output_size() == 1 && pattern(graph_, last.output(), [&] {
             if (std::ranges::any_of(core_, is_arithmetic)) return false;
             const std::optional<Collected> collected = CollectMatch(last, takes_scales);
             if (collected) use(*collected);
             return collected.has_value();
           });
  };
  std::set<const Node*> taken;
  internal::NameSet<> results;
  for (auto node = graph_.nodes().rbegin(); node != graph_.nodes().rend(); ++node) {
    if (taken.contains(&*node)) continue;
    for_a_match(*node, [&](const Collected&) {
      taken.insert(core_.begin(), core_.end());
      results.insert(node->output());
    });
  }
  if (results.empty()) return;
  // They are matched again, since one may read the result of another.
  graph_.Rewrite([&](const Node& node) {
    return node.def().output_size() == 1 && results.contains(node.output()) &&
           for_a_match(node, [&](const Collected& collected) { Emit(collected, type); });
  });
  DropDeadOperators(graph_);
}

}  // namespace doppio::ops
