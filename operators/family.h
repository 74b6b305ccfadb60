// A family is a folder of related operators, and its table.cc lists them. There are two ways to
// write one, and docs/adding-an-operator.md walks through both:
//
//   Composed     Infer returns a Recipe, which serves every device. See recipe.h.
//   Own kernels  Infer returns params for `Cpu(params, cpu)`, as in runtime/op/operator.h, and
//                optionally for `Cuda(params, gpu)`, which may return nothing to choose the CPU.
//
// An operator that draws random numbers or has effects says `static constexpr bool kImpure = true`,
// or `bool Draws() const` if its arguments decide.
//
// The tables are compiled twice: into the library, and into the CUDA plugin.
#pragma once

#include "doppio/kernels/compose/toolkit_for.h"
#include "doppio/operators/recipe.h"

namespace doppio::ops {

template <class Op>
concept HasCudaKernel = std::is_base_of_v<Composed, Op> ||
    requires(const typename internal::ErasedOperator<Op>::Params& params, const CudaDevice& gpu) {
  Op::Cuda(params, gpu);
};

// Prepares the operator's kernel from what its Infer returned. Nothing, if it has none for a GPU.
template <class Op, class Formulas, class Device, class Result>
Result PrepareOperator(const std::any& inferred, const Device& device) {
  const auto& params =
      std::any_cast<const typename internal::ErasedOperator<Op>::Params&>(inferred);
  if constexpr (std::is_base_of_v<Composed, Op>) {
    return params.build(ToolkitFor(device, Formulas()));
  } else if constexpr (std::is_same_v<Device, CpuDevice>) {
    return Op::Cpu(params, device);
  } else if constexpr (HasCudaKernel<Op>) {
    return Op::Cuda(params, device);
  } else {
    return std::nullopt;
  }
}

#ifdef DOPPIO_CUDA_PLUGIN

struct CudaEntry {
  std::string_view name;
  std::optional<Kernel> (*prepare)(const std::any&, const CudaDevice&);
};
using Table = std::vector<CudaEntry>;

template <class Formulas, class... Op>
void AddOperators(Table& table) {
  table.insert(table.end(),
               {{Op::kName, &PrepareOperator<Op, Formulas, CudaDevice, std::optional<Kernel>>}...});
}

#else

using Table = std::vector<internal::OpEntry>;

// `Formulas` lists those that the family's recipes use, or is NoFormulas.
template <class Formulas, class... Op>
void AddOperators(Table& table) {
  static constexpr std::array kEntries = {internal::Entry<Op>(
      /*pure=*/!requires { Op::kImpure; }, &PrepareOperator<Op, Formulas, CpuDevice, Kernel>,
      HasCudaKernel<Op>)...};
  table.insert(table.end(), kEntries.begin(), kEntries.end());
}

#endif

// Adds every family's operators.
void AddBuiltinOperators(Table& table);

}  // namespace doppio::ops
