// For an operator whose Infer says both what comes out and how its kernel is made.
#pragma once

#include "doppio/operators/toolkit/toolkit.h"

namespace doppio::ops {

inline constexpr TypeList<bool> kBool;

template <class Tools>
struct RecipeFor {
  double flops;
  // Captures by value.
  std::function<Kernel(const Tools&)> build;
  // If it does not touch all of each input and output.
  std::optional<double> bytes;
};

// Runs on every device.
using Recipe = RecipeFor<Toolkit>;
using CpuRecipe = RecipeFor<CpuDevice>;

// The base of an operator whose plan is one of the two.
struct Composed {
  static double Flops(const auto& recipe) { return recipe.flops; }
  static std::optional<double> Bytes(const auto& recipe) { return recipe.bytes; }
  static Kernel Cpu(const Recipe& recipe, const CpuDevice& cpu);
  static Kernel Cpu(const CpuRecipe& recipe, const CpuDevice& cpu) { return recipe.build(cpu); }
};

inline double PerElement(double flops, const Shape& shape) {
  return flops * static_cast<double>(shape.elements());
}

// One formula over the operator's own inputs and outputs, at `flops` for each element.
Recipe Mapped(double flops, const Formula& formula, const Domain& domain);

// The same for a sum, and for a copy of the first input.
Recipe Summed(double flops, const Term& term, const Summation& summation);
Recipe Copied(const TensorSpec& spec);
Recipe Rearranged(const Rearrangement& rearrangement);

// For one that also has kernels for the CPU alone.
CpuRecipe OnCpu(const Recipe& recipe);

// For the wiring of chains.
inline Slot In(size_t index) { return Chain::In(index); }
inline Slot Out(size_t index) { return Chain::Out(index); }
inline Slot TemporaryFloats(Chain& chain, const Shape& shape) {
  return chain.Temporary(shape.elements() * sizeof(float));
}

inline IndexType IndexTypeOf(const InputSpec& indices) { return {indices.dtype == DType::kInt64}; }

inline void RequireScalar(const InputSpec& input) {
  Require(input.shape.elements() == 1, "{} must have one element", input);
}

// Where only the number of elements matters, as for [N] and [N, 1].
inline void RequireElements(const InputSpec& input, int64_t count, std::string_view things) {
  Require(input.shape.elements() == count, "{} should have one element for each of the {} {}",
          input, count, things);
}

}  // namespace doppio::ops
