// MaxPool and AveragePool.
#pragma once

#include "doppio/kernels/pool/pooling.h"
#include "doppio/operators/recipe.h"
#include "doppio/operators/window.h"

namespace doppio::ops {

// A pooling whose one window holds the whole image is a reduction.
inline std::optional<Reduction> AsReduction(const Pooling& pooling) {
  const auto& [window, max, count_include_pad] = pooling;
  for (const Extent& e : window.extents) {
    const bool holds_all = e.out == 1 && e.kernel - e.pad_begin >= e.in;
    if (!holds_all || (count_include_pad && e.kernel != e.in)) return std::nullopt;
  }
  const int64_t area = window.Product(&Extent::in);
  const Shape from = window.channels_last ? Shape{window.batch, area, window.channels}
                                          : Shape{window.batch, window.channels, area};
  return Reduction{max ? Reducer::kMax : Reducer::kMean, DType::kFloat32, from,
                   from.With(window.channels_last ? 1 : 2, 1)};
}

struct PoolArgs : Composed {
  explicit PoolArgs(bool max) : max(max) {}

  bool max;
  WindowArgs window_args;
  bool global_pooling = false;
  bool count_include_pad = false;

  void DescribeArgs(Schema& op) {
    op.Arg("global_pooling", global_pooling, "Makes the whole image one window.");
    if (!max) {
      op.Arg("count_include_pad", count_include_pad,
             "Divides by the kernel's size, not by the number of real elements in the window.");
    }
    window_args.Describe(op);
  }
  Pooling Resolve(const InputSpec& x) const {
    const Shape spatial = window_args.Spatial(x);
    const std::optional<Shape> kernel =
        global_pooling ? spatial : window_args.KernelSizes(spatial.rank());
    Require(kernel.has_value(), "needs `kernel`, `kernels` or global_pooling=1");
    const Window window = window_args.Slide(x, *kernel);
    for (const Extent& e : window.extents) {
      Require(e.dilation == 1, "pooling has no dilation");
      Require(!global_pooling || (e.stride == 1 && e.pad_begin + e.pad_end == 0),
              "global_pooling takes no stride or padding");
      Require(e.pad_begin < e.kernel && (e.pad_end < e.kernel || window_args.rounds_up()),
              "the padding must be smaller than the kernel, {}", *kernel);
      // An empty window has no maximum and no mean, though Caffe2 makes one up.
      Require(e.out == 0 || e.InputsOf(e.out - 1).size() > 0,
              "the last window holds no element of {}{}", x,
              window_args.rounds_up() ? "; leave out legacy_pad=3, which rounds the output size up"
                                      : "");
    }
    return {window, max, count_include_pad};
  }
};

struct Pool : PoolArgs {
  using PoolArgs::PoolArgs;

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "[N, C, ...], or [N, ..., C] for NHWC.");
    op.Output("Y", "One element for each window and channel.");
    DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const {
    const Pooling pooling = Resolve(io.input(0));
    io.SetOutput(0, DType::kFloat32, pooling.window.OutputShape(pooling.window.channels));
    return {pooling.Flops(), [=](const Toolkit& tools) {
              const std::optional<Reduction> reduction = AsReduction(pooling);
              return reduction ? tools.Reduce(*reduction) : tools.Pool(pooling);
            }};
  }
  void Gradient(Backward& g) const {
    g.Emit(max ? "MaxPoolGradient" : "AveragePoolGradient", {g.In(0), g.Out(0), g.GradOut(0)},
           {g.GradIn(0)});
  }
};

struct PoolGradient : PoolArgs {
  using PoolArgs::PoolArgs;

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "The forward input.").ShapeOnly(!max);
    op.Input("Y", kFloat32, "The forward result.").ShapeOnly(!max);
    op.Input("dY", kFloat32, "Its gradient.");
    op.Output("dX", "Shaped like X.");
    DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const {
    const auto [x, y, dy] = io.inputs<3>();
    const Pooling pooling = Resolve(x);
    RequireSpec(y, {DType::kFloat32, pooling.window.OutputShape(pooling.window.channels)});
    RequireSpec(dy, y);
    io.SetOutput(0, DType::kFloat32, x.shape);
    return {pooling.Flops(), [=](const Toolkit& tools) {
              const std::optional<Reduction> reduction = AsReduction(pooling);
              if (!reduction) return tools.PoolGradient(pooling);
              return Rewired(tools.ReduceGradient(*reduction), {In(2), In(0), In(1)}, {Out(0)});
            }};
  }
};

using MaxPool =
    Named<"MaxPool", With<Pool, true>,
          "The maximum of each window, over 1 to 3 spatial axes; NaN if any element is.">;
using AveragePool =
    Named<"AveragePool", With<Pool, false>, "The mean of each window, over 1 to 3 spatial axes.">;
using MaxPoolGradient =
    Named<"MaxPoolGradient", With<PoolGradient, true>,
          "Gives all of a window's gradient to each of its elements that is the maximum.">;
using AveragePoolGradient = Named<"AveragePoolGradient", With<PoolGradient, false>,
                                  "Spreads each window's gradient over its elements.">;

}  // namespace doppio::ops
