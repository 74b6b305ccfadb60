#include "doppio/kernels/conv/cudnn.h"
#include "doppio/operators/conv/conv_kernels.h"
#include "doppio/operators/conv/devices.h"

namespace doppio::ops {
namespace {

// cuDNN pads both sides equally. Where that would change the size of Y, it gets a padded copy of X,
// and this returns the convolution of that copy.
std::optional<Convolution> WithPaddedInput(Convolution conv) {
  bool needed = false;
  for (Extent& e : conv.window.extents) {
    const int64_t spare = e.in + 2 * e.pad_begin - e.span();
    needed = needed || spare < 0 || spare / e.stride + 1 != e.out;
    e.in = e.reach();
    e.pad_begin = e.pad_end = 0;
  }
  return needed ? std::optional(conv) : std::nullopt;
}

// (X) -> (its padded copy), or the other way.
Kernel PreparePadding(const Window& plain, const Window& padded, bool removes) {
  const auto image = [](const Window& window) {
    return cuda::ImageIndexer(window.planes(), window.ThreeExtents(), &Extent::in, window.inner());
  };
  const std::array<Extent, 3> e = plain.ThreeExtents();
  const int64_t sign = removes ? -1 : 1;
  const std::array shift = {sign * e[0].pad_begin, sign * e[1].pad_begin, sign * e[2].pad_begin};
  return {"pad", [shift, from = image(removes ? padded : plain),
                  to = image(removes ? plain : padded)](const Buffers& io) {
            cuda::CopyShifted(QueueOf(io), from, io.in<float>(0), shift, to, io.out<float>(0));
          }};
}

}  // namespace

std::optional<Kernel> PreparePass(ConvPass pass, const Convolution& conv, bool bias,
                                  const CudaDevice& gpu) {
  const std::optional<Convolution> padded = WithPaddedInput(conv);
  const std::optional<Kernel> cudnn = PrepareCudnn(pass, padded.value_or(conv), gpu);
  if (!cudnn) return std::nullopt;
  Chain chain;
  const Slot copy = chain.Temporary(padded ? padded->input().elements() * sizeof(float) : 0);
  if (!padded) {
    chain.Add(*cudnn, {In(0), In(1)}, {Out(0)});
  } else if (pass == ConvPass::kInputGradient) {
    chain.Add(*cudnn, {In(0), In(1)}, {copy});
    chain.Add(PreparePadding(conv.window, padded->window, /*removes=*/true), {copy}, {Out(0)});
  } else {
    chain.Add(PreparePadding(conv.window, padded->window, /*removes=*/false), {In(0)}, {copy});
    chain.Add(*cudnn, {copy, In(1)}, {Out(0)});
  }
  if (bias) AddBias(chain, conv.output(), gpu);
  return chain.Finish(cudnn->name);
}

std::optional<Kernel> ConvForward::Cuda(const ConvParams& params, const CudaDevice& gpu) {
  return PrepareConv(params, gpu);
}

std::optional<Kernel> ConvBackward::Cuda(const ConvGradientParams& params, const CudaDevice& gpu) {
  return PrepareConvGradient(params, gpu);
}

}  // namespace doppio::ops
