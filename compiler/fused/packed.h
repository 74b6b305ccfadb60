// Conv and FC as the passes leave them: with packed weights, channels last, and an Epilogue. With
// weights of 16 bits they round X too. On a GPU the weights stay plain, as cuBLAS and cuDNN take
// them, and a convolution may keep its channels first.
#pragma once

#include "doppio/compiler/fused/elementwise_chain.h"
#include "doppio/kernels/conv/direct.h"
#include "doppio/kernels/gemm/gemm.h"
#include "doppio/operators/conv/conv.h"

namespace doppio::ops {

struct PackedLayer {
  static constexpr TypeList<float, Float16, BFloat16> kFilterTypes = {};
  enum Input : uint8_t { kX, kFilters, kScale, kShift, kResidual };

  // An epilogue can only add a residual of the layer's own shape. One that broadcasts is added
  // afterwards by a chain, which then does the clamping too.
  using BroadcastResidual = std::optional<ElementwiseChain::Params>;

  Clamp clamp;
  bool broadcast_residual = false;

  // Sets the output, for a layer that gives `shape` and has its residual at position `residual`.
  BroadcastResidual SetResult(Specs& io, const Shape& shape, int residual = kResidual) const;

 protected:
  void DescribeEpilogue(Schema& op);
  // Its output and its arguments, without its inputs.
  void DescribeResult(Schema& op);
};

// The arguments of a layer on a GPU.
struct GpuLayerArgs {
  bool plain_weights = false;
  bool scales = true;
  bool shifts = true;

  void Describe(Schema& op);
};

// Follows `layer`, which is not given the residual, with `add`: the kernel for `params`.
inline Kernel WithBroadcastResidual(const Kernel& layer, const ElementwiseChain::Params& params,
                                    const Kernel& add) {
  const int64_t elements = params.first_shape.elements();
  Chain chain;
  const Slot sums = elements == params.links.back().result.elements()
                        ? Out(0)
                        : chain.Temporary(elements * sizeof(float));
  chain.Add(layer, {In(0), In(1), In(2), In(3)}, {sums});
  chain.Add(add, {sums, In(PackedLayer::kResidual)}, {Out(0)});
  return chain.Finish(layer.name);
}

inline Kernel WithBroadcastResidual(const Kernel& layer, const ElementwiseChain::Params& params,
                                    const CpuDevice& cpu) {
  return WithBroadcastResidual(layer, params, ElementwiseChain::Cpu(params, cpu));
}

// For an X with no pixels, where Y comes from the padding alone.
Kernel PrepareEmptyConv(const Convolution& conv, Clamp clamp);

// The convolution of `x` with the packed filters at position `filters`, whose scale comes next.
Convolution ResolvePacked(const ConvArgs& args, const InputSpec& x, const Specs& io, int filters);

struct PackedConv : PackedLayer {
  static constexpr std::string_view kName = "PackedConv";
  static constexpr std::string_view kDoc = "clamp(Conv(X) * scale + shift + residual).";
  ConvArgs args;
  GpuLayerArgs on_gpu;
  // For a part of a Concat. Y is then that wide, and its other channels are those of the input that
  // stands in the residual's place, if there is one.
  int64_t first_channel = 0;
  int64_t all_channels = 0;

  struct Params {
    Convolution conv;
    Clamp clamp;
    int64_t first_channel;
    bool residual;
    BroadcastResidual broadcast;
    DType filter_type = DType::kFloat32;
    GpuLayerArgs on_gpu;
  };

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static double Flops(const Params& params) { return Conv::Flops({params.conv, /*bias=*/true}); }
  static double Bytes(const Params& params);
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
  static Kernel Cuda(const Params& params, const CudaDevice& gpu);
};

struct PackedFC : PackedLayer {
  static constexpr std::string_view kName = "PackedFC";
  static constexpr std::string_view kDoc = "clamp(FC(X) * scale + shift + residual).";
  int64_t axis = 1;
  GpuLayerArgs on_gpu;

  struct Params {
    GemmParams gemm;
    BroadcastResidual broadcast;
  };

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static double Flops(const Params& params) { return params.gemm.Flops(); }
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
  static Kernel Cuda(const Params& params, const CudaDevice& gpu);
};

inline Epilogue EpilogueOf(const Buffers& io, Clamp clamp) {
  return {io.in<float>(PackedLayer::kScale), io.in<float>(PackedLayer::kShift),
          io.in<float>(PackedLayer::kResidual), clamp};
}

}  // namespace doppio::ops
