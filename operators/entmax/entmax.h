// The entmax family: sparse alternatives to softmax. docs/entmax.md has the maths.
#pragma once

#include "doppio/operators/entmax/mapping.h"

namespace doppio::ops {

struct MappingForward : MappingArgs {
  using MappingArgs::MappingArgs;

  void Describe(Schema& op) {
    op.Input("X", kAnyFloat, "Logits. Those of -infinity get 0.");
    op.Output("Y", "Shaped like X.").InPlace({0});
    DescribeAxis(op);
    DescribeParameter(op);
  }

  MappingParams Infer(Specs& io) const {
    return WithOutputs(io, ResolveRows(io, 1), {io.input(0)});
  }

  // As if the threshold were known: maximum, difference, shift, clamp and power count one each.
  static double Flops(const MappingParams& params) { return 5 * params.elements(); }
  static Kernel Cpu(const MappingParams& params, const CpuDevice& cpu);
  static Kernel Cuda(const MappingParams& params, const CudaDevice& gpu);
  void Gradient(Backward& g) const { EmitGradient(g, /*output=*/0, /*parameter_index=*/1); }
};

struct MappingBackward : MappingArgs {
  using MappingArgs::MappingArgs;

  void Describe(Schema& op) {
    op.Input("Y", kAnyFloat, "The forward result.");
    op.Input("dY", kAnyFloat, "Its gradient.");
    op.Output("dX", "Shaped like Y.").InPlace({0, 1});
    DescribeAlphaGradient(op);
    DescribeAxis(op);
    DescribeParameter(op, /*as_input=*/mapping() != Mapping::kBudget);
  }

  MappingParams Infer(Specs& io) const {
    RequireSpec(io.input(1), io.input(0));
    return WithGradientOutputs(io, ResolveRows(io, 2));
  }

  // As if all were in the support: a weight, two sums, a product, a difference and a product.
  static double Flops(const MappingParams& params) { return 6 * params.elements(); }
  static Kernel Cpu(const MappingParams& params, const CpuDevice& cpu);
  static Kernel Cuda(const MappingParams& params, const CudaDevice& gpu);
};

using Sparsemax = Named<
    "Sparsemax", With<MappingForward, Mapping::kSparsemax>,
    "The point of the simplex nearest to each row: Y = max(X - t, 0), where t makes it sum to 1.">;
using SparsemaxGradient = Named<"SparsemaxGradient", With<MappingBackward, Mapping::kSparsemax>,
                                "The gradient of Sparsemax.">;
using Entmax15 =
    Named<"Entmax15", With<MappingForward, Mapping::kEntmax15>,
          "Entmax at alpha = 1.5: Y = max(X / 2 - t, 0)^2, where t makes each row sum to 1.">;
using Entmax15Gradient = Named<"Entmax15Gradient", With<MappingBackward, Mapping::kEntmax15>,
                               "The gradient of Entmax15.">;
using EntmaxBisect = Named<
    "EntmaxBisect", With<MappingForward, Mapping::kEntmax>,
    "Entmax: Y = max((alpha - 1) X - t, 0)^(1 / (alpha - 1)), where t makes each row sum to 1.">;
using EntmaxBisectGradient = Named<"EntmaxBisectGradient", With<MappingBackward, Mapping::kEntmax>,
                                   "The gradients of EntmaxBisect.">;
using NormmaxBisect =
    Named<"NormmaxBisect", With<MappingForward, Mapping::kNormmax>,
          "The Y on the simplex that maximises sum(X * Y) less the alpha-norm of Y, row by row.">;
using NormmaxBisectGradient =
    Named<"NormmaxBisectGradient", With<MappingBackward, Mapping::kNormmax>,
          "The gradient of NormmaxBisect.">;
using BudgetBisect = Named<"BudgetBisect", With<MappingForward, Mapping::kBudget>,
                           "Y = clamp(X - t, 0, 1), where t makes each row sum to the budget.">;
using BudgetBisectGradient = Named<"BudgetBisectGradient", With<MappingBackward, Mapping::kBudget>,
                                   "The gradient of BudgetBisect.">;

}  // namespace doppio::ops
