// Convolution, which as everywhere in deep learning does not flip its filters, and its transpose.
#pragma once

#include "doppio/kernels/conv/convolution.h"
#include "doppio/kernels/reduce/reduction.h"
#include "doppio/operators/affine_gradients.h"
#include "doppio/operators/named.h"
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
  explicit ConvForward(bool transposed) : args{transposed} {}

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
  explicit ConvBackward(bool transposed) : args{transposed} {}

  ConvArgs args;
  AffineGradientArgs outputs;

  void Describe(Schema& op);
  ConvGradientParams Infer(Specs& io) const;
  static double Flops(const ConvGradientParams& params);
  static Kernel Cpu(const ConvGradientParams& params, const CpuDevice& cpu);
  static std::optional<Kernel> Cuda(const ConvGradientParams& params, const CudaDevice& gpu);
};

using Conv =
    Named<"Conv", With<ConvForward, false>,
          "Convolution over 1 to 3 spatial axes. The kernel arguments are optional, but must agree "
          "with W. `engine: \"DIRECT\"` rules out Winograd's algorithm.">;
using ConvGradient = Named<"ConvGradient", With<ConvBackward, false>, "The gradients of Conv.">;
using ConvTranspose =
    Named<"ConvTranspose", With<ConvForward, true>,
          "Spreads each pixel over a window, which makes images larger by the stride.">;
using ConvTransposeGradient =
    Named<"ConvTransposeGradient", With<ConvBackward, true>, "The gradients of ConvTranspose.">;

}  // namespace doppio::ops
