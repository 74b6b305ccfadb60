// Attention that a net has spelt out: product, scale, mask, softmax or entmax, product. Those
// operators are its *parts*. They define its shapes and its errors, and they run in turn for a
// shape that Attention's kernel does not take, or would be slower for.
#pragma once

#include <mutex>

#include "doppio/operators/attention/attention.h"
#include "doppio/runtime/op/parsed_op.h"

namespace doppio::ops {

class FusedAttention {
 public:
  static constexpr std::string_view kName = "FusedAttention";
  static constexpr std::string_view kDoc =
      "Attention, with its inputs in the shapes that the parts take. The arguments are "
      "Attention's.";

  struct Params {
    double flops;
    std::function<Kernel(const CpuDevice&)> prepare;
  };

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static double Flops(const Params& params) { return params.flops; }
  static Kernel Cpu(const Params& params, const CpuDevice& cpu) { return params.prepare(cpu); }

 private:
  const std::vector<internal::ParsedOp>& ParsedParts() const;

  Attention attention_;
  internal::Subnet parts_;
  Integers positions_;
  bool mask_hides_ = false;
  mutable std::once_flag parsing_;
  mutable std::vector<internal::ParsedOp> parsed_parts_;
};

}  // namespace doppio::ops
