// Weights in the block formats of GGUF files.
#pragma once

#include "doppio/runtime/op/operator.h"

namespace doppio::ops {

struct BlockFormat;

struct DequantizePacked {
  static constexpr std::string_view kName = "DequantizePacked";
  static constexpr std::string_view kDoc =
      "Decodes blocks of quantised values, each with its scale, as GGUF files hold them.";
  std::string format = "gguf:q4_0";
  Integers shape;

  struct Params {
    const BlockFormat* format;
    int64_t blocks;
  };

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static double Flops(const Params& params);
  static Kernel Cpu(const Params& params, const CpuDevice&);
};

}  // namespace doppio::ops
