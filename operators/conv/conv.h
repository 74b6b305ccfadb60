// Convolution, which as everywhere in deep learning does not flip its filters, and its transpose.
#pragma once

#include "doppio/kernels/conv/convolution.h"
#include "doppio/kernels/reduce/reduction.h"
#include "doppio/operators/affine_gradients.h"
#include "doppio/operators/window.h"

namespace doppio::ops {

// A transposed convolution is described by the Conv that goes the other way, from its Y to its X,
// with the same W.
struct ConvParams {
  Convolution conv;
  bool bias;
  bool transposed = false;

  ChannelView y() const { return transposed ? conv.input() : conv.output(); }
};

struct ConvGradientParams {
  ConvParams forward;
  AffineGradients wanted;

  Reduction BiasGradient() const {
    return {Reducer::kSum, DType::kFloat32, forward.y().shape(), forward.y().channel_shape()};
  }
};

struct ConvArgs {
  bool transposed = false;
  WindowArgs window;
  int64_t group = 1;
  std::string engine;

  void Describe(Schema& op);
  Convolution Resolve(const InputSpec& x, const InputSpec& w) const;
  Shape OutputShape(const Convolution& conv) const {
    return transposed ? conv.window.InputShape() : conv.window.OutputShape(conv.filters);
  }
};

struct ConvForward {
  ConvArgs args;
  bool no_gradient_to_input = false;

  void Describe(Schema& op);
  ConvParams Infer(Specs& io) const;
  static double Flops(const ConvParams& params);
  static Kernel Cpu(const ConvParams& params, const CpuDevice& cpu);
  static std::optional<Kernel> Cuda(const ConvParams& params, const CudaDevice& gpu);
  void Gradient(Backward& g) const;
};

struct ConvBackward {
  ConvArgs args;
  AffineGradientArgs outputs;

  void Describe(Schema& op);
  ConvGradientParams Infer(Specs& io) const;
  static double Flops(const ConvGradientParams& params);
  static Kernel Cpu(const ConvGradientParams& params, const CpuDevice& cpu);
  static std::optional<Kernel> Cuda(const ConvGradientParams& params, const CudaDevice& gpu);
};

struct Conv : ConvForward {
  static constexpr std::string_view kName = "Conv";
  static constexpr std::string_view kDoc =
      "Convolution over 1 to 3 spatial axes. The kernel arguments are optional, but must agree "
      "with W. `engine: \"DIRECT\"` rules out Winograd's algorithm.";
};

struct ConvGradient : ConvBackward {
  static constexpr std::string_view kName = "ConvGradient";
  static constexpr std::string_view kDoc = "The gradients of Conv.";
};

struct ConvTranspose : ConvForward {
  static constexpr std::string_view kName = "ConvTranspose";
  static constexpr std::string_view kDoc =
      "Spreads each pixel over a window, which makes images larger by the stride.";
  ConvTranspose() { args.transposed = true; }
};

struct ConvTransposeGradient : ConvBackward {
  static constexpr std::string_view kName = "ConvTransposeGradient";
  static constexpr std::string_view kDoc = "The gradients of ConvTranspose.";
  ConvTransposeGradient() { args.transposed = true; }
};

}  // namespace doppio::ops
