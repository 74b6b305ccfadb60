// Convolution, which as everywhere in deep learning does not flip its filters.
#pragma once

#include "doppio/operators/common/affine_gradients.h"
#include "doppio/operators/common/window.h"
#include "doppio/operators/reduce/reduction.h"
#include "doppio/operators/strips/filters.h"

namespace doppio::ops {

struct Convolution {
  Window window;
  int64_t filters;
  int64_t groups;
  bool direct_only = false;
  // Those that lie between the pixels of Y, which only the packed kernels allow for.
  int64_t other_channels = 0;

  FilterLayout Filters() const;
  // At stride 1, the convolution of dY with the reversed filters, which gives dX.
  Convolution Reversed() const;
  ChannelView input() const { return window.View(window.channels, &Extent::in); }
  ChannelView output() const { return window.View(filters, &Extent::out); }
  // The products that go into one element of the output.
  int64_t taps() const { return window.channels / groups * window.Product(&Extent::kernel); }
  // Of the direct algorithm, taps on the padding included. Each gradient costs the same.
  double Flops() const {
    return 2 * static_cast<double>(taps()) * static_cast<double>(output().elements());
  }
};

// (W, dY) -> (dX), for a convolution with products. Nothing, if the device has no way.
std::optional<Kernel> PrepareInputGradient(const Convolution& conv, const CpuDevice& cpu);
std::optional<Kernel> PrepareInputGradient(const Convolution& conv, const CudaDevice& gpu);

struct ConvArgs {
  WindowArgs window;
  int64_t group = 1;
  std::string engine;

  void Describe(Schema& op);
  Convolution Resolve(const InputSpec& x, const InputSpec& w) const;
};

struct Conv {
  static constexpr std::string_view kName = "Conv";
  static constexpr std::string_view kDoc =
      "Convolution over 1 to 3 spatial axes. The kernel arguments are optional, but must agree "
      "with W. `engine: \"DIRECT\"` rules out Winograd's algorithm.";
  ConvArgs args;
  bool no_gradient_to_input = false;

  struct Plan {
    Convolution conv;
    bool bias;
  };

  void Describe(Schema& op);
  Plan Infer(Specs& io) const;
  static double Flops(const Plan& plan);
  static Kernel Cpu(const Plan& plan, const CpuDevice&);
  static std::optional<Kernel> Cuda(const Plan& plan, const CudaDevice& gpu);
  void Gradient(Backward& g) const {
    AffineGradientArgs::Emit(g, "ConvGradient", !no_gradient_to_input);
  }
};

struct ConvGradient {
  static constexpr std::string_view kName = "ConvGradient";
  static constexpr std::string_view kDoc = "The gradients of Conv.";
  ConvArgs args;
  AffineGradientArgs outputs;

  struct Plan {
    Convolution conv;
    AffineGradients wanted;

    Reduction BiasGradient() const {
      return {Reducer::kSum, DType::kFloat32, conv.output().shape(), conv.output().channel_shape()};
    }
  };

  void Describe(Schema& op);
  Plan Infer(Specs& io) const;
  static double Flops(const Plan& plan);
  static Kernel Cpu(const Plan& plan, const CpuDevice&);
  static std::optional<Kernel> Cuda(const Plan& plan, const CudaDevice& gpu);
};

}  // namespace doppio::ops
