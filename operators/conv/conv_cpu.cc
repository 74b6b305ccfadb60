// Chooses how to convolve, by shape alone.
#include "doppio/operators/conv/direct.h"
#include "doppio/operators/conv/parts.h"
#include "doppio/operators/elementwise/binary.h"
#include "doppio/operators/linear/gemm.h"
#include "doppio/operators/winograd/winograd.h"

namespace doppio::ops {
namespace {

// With a 1x1 filter, each NCHW image is a matrix that W multiplies where it lies. That spares the
// direct kernel's two transposes, which matter once the images are large beside the filters.
bool IsPlainProduct(const Convolution& conv) {
  constexpr int64_t kMinPixels = 128;
  constexpr double kMinFlopsPerImage = 1e6;  // Each image is a call of its own.
  const Window& window = conv.window;
  const bool pointwise =
      std::all_of(window.extents.begin(), window.extents.end(),
                  [](const Extent& e) { return e.kernel == 1 && e.stride == 1 && e.out == e.in; });
  return pointwise && conv.groups == 1 && conv.output().inner >= kMinPixels &&
         conv.Flops() >= kMinFlopsPerImage * static_cast<double>(window.batch);
}

Kernel PreparePlainProduct(const Conv::Plan& plan, const CpuDevice& cpu) {
  const ChannelView x = plan.conv.input();
  const ChannelView y = plan.conv.output();
  Chain chain;
  const Kernel product = PrepareGemm({y.channels, x.channels, y.inner}, cpu);
  chain.Add(product, {Chain::In(1), Chain::In(0)}, {Chain::Out(0)});
  if (plan.bias) {
    const Shape image = {y.channels, y.inner};
    chain.Add(
        PrepareBinary(Arithmetic::kAdd, {DType::kFloat32, image, y.channel_shape(), image}, cpu),
        {Chain::Out(0), Chain::In(2)}, {Chain::Out(0)});
  }
  Kernel kernel = chain.Finish(product.name);
  kernel.run = [x, y, one_image = std::move(kernel.run)](const Buffers& io) {
    for (int64_t i = 0; i < x.outer; ++i) {
      const std::array<const void*, 3> inputs = {io.in<float>(0) + i * x.channels * x.inner,
                                                 io.in<float>(1), io.in<float>(2)};
      const std::array<void*, 1> outputs = {io.out<float>(0) + i * y.channels * y.inner};
      one_image({inputs, outputs, io.scratch});
    }
  };
  return kernel;
}

// (X, W, dY) -> (dW, and dX if wanted)
Kernel PrepareFilterAndInputGradients(const Convolution& conv, bool with_dx, const CpuDevice& cpu) {
  if (const std::optional<int64_t> points = ChooseWinograd(conv, ConvUse::kChangingFilters))
    return PrepareWinogradGradients(conv, *points, with_dx, cpu);
  Chain chain;
  const Kernel dw = PrepareDirectFilterGradient(conv, cpu);
  chain.Add(dw, {Chain::In(0), Chain::In(2)}, {Chain::Out(0)});
  if (with_dx)
    chain.Add(PrepareDirectInputGradient(conv, cpu), {Chain::In(1), Chain::In(2)}, {Chain::Out(1)});
  return chain.Finish(dw.name);
}

}  // namespace

Kernel Conv::Cpu(const Plan& plan, const CpuDevice& cpu) {
  if (HasNoProducts(plan.conv)) return PrepareWithoutProducts(plan, cpu);
  if (const std::optional<int64_t> points = ChooseWinograd(plan.conv, ConvUse::kChangingFilters)) {
    return PrepareWinogradConv(plan.conv, *points, cpu);
  }
  return IsPlainProduct(plan.conv) ? PreparePlainProduct(plan, cpu)
                                   : PrepareDirectConv(plan.conv, cpu);
}

std::optional<Kernel> PrepareInputGradient(const Convolution& conv, const CpuDevice& cpu) {
  return PrepareDirectInputGradient(conv, cpu);
}

Kernel ConvGradient::Cpu(const Plan& plan, const CpuDevice& cpu) {
  const bool with_dx = plan.wanted.dx.has_value();
  return WithBiasGradient(plan,
                          HasNoProducts(plan.conv)
                              ? PrepareZeroGradients(plan.conv, with_dx, cpu)
                              : PrepareFilterAndInputGradients(plan.conv, with_dx, cpu),
                          cpu);
}

}  // namespace doppio::ops
