// The Fenchel-Young losses, which are to the entmax family what cross-entropy is to softmax.
#pragma once

#include "doppio/operators/entmax/mapping.h"

namespace doppio::ops {

class LossArgs : public MappingArgs {
 protected:
  using MappingArgs::MappingArgs;

  void DescribeLabels(Schema& op) {
    op.Input("labels", kIndices, "[N], each from 0 to C - 1.");
    op.Arg("ignore_index", ignore_index_, "A row with this label has no loss and no gradient.");
  }

  MappingParams ResolveLoss(const Specs& io, int alpha_index) const {
    const auto [x, labels] = io.inputs<2>();
    Require(x.shape.rank() == 2, "{} must be [N, C]", x);
    RequireSpec(labels, {labels.dtype, {x.shape[0]}});
    MappingParams params = ResolveRows(io, alpha_index);
    params.ignore_index = ignore_index_;
    return params;
  }

 private:
  int64_t ignore_index_ = -100;
};

struct LossForward : LossArgs {
  using LossArgs::LossArgs;

  void Describe(Schema& op) {
    op.Input("X", kAnyFloat, "Logits, [N, C].");
    DescribeLabels(op);
    DescribeParameter(op);
    op.Output("loss", "[N].");
    op.Output("P", "The probabilities, [N, C].");
  }

  MappingParams Infer(Specs& io) const {
    const auto [x, labels] = io.inputs<2>();
    return WithOutputs(io, ResolveLoss(io, 2), {{x.dtype, labels.shape}, x});
  }

  // The mapping's five, and a product and a sum.
  static double Flops(const MappingParams& params) { return 7 * params.elements(); }
  static Kernel Cpu(const MappingParams& params, const CpuDevice& cpu);
  static Kernel Cuda(const MappingParams& params, const CudaDevice& gpu);

  void Gradient(Backward& g) const {
    if (g.HasGradOut(0)) {
      std::vector inputs = {g.Out(1), g.In(1), g.GradOut(0)};
      std::vector outputs = {g.GradIn(0)};
      if (g.input_count() > 2) {
        inputs.push_back(g.In(2));
        outputs.push_back(g.GradIn(2));
      }
      g.Emit(fmt::format("{}LossGradient", TraitsOf(mapping()).name), inputs, outputs);
    }
    if (g.HasGradOut(1)) EmitGradient(g, /*output=*/1, /*parameter_index=*/2, {{"axis", -1}});
  }
};

struct LossBackward : LossArgs {
  using LossArgs::LossArgs;

  void Describe(Schema& op) {
    op.Input("P", kAnyFloat, "The forward probabilities.");
    DescribeLabels(op);
    op.Input("dLoss", kAnyFloat, "[N].");
    DescribeParameter(op);
    op.Output("dX", "Shaped like P.").InPlace({0});
    DescribeAlphaGradient(op);
  }

  MappingParams Infer(Specs& io) const {
    const MappingParams params = ResolveLoss(io, 3);
    RequireSpec(io.input(2), {io.input(0).dtype, io.input(1).shape});
    return WithGradientOutputs(io, params);
  }

  static double Flops(const MappingParams& params) { return params.elements(); }
  static Kernel Cpu(const MappingParams& params, const CpuDevice& cpu);
  static Kernel Cuda(const MappingParams& params, const CudaDevice& gpu);
};

using SparsemaxLoss = Named<"SparsemaxLoss", With<LossForward, Mapping::kSparsemax>,
                            "The Fenchel-Young loss of Sparsemax, for each row.">;
using SparsemaxLossGradient =
    Named<"SparsemaxLossGradient", With<LossBackward, Mapping::kSparsemax>,
          "The gradient of SparsemaxLoss: dX = dLoss * (P - onehot(labels)).">;
using Entmax15Loss = Named<"Entmax15Loss", With<LossForward, Mapping::kEntmax15>,
                           "The Fenchel-Young loss of Entmax15, for each row.">;
using Entmax15LossGradient =
    Named<"Entmax15LossGradient", With<LossBackward, Mapping::kEntmax15>,
          "The gradient of Entmax15Loss: dX = dLoss * (P - onehot(labels)).">;
using EntmaxBisectLoss = Named<"EntmaxBisectLoss", With<LossForward, Mapping::kEntmax>,
                               "The Fenchel-Young loss of EntmaxBisect, for each row.">;
using EntmaxBisectLossGradient =
    Named<"EntmaxBisectLossGradient", With<LossBackward, Mapping::kEntmax>,
          "The gradients of EntmaxBisectLoss: dX = dLoss * (P - onehot(labels)).">;

}  // namespace doppio::ops
