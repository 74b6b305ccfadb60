#include "doppio/kernels/conv/layer_cuda.h"

#include "doppio/kernels/conv/cudnn.h"
#include "doppio/kernels/conv/window_kernels.h"
#include "doppio/kernels/conv/window_matrix_cuda.h"
#include "doppio/kernels/gemm/epilogue_cuda.h"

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

std::optional<Kernel> PreparePaddedCudnn(ConvPass pass, const Convolution& conv,
                                         const CudaDevice& gpu) {
  const std::optional<Convolution> padded = WithPaddedInput(conv);
  std::optional<Kernel> cudnn = PrepareCudnn(pass, padded.value_or(conv), gpu);
  if (!cudnn || !padded) return cudnn;
  Chain chain;
  const Slot copy = TemporaryFloats(chain, padded->input().shape());
  if (pass == ConvPass::kInputGradient) {
    chain.Add(*cudnn, {In(0), In(1)}, {copy});
    chain.Add(PreparePadding(conv.window, padded->window, /*removes=*/true), {copy}, {Out(0)});
  } else {
    chain.Add(PreparePadding(conv.window, padded->window, /*removes=*/false), {In(0)}, {copy});
    chain.Add(*cudnn, {copy, In(1)}, {Out(0)});
  }
  return chain.Finish(cudnn->name);
}

// Whether X is its own window matrix.
bool IsOneProduct(const Convolution& conv) {
  return conv.window.channels_last && conv.groups == 1 &&
         std::ranges::all_of(conv.window.extents, [](const Extent& e) {
           return e.kernel == 1 && e.stride == 1 && e.pad_begin == 0 && e.out == e.in;
         });
}

// (X, W) -> (the sums)
Kernel PrepareConvSums(const Convolution& conv, DType filter_type, const CudaDevice& gpu) {
  if (conv.empty()) return PrepareZeros(conv.output().elements() * sizeof(float), gpu);
  if (IsOneProduct(conv)) {
    GemmParams gemm = GemmParams::Dense(conv.output().outer, conv.depth(), conv.filters,
                                        /*transpose_a=*/false, /*transpose_b=*/true);
    gemm.b.dtype = filter_type;
    return PrepareGemm(gemm, gpu);
  }
  // From operands of 16 bits, cuDNN's legacy interface only gives results of 16 bits.
  return filter_type == DType::kFloat32
             ? PrepareConvPass(ConvPass::kForward, conv, gpu)
             : PrepareWindowProducts(ConvPass::kForward, conv, gpu, filter_type);
}

bool FitsDepthwiseKernel(const Convolution& conv) {
  return !conv.empty() && conv.window.channels_last && conv.groups > 1 &&
         conv.groups == conv.window.channels && conv.groups == conv.filters &&
         conv.groups <= cuda::kMaxDepthwiseChannels && conv.depth() <= cuda::kMaxDepthwiseTaps;
}

Kernel PrepareDepthwiseLayer(const ConvLayer& layer, const EpilogueTerms& terms) {
  const Window& window = layer.conv.window;
  const cuda::ConvWindows windows = {.channels_last = true,
                                     .images = window.batch,
                                     .groups = window.channels,
                                     .channels = 1,
                                     .extents = window.ThreeExtents()};
  return {"depthwise", [=](const Buffers& io) {
            cuda::DepthwiseConv(QueueOf(io), windows, io.in<float>(0),
                                {io.inputs[1], StorageOf(layer.filter_type)}, terms.In(io),
                                io.out<float>(0) + layer.first_channel, layer.conv.other_channels);
          }};
}

}  // namespace

Kernel PrepareConvPass(ConvPass pass, const Convolution& conv, const CudaDevice& gpu) {
  Kernel own = PrepareWindowProducts(pass, conv, gpu);
  const std::optional<Kernel> cudnn = PreparePaddedCudnn(pass, conv, gpu);
  if (!cudnn) return own;
  // An array that the caller has lent may start at any element.
  return {cudnn->name,
          [library = cudnn->run, own = own.run](const Buffers& io) {
            (IsAlignedForCudnn(io) ? library : own)(io);
          },
          std::max(cudnn->scratch_bytes, own.scratch_bytes)};
}

Kernel PrepareConvLayer(const ConvLayer& layer, const CudaDevice& gpu) {
  const Convolution& conv = layer.conv;
  const EpilogueTerms terms = {layer.scale, layer.shift, layer.residual, layer.clamp};
  Kernel kernel = FitsDepthwiseKernel(conv)
                      ? PrepareDepthwiseLayer(layer, terms)
                      : FollowedByEpilogue(PrepareConvSums(conv, layer.filter_type, gpu), terms,
                                           conv.output(), layer.first_channel, conv.other_channels);
  if (layer.filter_type != DType::kFloat32) kernel.operand_type = layer.filter_type;
  return kernel;
}

}  // namespace doppio::ops
