// The first and the last operator of Caffe2's style transfer nets.
#pragma once

#include "doppio/operators/checks.h"
#include "doppio/runtime/tensor/tensor.h"

namespace doppio::ops {

// The noise of a style transfer net, which is a blob that no net names.
struct StylizerNoise {
  // The operator that reads it. It is in workspace/stylizer_op.cc.
  static constexpr std::string_view kReader = "PackedInt8BGRANHWCToNCHWCStylizerPreprocess";
  static constexpr std::string_view kBlob = "__CAFFE2_STYLIZER_NOISE__";

  int64_t size = 491;
  float deviation = 10;

  // The seed is fixed, so that an image gets the same style in every process.
  Tensor Draw() const;
  // Borrows the part of the blob's value that repeats.
  Tensor PeriodOf(const Tensor& value) const;
};

// The nets name the noise's reader, which runs this operator. A Predictor runs only this one.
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
