#include "doppio/compiler/graph/pattern.h"

namespace doppio::internal::pattern {

ValuePattern Any(std::string& name) {
  return [&name](const Graph&, const std::string& value, const MatchRest& rest) {
    name = value;
    return rest();
  };
}

ValuePattern Same(std::string& name) {
  return [&name](const Graph&, const std::string& value, const MatchRest& rest) {
    if (!name.empty()) return name == value && rest();
    name = value;
    const bool matched = rest();
    name.clear();
    return matched;
  };
}

// Copies share the alternatives, or else nesting would make a pattern grow exponentially.
ValuePattern FirstOf(std::vector<ValuePattern> alternatives) {
  const auto shared = std::make_shared<const std::vector<ValuePattern>>(std::move(alternatives));
  return [shared](const Graph& graph, const std::string& value, const MatchRest& rest) {
    return std::ranges::any_of(
        *shared, [&](const ValuePattern& pattern) { return pattern(graph, value, rest); });
  };
}

ValuePattern Collect(NodePattern node, std::vector<const Node*>& nodes) {
  return [node = std::move(node), &nodes](const Graph& graph, const std::string& value,
                                          const MatchRest& rest) {
    return node(graph, value, [&] {
      nodes.push_back(graph.writer(value));
      const bool matched = rest();
      nodes.pop_back();
      return matched;
    });
  };
}

NodePattern NodePattern::Where(Test test) const {
  NodePattern pattern = *this;
  pattern.tests_.push_back(std::move(test));
  return pattern;
}

NodePattern NodePattern::As(const Node*& node) const {
  return Where([&node](const Node& found) {
    node = &found;
    return true;
  });
}

NodePattern NodePattern::InEitherOrder() const {
  NodePattern pattern = *this;
  pattern.either_order_ = true;
  return pattern;
}

bool NodePattern::Match(const Graph& graph, const Node& node, const MatchRest& rest) const {
  const auto passes = [&](const Test& test) { return test(node); };
  if (node.input_count() < std::ssize(inputs_) || !std::ranges::all_of(tests_, passes))
    return false;
  return MatchInputs(graph, node, 0, false, rest) ||
         (either_order_ && node.input_count() > 1 && MatchInputs(graph, node, 0, true, rest));
}

bool NodePattern::operator()(const Graph& graph, const std::string& value,
                             const MatchRest& rest) const {
  const Node* node = graph.writer(value);
  return node != nullptr && node->def().output_size() == 1 && graph.uses(value) == 1 &&
         Match(graph, *node, rest);
}

bool NodePattern::MatchInputs(const Graph& graph, const Node& node, int first, bool swapped,
                              const MatchRest& rest) const {
  if (first == std::ssize(inputs_)) return rest();
  return inputs_[first](graph, node.input(swapped && first < 2 ? 1 - first : first),
                        [&] { return MatchInputs(graph, node, first + 1, swapped, rest); });
}

void Rewrite(Graph& graph, const NodePattern& root, const NodePattern::Test& rewrite) {
  graph.Rewrite(
      [&](const Node& node) { return root.Match(graph, node, [&] { return rewrite(node); }); });
}

}  // namespace doppio::internal::pattern
