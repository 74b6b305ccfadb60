// The first and the last operator of Caffe2's style transfer nets.
#pragma once

#include "doppio/operators/checks.h"

namespace doppio::ops {

// The nets name another operator, which finds the noise and runs this one. It is in
// workspace/stylizer_op.cc.
struct StylizerPreprocess {
  static constexpr std::string_view kName = "StylizerPreprocess";
  static constexpr std::string_view kDoc =
      "PackedInt8BGRANHWCToNCHWCStylizerPreprocess, with the noise as an input.";

  struct Params {
    Shape planes;
    int64_t noise_size;
  };

  static void Describe(Schema& op);
  static Shape ResultShape(const TensorSpec& x, const TensorSpec& mean);
  static Params Infer(Specs& io);
  static double Flops(const Params& params) { return PerElement(2, params.planes); }
  static Kernel Cpu(const Params& params, const CpuDevice&);
  static Kernel Cuda(const Params& params, const CudaDevice&);
};

struct StylizerDeprocess {
  static constexpr std::string_view kName = "BRGNCHWCToPackedInt8BGRAStylizerDeprocess";
  static constexpr std::string_view kDoc =
      "Ends a style transfer net: adds the mean, rounds down to bytes, and adds an alpha of 255.";

  static void Describe(Schema& op);
  static Shape Infer(Specs& io);
  static double Flops(const Shape& planes) { return PerElement(1, planes); }
  static Kernel Cpu(const Shape& planes, const CpuDevice&);
  static Kernel Cuda(const Shape& planes, const CudaDevice&);
};

}  // namespace doppio::ops
