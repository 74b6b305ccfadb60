// Concat and Split, each the other's gradient.
#pragma once

#include "doppio/operators/order.h"

namespace doppio::ops {

// The whole tensor as [outer, sum of sizes, inner], and each piece as [outer, size, inner].
struct Pieces {
  DType dtype;
  int64_t outer;
  Integers sizes;
  int64_t inner;
};

struct ConcatArgs {
  std::optional<int64_t> axis;
  bool add_axis = false;
  Order order;

  void Describe(Schema& op);
  int64_t Axis() const { return axis.value_or(order.channels_last() ? 3 : 1); }
  // As in Caffe2, add_axis is ignored unless `axis` is given.
  bool Stacks() const { return add_axis && axis; }
};

struct Concat {
  static constexpr std::string_view kName = "Concat";
  static constexpr std::string_view kDoc = "Joins tensors along an axis.";
  ConcatArgs args;

  void Describe(Schema& op);
  Pieces Infer(Specs& io) const { return Join(io, {}); }
  // `y` is for quantised pieces.
  Pieces Join(Specs& io, Quantization y) const;
  static Kernel Cpu(const Pieces& pieces, const CpuDevice&);
  static Kernel Cuda(const Pieces& pieces, const CudaDevice& gpu);
  static void Gradient(Backward& g);
};

struct Split {
  static constexpr std::string_view kName = "Split";
  static constexpr std::string_view kDoc =
      "Cuts a tensor along an axis; evenly, if no sizes are given.";
  ConcatArgs args;
  Integers split;
  bool uneven = false;

  void Describe(Schema& op);
  Pieces Infer(Specs& io) const;
  static Kernel Cpu(const Pieces& pieces, const CpuDevice&);
  static Kernel Cuda(const Pieces& pieces, const CudaDevice& gpu);
  static void Gradient(Backward& g);
};

}  // namespace doppio::ops
