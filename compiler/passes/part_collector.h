// Helps a pass make a fused operator that carries its parts (see compiler/fused/parts.h).
//
// The pass matches the *core*: the parts that compute. The views that they read through, and the
// shape arithmetic that those need, become parts too. These cost the fused operator nothing, so
// they are copied and not moved: one that has other readers also stays in the graph.
#pragma once

#include "doppio/compiler/passes/queries.h"

namespace doppio::ops {

class PartCollector {
 public:
  using Pattern = internal::pattern::ValuePattern;
  // Whether the elements of a core node's input may also be read through scales.
  using TakesScales = std::function<bool(const Node&)>;

  explicit PartCollector(Graph& graph) : graph_(graph) {}

  // Marks a node as one of the core. Shape arithmetic may read its output too.
  Pattern Core(NodePattern node);
  // Marks a node as a part that costs nothing, and is copied as the views are.
  Pattern Free(NodePattern node);
  // `x` under at most `most` layers, each of which is one of the alternatives that `layer` gives.
  static Pattern Layers(const Pattern& x, int most,
                        const std::function<Pattern(const Pattern&)>& layer);
  // A reshape of `x`, or also a Transpose, as one of the core.
  Pattern Reshaped(const Pattern& x, bool or_transposed = false);
  // Scale, or Mul or Div by a number, likewise.
  Pattern Scaled(const Pattern& x);
  // A float32 whose elements are all the same, and known without a run.
  Pattern Uniform();

  // The views that a fused operator would read `value` through, from the last to the first.
  std::vector<const Node*> ViewsBehind(const std::string& value);

  // Replaces each match with an operator of this type, unless a value of its core is also read
  // elsewhere. Of matches that overlap, the one that ends last wins.
  void FuseAll(const Pattern& pattern, std::string_view type, const TakesScales& takes_scales = {});

 private:
  struct Collected;
  // What the core does with a value, which decides what it can be read through.
  enum class Role : uint8_t { kOperand, kScalableOperand, kMask };

  static Pattern Listed(NodePattern node, std::vector<const Node*>& list);
  bool IsShapeArithmetic(const std::string& value, int depth = 0);
  bool IsNumber(const std::string& value);
  bool IsReadThrough(const Node& node);
  bool IsScale(const Node& node);
  bool IsFill(const Node& node);
  bool IsChosenByWhere(const std::string& value) const;
  bool Collect(const Node& node, Role role, Collected& collected);
  bool CollectInput(const std::string& value, Role role, Collected& collected);
  std::optional<Collected> CollectMatch(const Node& last, const TakesScales& takes_scales);
  void Emit(const Collected& collected, std::string_view type);

  Graph& graph_;
  // Of the current match.
  std::vector<const Node*> core_;
  std::vector<const Node*> free_;
  internal::NameMap<bool> is_shape_arithmetic_;
};

}  // namespace doppio::ops
