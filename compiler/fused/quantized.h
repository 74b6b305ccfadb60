// The operators between integer layers, as the passes leave them. Their quantised tensors are
// uint8, with one scale and one zero point that were known when the net was compiled.
#pragma once

#include "doppio/compiler/fused/packed.h"
#include "doppio/compiler/fused/quantization_args.h"
#include "doppio/kernels/quantize/quantize.h"
#include "doppio/kernels/quantize/signs.h"
#include "doppio/operators/pool/pool.h"
#include "doppio/operators/sampling/resize.h"

namespace doppio::ops {

struct TensorConversion {
  struct Params {
    int64_t elements;
    Quantization quantization;
  };

  static double Flops(const Params& params) { return 2 * static_cast<double>(params.elements); }
};

struct QuantizeTensor : TensorConversion {
  static constexpr std::string_view kName = "QuantizeTensor";
  static constexpr std::string_view kDoc = "QuantizeLinear to uint8, with constant parameters.";
  QuantizationArgs y{QuantizationArgs::kY};

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
};

struct DequantizeTensor : TensorConversion {
  static constexpr std::string_view kName = "DequantizeTensor";
  static constexpr std::string_view kDoc = "DequantizeLinear of uint8, with constant parameters.";
  QuantizationArgs x{QuantizationArgs::kX};

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
};

struct FlipSign {
  static constexpr std::string_view kName = "FlipSign";
  static constexpr std::string_view kDoc =
      "Makes uint8 of int8 by adding 128, or int8 of uint8 by subtracting it.";

  static void Describe(Schema& op);
  static int64_t Infer(Specs& io);
  static Kernel Cpu(int64_t elements, const CpuDevice&);
};

struct LookUpBytes {
  static constexpr std::string_view kName = "LookUpBytes";
  static constexpr std::string_view kDoc = "Y = table[X].";
  Integers table;

  struct Params {
    int64_t elements;
    ByteTable table;
  };

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
};

struct QuantizedAdd {
  static constexpr std::string_view kName = "QuantizedAdd";
  static constexpr std::string_view kDoc = "clamp(X + residual), with broadcasting.";
  QuantizationArgs x{QuantizationArgs::kX};
  QuantizationArgs residual{QuantizationArgs::kResidual};
  QuantizationArgs y{QuantizationArgs::kY};
  Clamp clamp;

  struct Params {
    int64_t elements;
    std::array<Quantization, 2> terms;
    Quantization y;
    Clamp clamp;
    PackedLayer::BroadcastResidual broadcast;
  };

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static double Flops(const Params& params) { return static_cast<double>(params.elements); }
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
};

// Adds a residual that broadcasts to the float32 `sums`, and writes the chain's output. The
// residual and the output are float32, unless they have a Quantization.
void AddBroadcastResidual(Chain& chain, const ElementwiseChain::Params& addition, Slot sums,
                          Slot residual, std::optional<Quantization> of_residual,
                          std::optional<Quantization> of_output, const CpuDevice& cpu);

struct QuantizedPool {
  explicit QuantizedPool(PoolArgs::Kind kind) : args(kind) {}

  PoolArgs args;
  QuantizationArgs x{QuantizationArgs::kX};
  QuantizationArgs y{QuantizationArgs::kY};
  bool reduction = false;

  struct Params {
    std::optional<Pooling> pooling;  // Nothing for a reduction of no pixels.
    int64_t elements;
    Quantization x;
    Quantization y;
  };

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static double Flops(const Params& params) { return params.pooling ? params.pooling->Flops() : 0; }
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
};

using QuantizedMaxPool =
    Named<"QuantizedMaxPool", With<QuantizedPool, PoolArgs::kMax>, "MaxPool in NHWC.">;
using QuantizedAveragePool =
    Named<"QuantizedAveragePool", With<QuantizedPool, PoolArgs::kAverage>, "AveragePool in NHWC.">;

struct ResizeBytes {
  static constexpr std::string_view kName = "ResizeBytes";
  static constexpr std::string_view kDoc = "Resize to the nearest neighbours, without cropping.";
  Resize resize;

  void Describe(Schema& op);
  Resize::Params Infer(Specs& io) const;
  static Kernel Cpu(const Resize::Params& params, const CpuDevice& cpu);
};

}  // namespace doppio::ops
