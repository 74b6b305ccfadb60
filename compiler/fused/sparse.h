// Layers with pruned weights as the passes leave them: packed for the sparse product, with an
// Epilogue.
#pragma once

#include "doppio/compiler/fused/packed.h"
#include "doppio/kernels/sparse/product.h"
#include "doppio/operators/bitmask/bitmask_fc.h"

namespace doppio::ops {

struct SparseLayer : PackedLayer {
  int64_t features = 0;
  int64_t weights = 0;

  struct Params {
    SparseProduct product;
    BroadcastResidual broadcast;
    // For a convolution whose strides or pads make Y's pixels differ from X's.
    std::optional<Window> window;
  };

  static double Flops(const Params& params);
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);

 protected:
  void DescribeLayer(Schema& op);
  // `rows` is the shape of Y without its last axis.
  Params Product(Specs& io, const Shape& rows) const;
};

struct SparseFC : SparseLayer {
  static constexpr std::string_view kName = "SparseFC";
  static constexpr std::string_view kDoc = "PackedFC for pruned weights.";
  int64_t axis = 1;
  bool flatten = false;

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
};

struct SparseConv : SparseLayer {
  static constexpr std::string_view kName = "SparseConv";
  static constexpr std::string_view kDoc = "PackedConv for pruned filters of 1x1, in one group.";
  ConvArgs args;

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
};

struct UnpackedBitmaskFC : BitmaskFC {
  static constexpr std::string_view kName = "UnpackedBitmaskFC";
  static constexpr std::string_view kDoc = "A BitmaskFC that keeps no packed copy of its weights.";

  static Kernel Cpu(const BitmaskFCParams& params, const CpuDevice& cpu) {
    return CpuWithoutPacking(params, cpu);
  }
};

}  // namespace doppio::ops
