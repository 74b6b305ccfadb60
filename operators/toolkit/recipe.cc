#include "doppio/operators/toolkit/recipe.h"
#include "doppio/operators/toolkit/toolkit_for.h"

namespace doppio::ops {

Kernel Composed::Cpu(const Recipe& recipe, const CpuDevice& cpu) {
  return recipe.build(ToolkitFor(cpu));
}

Recipe Mapped(double flops, const Formula& formula, const Domain& domain) {
  return {PerElement(flops, domain.full),
          [=](const Toolkit& tools) { return tools.Map(formula, domain); }};
}

Recipe Summed(double flops, const Term& term, const Summation& summation) {
  return {PerElement(flops, summation.from),
          [=](const Toolkit& tools) { return tools.Sum(term, summation); }};
}

Recipe Copied(const TensorSpec& spec) {
  return {0, [=](const Toolkit& tools) { return tools.Copy(spec); }};
}

Recipe Rearranged(const Rearrangement& rearrangement) {
  return {0, [=](const Toolkit& tools) { return tools.Rearrange(rearrangement); }};
}

CpuRecipe OnCpu(const Recipe& recipe) {
  return {recipe.flops, [=](const CpuDevice& cpu) { return Composed::Cpu(recipe, cpu); },
          recipe.bytes};
}

Explain OutOfRange(std::string_view what, int64_t size, std::string_view things) {
  return [=](int64_t position, int64_t value) {
    Fail("{} {} at position {} is outside the {} {}", what, value, position, size, things);
  };
}

}  // namespace doppio::ops
