// Chooses how to convolve, by shape alone.
#include "doppio/operators/conv/algorithms.h"
#include "doppio/operators/conv/parts.h"
#include "doppio/operators/elementwise/binary.h"
#include "doppio/operators/linear/gemm.h"
#include "doppio/operators/winograd/winograd.h"

namespace doppio::ops {
namespace {

// Runs `kernel` on one part of the batch after another. X is its first input and Y its output.
Kernel InParts(Kernel kernel, const Convolution& part, int64_t batch) {
  if (part.window.batch == batch) return kernel;
  kernel.run = [parts = batch / part.window.batch, x = part.input().elements(),
                y = part.output().elements(), one_part = std::move(kernel.run)](const Buffers& io) {
    for (int64_t i = 0; i < parts; ++i) {
      const std::array<const void*, 3> inputs = {io.in<float>(0) + i * x, io.in<float>(1),
                                                 io.in<float>(2)};
      const std::array<void*, 1> outputs = {io.out<float>(0) + i * y};
      one_part({inputs, outputs, io.scratch, io.packed});
    }
  };
  return kernel;
}

// One of the fewest equal parts of the batch whose reordered copies take a bounded memory. oneDNN
// also keeps one float32 sum for each weight's gradient, which over more pixels would drift.
Convolution PartOf(Convolution conv) {
  constexpr int64_t kMaxPixels = 1 << 17;
  constexpr int64_t kMaxElements = 16 << 20;
  const int64_t batch = conv.window.batch;
  const int64_t elements = (InWholeStrips(conv.window.channels) * conv.window.Product(&Extent::in) +
                            InWholeStrips(conv.filters) * conv.window.Product(&Extent::out));
  int64_t& images = conv.window.batch;
  images = std::clamp<int64_t>(
      std::min(kMaxPixels / conv.window.Product(&Extent::out), kMaxElements / elements), 1, batch);
  while (batch % images != 0) --images;
  return conv;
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
  Convolution image = plan.conv;
  image.window.batch = 1;
  return InParts(chain.Finish(product.name), image, x.outer);
}

// (X, W, dY) -> (dW, and dX if wanted)
Kernel PrepareDirectGradientsInParts(const Convolution& whole, bool with_dx, const CpuDevice& cpu) {
  const int64_t batch = whole.window.batch;
  const Convolution conv = PartOf(whole);
  Kernel kernel = PrepareDirectGradients(conv, with_dx);
  if (conv.window.batch == batch) return kernel;

  const Shape filters = {conv.filters, conv.taps()};
  const size_t offset = internal::AlignUp(kernel.scratch_bytes);
  kernel.scratch_bytes = offset + filters.elements() * sizeof(float);
  kernel.run = [offset, with_dx, parts = batch / conv.window.batch, x = conv.input().elements(),
                y = conv.output().elements(), one_part = std::move(kernel.run),
                add = PrepareBinary(Arithmetic::kAdd, {DType::kFloat32, filters, filters, filters},
                                    cpu)](const Buffers& io) {
    for (int64_t part = 0; part < parts; ++part) {
      void* dw = part == 0 ? io.outputs[0] : io.scratch + offset;
      const std::array<const void*, 3> inputs = {io.in<float>(0) + part * x, io.inputs[1],
                                                 io.in<float>(2) + part * y};
      const std::array<void*, 2> outputs = {dw, with_dx ? io.out<float>(1) + part * x : nullptr};
      one_part({inputs, outputs, io.scratch, io.packed});
      const std::array<const void*, 2> terms = {io.outputs[0], dw};
      if (part > 0) add.run({terms, io.outputs.first(1)});
    }
  };
  return kernel;
}

// The same.
Kernel PrepareFilterAndInputGradients(const Convolution& conv, bool with_dx, const CpuDevice& cpu) {
  const std::optional<int64_t> points = ChooseWinograd(conv, ConvUse::kChangingFilters);
  return points ? PrepareWinogradGradients(conv, *points, with_dx, cpu)
                : PrepareDirectGradientsInParts(conv, with_dx, cpu);
}

}  // namespace

Kernel Conv::Cpu(const Plan& plan, const CpuDevice& cpu) {
  if (HasNoProducts(plan.conv)) return PrepareWithoutProducts(plan, cpu);
  if (const std::optional<int64_t> points = ChooseWinograd(plan.conv, ConvUse::kChangingFilters)) {
    return PrepareWinogradConv(plan.conv, *points, cpu);
  }
  if (IsPlainProduct(plan.conv)) return PreparePlainProduct(plan, cpu);
  const Convolution part = PartOf(plan.conv);
  return InParts(PrepareDirect({part, plan.bias}), part, plan.conv.window.batch);
}

std::optional<Kernel> PrepareInputGradient(const Convolution& conv, const CpuDevice&) {
  const Convolution part = PartOf(conv);
  Kernel kernel = PrepareDirectInputGradient(part);
  kernel.run = [parts = conv.window.batch / part.window.batch, x = part.input().elements(),
                y = part.output().elements(), one_part = std::move(kernel.run)](const Buffers& io) {
    for (int64_t i = 0; i < parts; ++i) {
      const std::array<const void*, 2> inputs = {io.inputs[0], io.in<float>(1) + i * y};
      const std::array<void*, 1> outputs = {io.out<float>(0) + i * x};
      one_part({inputs, outputs, io.scratch, io.packed});
    }
  };
  return kernel;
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
