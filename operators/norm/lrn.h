// Local response normalisation.
#pragma once

#include "doppio/operators/norm/formulas.h"
#include "doppio/operators/order.h"
#include "doppio/operators/recipe.h"

namespace doppio::ops {

struct LRN {
  static constexpr std::string_view kName = "LRN";
  static constexpr std::string_view kDoc =
      "Y = X * scale ^ -beta, where scale = bias + alpha / size * the sum of X ^ 2 over the `size` "
      "channels around each element.";
  std::optional<int64_t> size;
  std::optional<float> alpha;
  std::optional<float> beta;
  float bias = 1;
  Order order;

  struct Params {
    ChannelView x;
    int64_t reach;  // The neighbours on each side that can exist.
    float weight;   // Of the sum of squares.
    float beta;
    float bias;
  };

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "Two or more axes.");
    op.Output("Y", "Shaped like X.");
    op.OptionalOutput("scale", "Shaped like X.");
    DescribeArgs(op);
  }

  void DescribeArgs(Schema& op) {
    op.Arg("size", size, "Required, and odd.").AtLeast(1);
    op.Arg("alpha", alpha, "Required.");
    op.Arg("beta", beta, "Required.");
    op.Arg("bias", bias, "Keeps the scale away from 0.");
    order.Describe(op);
  }

  Params Infer(Specs& io) const {
    Require(size && alpha && beta, "needs the arguments size, alpha and beta");
    Require(*size % 2 == 1, "size is {}, but must be odd", *size);
    const InputSpec x = io.input(0);
    io.SetOutput(0, x.dtype, x.shape);
    io.SetOutput(1, x.dtype, x.shape);
    const ChannelView view = order.View(x);
    return {view, std::min(*size / 2, view.channels), *alpha / static_cast<float>(*size), *beta,
            bias};
  }

  // A multiply-add for each neighbour and one for the scale, then the power and the product.
  static double Flops(const Params& params) {
    return static_cast<double>(2 * (2 * params.reach + 1) + 4) *
           static_cast<double>(params.x.elements());
  }
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
  static Kernel Cuda(const Params& params, const CudaDevice& gpu);
  static void Gradient(Backward& g) {
    Require(g.output_count() == 1 || !g.HasGradOut(1), "the scale has no gradient");
    g.Emit("LRNGradient", {g.In(0), g.Out(0), g.GradOut(0)}, {g.GradIn(0)});
  }
};

struct LRNGradient {
  static constexpr std::string_view kName = "LRNGradient";
  static constexpr std::string_view kDoc = "The gradient of LRN.";
  LRN lrn;

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "The forward input.");
    op.Input("Y", kFloat32, "The forward result.").ShapeOnly();
    op.Input("dY", kFloat32, "Its gradient.");
    op.Output("dX", "Shaped like X.").InPlace({0, 2});
    lrn.DescribeArgs(op);
  }
  LRN::Params Infer(Specs& io) const {
    InferPointwise(io);
    return lrn.Infer(io);
  }
  static double Flops(const LRN::Params& params) { return 2 * LRN::Flops(params); }
  static Kernel Cpu(const LRN::Params& params, const CpuDevice& cpu);
  static Kernel Cuda(const LRN::Params& params, const CudaDevice& gpu);

 private:
  // `forward` is LRN's kernel on the same device.
  static Kernel Prepare(const LRN::Params& params, const Kernel& forward, const Toolkit& tools);
};

}  // namespace doppio::ops
