// Caffe2's copies between the host and a GPU. A net needs none, since a blob is copied to wherever
// it is read.
#pragma once

#include "doppio/kernels/copy/bytes.h"
#include "doppio/operators/checks.h"

namespace doppio::ops {

template <bool kToGpu>
struct Transfer {
  static constexpr std::string_view kName = kToGpu ? "CopyCPUToGPU" : "CopyGPUToCPU";
  static constexpr std::string_view kDoc =
      kToGpu ? "Copies X to the operator's GPU. An operator on the CPU makes a plain copy."
             : "Copies X from the operator's GPU. An operator on the CPU makes a plain copy.";

  static void Describe(Schema& op) {
    op.Input("X", kAnyType, "Any shape. Strings stay on the CPU.");
    op.Output("Y", "Equal to X.");
  }
  static TensorSpec Infer(Specs& io) { return InferPointwise(io); }
  static Kernel Cpu(const TensorSpec& spec, const CpuDevice& cpu) {
    if (spec.dtype != DType::kString) return PrepareCopy(spec.bytes(), cpu);
    return {"copy", [spec](const Buffers& io) {
              internal::CopyElements(spec.dtype, io.inputs[0], spec.shape.elements(),
                                     io.outputs[0]);
            }};
  }
  static Kernel Cuda(const TensorSpec& spec, const CudaDevice& gpu);
  static void Gradient(Backward& g) {
    g.Emit(Transfer<!kToGpu>::kName, {g.GradOut(0)}, {g.GradIn(0)});
  }
};

}  // namespace doppio::ops
