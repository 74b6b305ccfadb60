// Internal: finds subgraphs for the passes. A pattern is written like the expression that it finds,
// and stores what it has matched in the caller's variables. For Relu(Add(Conv(...), other)):
//
//   const Node* conv = nullptr;
//   std::string other;
//   Rewrite(graph, Op<Relu>(Op<Add>(Op<Conv>().As(conv), Any(other)).InEitherOrder()),
//           [&](const Node& relu) { ... });
#pragma once

#include "doppio/compiler/graph/graph.h"

namespace doppio::internal::pattern {

// Matches the rest of the pattern. If it fails, the caller tries its next alternative.
using MatchRest = std::function<bool()>;
using ValuePattern = std::function<bool(const Graph&, const std::string& value, const MatchRest&)>;

ValuePattern Any(std::string& name);

// As Any, but every Same of one `name` matches the same value. `name` is empty between matches.
ValuePattern Same(std::string& name);

// Tries them in order.
ValuePattern FirstOf(std::vector<ValuePattern> alternatives);
ValuePattern Either(auto... alternatives) { return FirstOf({std::move(alternatives)...}); }

// As a ValuePattern it matches the only output of a node, if nothing else reads that output. The
// node can then be fused into its reader.
class NodePattern {
 public:
  using Test = std::function<bool(const Node&)>;

  // `inputs` are for the node's first inputs. It may have more.
  NodePattern(Test test, std::vector<ValuePattern> inputs)
      : tests_{std::move(test)}, inputs_(std::move(inputs)) {}

  NodePattern Where(Test test) const;
  NodePattern As(const Node*& node) const;
  // The first two inputs may trade places.
  NodePattern InEitherOrder() const;

  bool Match(const Graph& graph, const Node& node, const MatchRest& rest) const;
  bool operator()(const Graph& graph, const std::string& value, const MatchRest& rest) const;

 private:
  bool MatchInputs(const Graph& graph, const Node& node, int first, bool swapped,
                   const MatchRest& rest) const;

  std::vector<Test> tests_;
  std::vector<ValuePattern> inputs_;
  bool either_order_ = false;
};

// An operator of one of these types.
template <class... Types>
NodePattern Op(auto... inputs) {
  return {[](const Node& node) { return node.Is<Types...>(); }, {std::move(inputs)...}};
}

// As `node`. While the match lasts, that node is in `nodes`, after those that it reads from. Unlike
// As, this tells which of several alternatives has matched.
ValuePattern Collect(NodePattern node, std::vector<const Node*>& nodes);

// As Graph::Rewrite, for the nodes that match. While `rewrite` returns false, it is called again
// for each other way in which the node matches.
void Rewrite(Graph& graph, const NodePattern& root, const NodePattern::Test& rewrite);

}  // namespace doppio::internal::pattern
