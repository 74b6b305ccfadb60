#include "doppio/benchmarks/benchmark_net/weight_shapes.h"

#include <algorithm>

#include "doppio/base/text.h"
#include "doppio/compiler/passes/precision.h"
#include "doppio/runtime/net/dataflow.h"
#include "doppio/workspace/registry.h"

namespace doppio::benchmark_net {
namespace {

// The guess for a width. The smaller ones are for layers that must add up to a small given size.
constexpr int64_t kGuessedWidths[] = {64, 16, 4, 1};
constexpr int64_t kGuessedRows = 1000;
// A convolution with more groups is most likely depthwise: its groups are its channels.
constexpr int64_t kFewGroups = 8;

}  // namespace

WeightShapes::WeightShapes(const NetDef& net, const Workspace& workspace,
                           const std::map<std::string, int64_t>& given)
    : net_(net) {
  std::map<std::string, int> current;
  for (int i = 0; i < net.op_size(); ++i) AddNode(i, workspace, current);
  Give(given);
}

void WeightShapes::AddNode(int index, const Workspace& workspace,
                           std::map<std::string, int>& current) {
  const OperatorDef& def = net_.op(index);
  Node& node = nodes_.emplace_back(
      Node{internal::ParsedOp(def, index, internal::GlobalRegistry()), WeightRuleOf(def)});
  for (int k = 0; k < def.input_size(); ++k) {
    const auto [found, is_new] = current.try_emplace(def.input(k), values_.size());
    node.inputs.push_back(found->second);
    if (!is_new) continue;
    Value& value = values_.emplace_back();
    if (workspace.HasBlob(def.input(k))) {
      value.given = &workspace.PeekBlob(def.input(k));
      value.spec = value.given->spec();
    } else if (node.rule && node.rule->operand(k) != Operand::kData) {
      node.missing.push_back(k);
    }
  }
  const bool has_width = node.rule && node.rule->has_width();
  if (has_width) AddSizes(index);

  // A layer's output has the width of its weights, whatever that of its data.
  std::set<int> passed_on;
  for (int k = 0; k < def.input_size(); ++k) {
    const bool passes =
        !has_width || node.rule->operand(k) != Operand::kData || node.rule->has_table();
    for (const int size : values_[node.inputs[k]].sizes) {
      sizes_[size].last_op = index;
      if (passes) passed_on.insert(size);
    }
  }
  for (const std::string& name : internal::NestedBlobs(def).outputs) {
    current[name] = static_cast<int>(values_.size());
    values_.emplace_back();
  }
  for (const std::string& name : def.output()) {
    node.outputs.push_back(current[name] = static_cast<int>(values_.size()));
    values_.push_back({.sizes = passed_on});
  }
}

void WeightShapes::AddSizes(int index) {
  Node& node = nodes_[index];
  const auto add = [&](const std::string& name) {
    sizes_.push_back({name, index, index});
    return static_cast<int>(sizes_.size()) - 1;
  };
  if (!node.missing.empty() && node.rule->operand(node.missing[0]) != Operand::kBias) {
    const std::string& name = node.op.inputs()[node.missing[0]];
    node.width = add(name);
    for (const int k : node.missing) values_[node.inputs[k]].sizes = {*node.width};
    if (node.rule->has_table()) sizes_[*(node.rows = add(name + ":rows"))].likely = kGuessedRows;
  }
  const int64_t group = IntArgument(net_.op(index), "group", 1);
  if (group <= kFewGroups) return;
  if (node.width) sizes_[*node.width].likely = group;
  const std::set<int>& before = values_[node.inputs[0]].sizes;
  if (before.size() == 1) sizes_[*before.begin()].likely = group;
}

// A whole name comes before a pattern, and a longer pattern before a shorter one.
void WeightShapes::Give(const std::map<std::string, int64_t>& given) {
  std::vector<std::pair<std::string, int64_t>> by_priority(given.begin(), given.end());
  std::ranges::stable_sort(by_priority, {}, [](const auto& entry) {
    return std::pair(entry.first.find('*') == std::string::npos, entry.first.size());
  });
  std::vector<std::string_view> names(sizes_.size());
  std::ranges::transform(sizes_, names.begin(), &OpenSize::name);
  for (const auto& [pattern, value] : by_priority) {
    Require(value >= 1 && value <= INT32_MAX,
            "--dim gives '{}' the size {}, but it must be 1 to {}", pattern, value, INT32_MAX);
    bool matches = false;
    for (OpenSize& size : sizes_) {
      if (!internal::MatchesWildcards(pattern, size.name)) continue;
      size.given = value;
      matches = true;
    }
    Require(matches, "--dim names '{}', which is no missing weight of a layer{}", pattern,
            internal::Suggestion(pattern, names));
  }
}

int64_t WeightShapes::ValueOf(std::optional<int> size) const {
  return size ? sizes_[sizes_[*size].equal_to].value : 0;
}

std::vector<int> WeightShapes::ChangeableAt(int index) const {
  std::set<int> found;
  for (const int input : nodes_[index].inputs) {
    for (const int size : values_[input].sizes) {
      if (!sizes_[size].given) found.insert(sizes_[size].equal_to);
    }
  }
  return {found.rbegin(), found.rend()};
}

void WeightShapes::ShapeWeights(int index) {
  const Node& node = nodes_[index];
  const WeightRule& rule = *node.rule;
  const TensorSpec& x = values_[node.inputs[rule.DataPosition()]].spec;
  if (x.dtype == DType::kUndefined) return;
  Layer layer = {net_.op(index), x.shape, ValueOf(node.width), ValueOf(node.rows)};
  if (rule.has_width() && !node.width) {
    const TensorSpec& matrix = values_[node.inputs[1]].spec;
    if (matrix.dtype == DType::kUndefined) return;
    layer.width = WidthOf(layer.op, matrix.shape);
  }
  for (const int k : node.missing)
    values_[node.inputs[k]].spec = {WeightType(rule.operand(k), x.dtype), rule.ShapeOf(k, layer)};
}

void WeightShapes::Infer(int index) {
  const Node& node = nodes_[index];
  for (const int output : node.outputs) {
    values_[output].spec = {};
    values_[output].computed.reset();
  }
  if (!node.missing.empty()) node.op.WithErrorContext([&] { ShapeWeights(index); });
  std::vector<internal::InferredInput> inputs;
  for (const int input : node.inputs) {
    const Value& value = values_[input];
    if (value.spec.dtype == DType::kUndefined) return;
    inputs.push_back({{value.spec}, value.computed ? &*value.computed : value.given});
  }
  try {
    std::vector<internal::InferredOutput> outputs = node.op.InferWithValues(inputs).outputs;
    for (size_t k = 0; k < outputs.size(); ++k) {
      if (outputs[k].late) continue;
      values_[node.outputs[k]].spec = outputs[k].spec;
      values_[node.outputs[k]].computed = std::move(outputs[k].values);
    }
  } catch (const internal::ValuesUnknown&) {  // Its outputs stay unknown.
  }
}

std::optional<int> WeightShapes::Try(int size, int64_t value, int last) try {
  sizes_[size].value = value;
  for (int i = sizes_[size].first_op; i <= last; ++i) Infer(i);
  return std::nullopt;
} catch (const internal::OperatorError& error) {
  return error.index();
}

void WeightShapes::Solve() {
  std::exception_ptr first_error;
  for (const int64_t guess : kGuessedWidths) try {
      return SolveFrom(guess);
    } catch (const internal::OperatorError&) {
      if (!first_error) first_error = std::current_exception();
    }
  std::rethrow_exception(first_error);
}

void WeightShapes::SolveFrom(int64_t guess) {
  for (int i = 0; i < std::ssize(sizes_); ++i) {
    sizes_[i].equal_to = i;
    sizes_[i].value = sizes_[i].given.value_or(sizes_[i].likely.value_or(guess));
  }
  for (int i = 0; i < net_.op_size(); ++i) {
    try {
      Infer(i);
    } catch (const internal::OperatorError&) {
      if (!Repair(i)) throw;
    }
    JoinEqualSizes(i);
  }
}

bool WeightShapes::Repair(int index) {
  for (const int size : ChangeableAt(index)) {
    const int64_t old = sizes_[size].value;
    for (const int64_t candidate : CandidatesFor(size, index)) {
      if (!Try(size, candidate, index)) return true;
    }
    Try(size, old, index);
  }
  return false;
}

// Each input's dimensions, and the products of its last ones.
std::vector<int64_t> WeightShapes::InputExtents(int index) const {
  std::vector<int64_t> extents;
  for (const int input : nodes_[index].inputs) {
    const Shape& shape = values_[input].spec.shape;
    for (int axis = 0; axis < shape.rank(); ++axis)
      extents.insert(extents.end(), {shape[axis], shape.From(axis).elements()});
  }
  return extents;
}

// An extent is linear in the size, so two trials tell which size would make it equal any number
// that the operator has. Multiples are for an operator that divides it.
std::vector<int64_t> WeightShapes::CandidatesFor(int size, int index) {
  const int64_t old = sizes_[size].value;
  const std::vector<int64_t> before = InputExtents(index);
  if (Try(size, 2 * old, index).value_or(index) < index) return {};
  const std::vector<int64_t> after = InputExtents(index);

  const int64_t group = IntArgument(net_.op(index), "group", 1);
  std::vector<int64_t> targets = NumbersOf(net_.op(index));
  for (size_t i = 0; i < std::min(before.size(), after.size()); ++i) {
    if (before[i] != after[i]) continue;
    targets.push_back(before[i]);
    if (group > 1 && before[i] <= INT32_MAX / group) targets.push_back(before[i] * group);
  }
  std::set<int64_t> candidates;
  for (size_t i = 0; i < std::min(before.size(), after.size()); ++i) {
    const int64_t slope = (after[i] - before[i]) / old;
    for (const int64_t target : targets) {
      if (slope > 0 && (target - before[i]) % slope == 0)
        candidates.insert(old + (target - before[i]) / slope);
    }
  }
  std::vector<int64_t> in_order(candidates.upper_bound(1), candidates.upper_bound(INT32_MAX));
  for (int64_t factor = 2; factor <= kFewGroups; ++factor) in_order.push_back(factor * old);
  in_order.push_back(1);  // Last, since broadcasting takes it in place of any size.
  return in_order;
}

// The operands of a Sum or its like must change together from here on.
void WeightShapes::JoinEqualSizes(int index) {
  const std::vector<int>& inputs = nodes_[index].inputs;
  if (inputs.size() < 2 || values_[inputs[0]].spec != values_[inputs[1]].spec) return;
  // Two concatenations can be equal though their parts are not.
  for (const int input : inputs) {
    std::set<int> parts;
    for (const int size : values_[input].sizes) parts.insert(sizes_[size].equal_to);
    if (parts.size() > 1) return;
  }
  const std::vector<int> changeable = ChangeableAt(index);
  for (const int size : changeable) {
    const int earliest = changeable.back();
    const int64_t value = sizes_[size].value;
    if (size == earliest || value != sizes_[earliest].value) continue;
    const bool must_be_equal = Try(size, 2 * value, index) == index;
    Try(size, value, index);
    if (!must_be_equal) continue;
    sizes_[earliest].last_op = std::max(sizes_[earliest].last_op, sizes_[size].last_op);
    for (OpenSize& other : sizes_) {
      if (other.equal_to == size) other.equal_to = earliest;
    }
  }
}

std::vector<Profile::Dimension> WeightShapes::AssumedSizes() {
  std::vector<Profile::Dimension> assumed;
  // An operator settles one size. If two must add up to 256, the first is still a guess.
  std::set<int> settled_by;
  for (int i = static_cast<int>(sizes_.size()); i-- > 0;) {
    const OpenSize& size = sizes_[i];
    if (size.given || size.equal_to != i) continue;
    const int64_t value = size.value;
    const std::optional<int> refuser = Try(i, 2 * value, size.last_op);
    Try(i, value, size.last_op);
    if (!refuser || !settled_by.insert(*refuser).second) assumed.push_back({size.name, value});
  }
  std::ranges::reverse(assumed);
  return assumed;
}

std::vector<MissingWeight> WeightShapes::Weights() const {
  std::vector<MissingWeight> weights;
  for (int i = 0; i < net_.op_size(); ++i) {
    const Node& node = nodes_[i];
    for (const int k : node.missing) {
      const TensorSpec& spec = values_[node.inputs[k]].spec;
      weights.push_back({node.op.inputs()[k], node.rule->operand(k), i, spec,
                         values_[node.inputs[node.rule->DataPosition()]].spec,
                         ValueOf(node.width)});
    }
  }
  return weights;
}

}  // namespace doppio::benchmark_net
