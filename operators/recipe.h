// A *composed* operator derives from Composed, and its Infer returns a Recipe: its cost, and a
// function that puts its kernel together from the Toolkit of whichever device it runs on.
#pragma once

#include "doppio/kernels/compose/toolkit.h"
#include "doppio/operators/checks.h"

namespace doppio::ops {

struct Recipe {
  double flops;
  // It is called after Infer has returned, so it captures by value.
  std::function<Kernel(const Toolkit&)> build;
  // Needed only if the kernel does not touch all of each input and output.
  std::optional<double> bytes;
};

struct Composed {
  static double Flops(const Recipe& recipe) { return recipe.flops; }
  static std::optional<double> Bytes(const Recipe& recipe) { return recipe.bytes; }
};

// The recipe of a chain, to which `add_links(tools, chain)` adds the kernels.
Recipe ChainRecipe(const char* kernel_name, double flops, const auto& add_links) {
  return {flops, [=](const Toolkit& tools) {
            Chain chain;
            add_links(tools, chain);
            return chain.Finish(kernel_name);
          }};
}

// Recipes of one shared kernel, on the operator's own inputs and outputs. `flops` is per element.
inline Recipe MapRecipe(double flops, const AnyFormula& formula, const OperandShapes& shapes) {
  return {PerElement(flops, shapes.full),
          [=](const Toolkit& tools) { return tools.Map(formula, shapes); }};
}
inline Recipe SumRecipe(double flops, const AnyFormula& term, const Summation& sum) {
  return {PerElement(flops, sum.from), [=](const Toolkit& tools) { return tools.Sum(term, sum); }};
}
inline Recipe ReduceRecipe(const Reduction& reduction) {
  return {reduction.Flops(), [=](const Toolkit& tools) { return tools.Reduce(reduction); }};
}
inline Recipe CopyRecipe(const TensorSpec& spec) {
  return {0, [=](const Toolkit& tools) { return tools.Copy(spec); }};
}
inline Recipe RearrangeRecipe(const Rearrangement& rearrangement) {
  return {0, [=](const Toolkit& tools) { return tools.Rearrange(rearrangement); }};
}

}  // namespace doppio::ops
