#include "doppio/compiler/graph/pattern.h"

#include "doppio/tests/support/nets.h"

namespace doppio::test {
namespace {

namespace pattern = internal::pattern;

pattern::NodePattern Named(const std::string& type, std::vector<pattern::ValuePattern> inputs) {
  return {[type](const internal::Node& node) { return node.def().type() == type; },
          std::move(inputs)};
}

// The value of `captured` at each match of `root`, in a net that reads "a" and "b" and gives "y".
std::vector<std::string> MatchesOf(const pattern::NodePattern& root, const std::string& captured,
                                   const std::vector<std::string>& lines) {
  Workspace workspace;
  for (const char* name : {"a", "b"}) workspace.FeedBlob(name, Zeros({2}));
  internal::Environment& host = internal::EnvironmentOf(workspace);
  internal::FrozenWeights weights(*host.blobs);
  internal::Graph graph(Net(lines), {"a", "b"}, {"y"}, host, weights, host.registry);
  std::vector<std::string> matches;
  Rewrite(graph, root, [&](const internal::Node&) {
    matches.push_back(captured);
    return false;
  });
  return matches;
}

TEST(Pattern, InputsTradePlacesOnlyIfAllowed) {
  std::string x;
  const auto gate = Named("Mul", {pattern::Any(x), Named("Sigmoid", {})});
  EXPECT_EQ(MatchesOf(gate, x, {"Sigmoid b -> s", "Mul a,s -> y"}), internal::Names{"a"});
  EXPECT_TRUE(MatchesOf(gate, x, {"Sigmoid b -> s", "Mul s,a -> y"}).empty());
  EXPECT_EQ(MatchesOf(gate.InEitherOrder(), x, {"Sigmoid b -> s", "Mul s,a -> y"}),
            internal::Names{"a"});
}

TEST(Pattern, AnInnerNodeMatchesOnlyIfItHasNoOtherReader) {
  std::string x;
  const auto both = Named("Tanh", {Named("Relu", {pattern::Any(x)})});
  EXPECT_EQ(MatchesOf(both, x, {"Relu b -> r", "Tanh r -> y"}), internal::Names{"b"});
  EXPECT_TRUE(MatchesOf(both, x, {"Relu b -> r", "Tanh r -> t", "Add r,t -> y"}).empty());
}

TEST(Pattern, OffersEveryAlternativeUntilOneIsTaken) {
  std::string x;
  const auto maybe_scaled = pattern::Either(Named("Scale", {pattern::Any(x)}), pattern::Any(x));
  EXPECT_EQ(MatchesOf(Named("Add", {maybe_scaled}).InEitherOrder(), x,
                      {"Scale a -> s scale=2.0", "Add s,b -> y"}),
            (internal::Names{"a", "s", "b"}));
}

TEST(Pattern, CollectsTheNodesOfTheAlternativeThatMatches) {
  std::string x;
  std::vector<const internal::Node*> nodes;
  const auto maybe = [&](const std::string& type, const pattern::ValuePattern& input) {
    return pattern::Either(Collect(Named(type, {input}), nodes), input);
  };
  std::string types;
  const pattern::ValuePattern noting = [&](const auto&, const auto&, const auto& rest) {
    types.clear();
    for (const internal::Node* node : nodes) types += node->def().type();
    return rest();
  };
  EXPECT_EQ(MatchesOf(Named("Add", {maybe("Tanh", maybe("Relu", pattern::Any(x))), noting}), types,
                      {"Relu a -> r", "Tanh r -> t", "Add t,b -> y"}),
            (internal::Names{"ReluTanh", "Tanh", ""}));
}

}  // namespace
}  // namespace doppio::test
