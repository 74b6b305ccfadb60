// An operator that has only a CPU kernel may derive from CpuOnly. Its Infer then returns a
// CpuRecipe, which spares it a struct of params.
#pragma once

#include "doppio/operators/checks.h"

namespace doppio::ops {

struct CpuRecipe {
  double flops;
  // It is called after Infer has returned, so it captures by value.
  std::function<Kernel(const CpuDevice&)> build;
};

struct CpuOnly {
  static double Flops(const CpuRecipe& recipe) { return recipe.flops; }
  static Kernel Cpu(const CpuRecipe& recipe, const CpuDevice& cpu) { return recipe.build(cpu); }
};

// For a kernel that takes no time to prepare.
inline CpuRecipe KernelRecipe(double flops, Kernel kernel) {
  return {flops, [kernel = std::move(kernel)](const CpuDevice&) { return kernel; }};
}

}  // namespace doppio::ops
