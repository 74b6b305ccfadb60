// Pooling, and two operators that go the other way, from windows to an image.
#pragma once

#include "doppio/kernels/pool/pooling.h"
#include "doppio/operators/recipe.h"
#include "doppio/operators/window.h"

namespace doppio::ops {

struct PoolArgs : Composed {
  enum Kind : uint8_t { kMax, kAverage, kLp };

  explicit PoolArgs(Kind kind) : kind(kind) {}

  Kind kind;
  WindowArgs window_args;
  bool global_pooling = false;
  bool count_include_pad = false;
  bool storage_order = false;
  float p = 2;

  void DescribeArgs(Schema& op);
  Pooling Resolve(const InputSpec& x) const;
};

struct Pool : PoolArgs {
  using PoolArgs::PoolArgs;

  void Describe(Schema& op);
  Recipe Infer(Specs& io) const;
  void Gradient(Backward& g) const {
    constexpr std::array kTypes = {"MaxPoolGradient", "AveragePoolGradient", "LpPoolGradient"};
    g.Emit(kTypes[kind], {g.In(0), g.Out(0), g.GradOut(0)}, {g.GradIn(0)});
  }
};

struct PoolGradient : PoolArgs {
  using PoolArgs::PoolArgs;

  void Describe(Schema& op);
  Recipe Infer(Specs& io) const;
};

using MaxPool =
    Named<"MaxPool", With<Pool, Pool::kMax>,
          "The maximum of each window, over 1 to 3 spatial axes; NaN if any element is.">;
using AveragePool = Named<"AveragePool", With<Pool, Pool::kAverage>,
                          "The mean of each window, over 1 to 3 spatial axes.">;
using LpPool =
    Named<"LpPool", With<Pool, Pool::kLp>, "The p-norm of each window, over 1 to 3 spatial axes.">;
using MaxPoolGradient =
    Named<"MaxPoolGradient", With<PoolGradient, Pool::kMax>,
          "Gives all of a window's gradient to each of its elements that is the maximum.">;
using AveragePoolGradient = Named<"AveragePoolGradient", With<PoolGradient, Pool::kAverage>,
                                  "Spreads each window's gradient over its elements.">;
using LpPoolGradient = Named<"LpPoolGradient", With<PoolGradient, Pool::kLp>,
                             "The gradient of LpPool. It is 0 where X is.">;

struct MaxUnpool : Composed {
  static constexpr std::string_view kName = "MaxUnpool";
  static constexpr std::string_view kDoc =
      "Puts MaxPool's results back where they came from, among zeros. It takes only NCHW.";
  WindowArgs window_args;

  void Describe(Schema& op);
  Recipe Infer(Specs& io) const;
};

struct SumPatches : Composed {
  static constexpr std::string_view kName = "SumPatches";
  static constexpr std::string_view kDoc =
      "Puts each window's elements in their places in an image, and adds where windows overlap. It "
      "is ONNX's Col2Im, and takes only NCHW.";
  WindowArgs window_args;

  void Describe(Schema& op);
  Recipe Infer(Specs& io) const;
};

}  // namespace doppio::ops
