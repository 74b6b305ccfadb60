// Looks rows up in the weights of a PackedFC. A language model's embedding is often the weights of
// its last layer too, and so they are held once. If they are bfloat16, the rows are rounded ones.
#pragma once

#include "doppio/kernels/lookup/lookup.h"
#include "doppio/runtime/op/operator.h"

namespace doppio::ops {

struct PackedGather {
  static constexpr std::string_view kName = "PackedGather";
  static constexpr std::string_view kDoc = "Gather along the first axis of an FC's packed W.";
  int64_t rows = 0;
  bool wrap_indices = false;

  struct Params {
    Lookup lookup;
    DType table_type;
  };

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static double Bytes(const Params& params);
  static Kernel Cpu(const Params& params, const CpuDevice&);
};

}  // namespace doppio::ops
