// Chooses how to convolve, by shape alone.
#include "doppio/operators/conv/algorithms.h"
#include "doppio/operators/elementwise/binary.h"
#include "doppio/operators/linear/gemm.h"

namespace doppio::ops {
namespace {

bool HasNoProducts(const Convolution& conv) {
  return conv.input().elements() == 0 || conv.output().elements() == 0;
}

// With a 1x1 filter, each NCHW image is a matrix that W multiplies where it lies. That spares the
// direct kernel's two reorders, which matter once the images are large beside the filters.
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

Kernel PreparePlainProduct(const Conv::Plan& plan) {
  const ChannelView x = plan.conv.input();
  const ChannelView y = plan.conv.output();
  Chain chain;
  const Kernel product = PrepareGemm({y.channels, x.channels, y.inner});
  chain.Add(product, {Chain::In(1), Chain::In(0)}, {Chain::Out(0)});
  if (plan.bias) {
    const Shape image = {y.channels, y.inner};
    chain.Add(PrepareBinary(Arithmetic::kAdd, {DType::kFloat32, image, y.channel_shape(), image}),
              {Chain::Out(0), Chain::In(2)}, {Chain::Out(0)});
  }
  Kernel kernel = chain.Finish(product.name);
  kernel.run = [x, y, one_image = std::move(kernel.run)](const Buffers& io) {
    for (int64_t n = 0; n < x.outer; ++n) {
      const std::array<const void*, 3> inputs = {io.in<float>(0) + n * x.channels * x.inner,
                                                 io.in<float>(1), io.in<float>(2)};
      const std::array<void*, 1> outputs = {io.out<float>(0) + n * y.channels * y.inner};
      one_image({inputs, outputs, io.scratch});
    }
  };
  return kernel;
}

}  // namespace

Kernel Conv::Cpu(const Plan& plan, const CpuDevice&) {
  if (HasNoProducts(plan.conv)) {
    const ChannelView y = plan.conv.output();
    if (!plan.bias) return PrepareZeros(y.elements() * sizeof(float));
    return Rewired(PrepareRepeat(DType::kFloat32, y.channel_shape(), y.shape()), {Chain::In(2)},
                   {Chain::Out(0)});
  }
  return IsPlainProduct(plan.conv) ? PreparePlainProduct(plan) : PrepareDirect(plan);
}

Kernel ConvGradient::Cpu(const Plan& plan, const CpuDevice&) {
  const Convolution& conv = plan.conv;
  Chain chain;
  // oneDNN would sum db in float32, which over a large batch misses the promised accuracy.
  if (const auto db = plan.wanted.db) {
    chain.Add(PrepareReduction(plan.BiasGradient()), {Chain::In(2)}, {Chain::Out(*db)});
  }
  if (!HasNoProducts(conv)) {
    const std::string name = AddDirectGradients(chain, plan);
    return chain.Finish(name);
  }
  chain.Add(PrepareZeros(conv.filters * conv.taps() * sizeof(float)), {}, {Chain::Out(0)});
  if (const auto dx = plan.wanted.dx) {
    chain.Add(PrepareZeros(conv.input().elements() * sizeof(float)), {}, {Chain::Out(*dx)});
  }
  return chain.Finish("zeros");
}

}  // namespace doppio::ops
