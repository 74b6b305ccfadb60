// Between the two orders of a batch of images.
#pragma once

#include "doppio/runtime/op/operator.h"

namespace doppio::ops {

struct Matrices {
  int64_t count;
  int64_t rows;
  int64_t columns;
};

// (X) -> (each of its matrices transposed)
Kernel PrepareTransposes(const Matrices& matrices);

template <bool kToLast>
struct Reorder {
  static constexpr std::string_view kName = kToLast ? "ToChannelsLast" : "ToChannelsFirst";
  static constexpr std::string_view kDoc = kToLast ? "From NCHW to NHWC." : "From NHWC to NCHW.";

  static void Describe(Schema& op) {
    op.Input("X", kFloat32, "Four axes.");
    op.Output("Y", "In the other order.");
  }

  static Matrices Infer(Specs& io) {
    const Shape x = io.input(0).shape;
    Require(x.rank() == 4, "{} is no batch of images", io.input(0));
    const int cut = kToLast ? 2 : 3;
    const Shape rows = x.Before(cut).From(1);
    io.SetOutput(0, DType::kFloat32, x.Before(1).Append(x.From(cut)).Append(rows));
    return {x[0], rows.elements(), x.From(cut).elements()};
  }

  static Kernel Cpu(const Matrices& plan, const CpuDevice&) { return PrepareTransposes(plan); }
};

using ToChannelsLast = Reorder<true>;
using ToChannelsFirst = Reorder<false>;

}  // namespace doppio::ops
