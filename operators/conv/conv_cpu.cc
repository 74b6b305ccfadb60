// Chooses the CPU's algorithm for a convolution, by shape alone.
#include "doppio/kernels/conv/direct.h"
#include "doppio/kernels/winograd/winograd.h"
#include "doppio/operators/conv/devices.h"

namespace doppio::ops {
namespace {

// With a 1x1 filter, each NCHW image is a matrix that W multiplies in place. That saves the direct
// kernel's two transposes, which matter once the images are large compared with the filters.
bool IsPlainGemm(const Convolution& conv) {
  constexpr int64_t kMinPixels = 128;
  constexpr double kMinFlopsPerImage = 1e6;  // Each image is a call of its own.
  const bool pointwise = std::ranges::all_of(conv.window.extents, [](const Extent& e) {
    return e.kernel == 1 && e.stride == 1 && e.pad_begin == 0 && e.out == e.in;
  });
  return pointwise && conv.groups == 1 && conv.output().inner >= kMinPixels &&
         conv.Flops() >= kMinFlopsPerImage * static_cast<double>(conv.window.batch);
}

Kernel PreparePlainGemm(const Convolution& conv, bool bias, const CpuDevice& cpu) {
  const ChannelView x = conv.input();
  const ChannelView y = conv.output();
  const Kernel gemm = PrepareGemm(GemmParams::Dense(y.channels, x.channels, y.inner), cpu);
  Chain image;
  image.Add(gemm, {In(1), In(0)}, {Out(0)});
  if (bias) AddBias(image, {1, y.channels, y.inner}, cpu);
  return RepeatedOverBatch(image.Finish(gemm.name), x.outer, {x.channels * x.inner, 0},
                           y.channels * y.inner);
}

}  // namespace

Kernel PreparePass(ConvPass pass, const Convolution& conv, bool bias, const CpuDevice& cpu) {
  if (const std::optional<int64_t> points = ChooseWinograd(pass, conv, ConvUse::kChangingFilters))
    return PrepareWinogradPass(pass, conv, *points, cpu);
  if (pass == ConvPass::kFilterGradient) return PrepareDirectFilterGradient(conv, cpu);
  if (pass == ConvPass::kInputGradient) return PrepareDirectInputGradient(conv, cpu);
  return IsPlainGemm(conv) ? PreparePlainGemm(conv, bias, cpu) : PrepareDirectConv(conv, cpu);
}

Kernel ConvForward::Cpu(const ConvParams& params, const CpuDevice& cpu) {
  return PrepareConv(params, cpu);
}

Kernel ConvBackward::Cpu(const ConvGradientParams& params, const CpuDevice& cpu) {
  return PrepareConvGradient(params, cpu);
}

}  // namespace doppio::ops
