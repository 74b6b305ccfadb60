// To and from the sparse-bitmask layout.
#pragma once

#include "doppio/operators/bitmask/layout.h"

namespace doppio::ops {

struct BitmaskCompress {
  static constexpr std::string_view kName = "BitmaskCompress";
  static constexpr std::string_view kDoc =
      "Keeps the elements that are not zero, and a bit for each element. A row is the last axis.";

  static void Describe(Schema& op) {
    op.Input("X", kCompressible, "Of rank 1 or more. -0.0 counts as zero.");
    op.Output("values", "The elements that are not zero, in row-major order.");
    op.Output("bitmask", "uint8, shaped like X with ceil(C / 8) bytes for a row of C.");
    op.Output("row_offsets", "int64, where each row starts in values.");
    op.Output("shape", "int64, the dimensions of X.");
  }

  static BitmaskLayout Infer(Specs& io) {
    const InputSpec x = io.input(0);
    Require(x.shape.rank() > 0, "{} is a scalar, which has no rows", x);
    const BitmaskLayout layout(x.dtype, x.shape);
    io.SetLateOutput(0, x.dtype);
    io.SetOutput(1, DType::kUInt8, layout.bitmask_shape());
    io.SetOutput(2, DType::kInt64, {layout.rows});
    io.SetOutput(3, Tensor::Of<int64_t>({x.shape.rank()}, {x.shape.begin(), x.shape.end()}));
    return layout;
  }

  static Kernel Cpu(const BitmaskLayout& layout, const CpuDevice& cpu);
  static Kernel Cuda(const BitmaskLayout& layout, const CudaDevice& gpu);
};

struct BitmaskDecompress {
  static constexpr std::string_view kName = "BitmaskDecompress";
  static constexpr std::string_view kDoc = "The reverse of BitmaskCompress.";

  static void Describe(Schema& op) {
    op.Input("values", kCompressible, "The elements that are not zero.");
    DescribeBitmaskIndex(op);
    op.Output("X", "The dense tensor.");
  }

  static BitmaskLayout Infer(Specs& io) {
    const BitmaskLayout layout = InferBitmask(io, 0);
    io.SetOutput(0, layout.dtype, layout.shape);
    return layout;
  }

  static Kernel Cpu(const BitmaskLayout& layout, const CpuDevice& cpu);
  static Kernel Cuda(const BitmaskLayout& layout, const CudaDevice& gpu);
};

}  // namespace doppio::ops
