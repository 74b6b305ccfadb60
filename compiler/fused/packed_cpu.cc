#include "doppio/compiler/fused/depthwise.h"
#include "doppio/compiler/fused/packed.h"
#include "doppio/kernels/conv/bfloat16.h"
#include "doppio/kernels/winograd/winograd.h"

namespace doppio::ops {
namespace {

constexpr int64_t kLargeImageSide = 240;
constexpr int64_t kMostWeightsToTransformAhead = 256 << 10;

// Threads take rows. A long one, as of audio, is cut into pieces.
Kernel PrepareDepthwise(const PackedConv::Params& params) {
  constexpr int64_t kPiece = 252;
  const Window& window = params.conv.window;
  const Extent down = window.ThreeExtents()[1];
  const Extent across = window.extents.back();
  const int64_t pieces = internal::CeilDiv(across.out, kPiece);
  const auto convolve_piece = [=, clamp = params.clamp, channels = window.channels,
                               convolve = ChooseDepthwise(across)](const Buffers& io, int64_t row,
                                                                   int64_t first) {
    Extent piece = across;
    piece.out = std::min(kPiece, across.out - first);
    piece.pad_begin -= first * across.stride;
    const float* image = io.in<float>(0) + row / down.out * down.in * across.in * channels;
    const int64_t offset = (row * across.out + first) * channels;
    convolve({down, piece, channels, row % down.out, image, 0, io.in<float>(1),
              EpilogueOf(io, clamp).From(0, offset), io.out<float>(0) + offset});
  };
  const int64_t work = std::min(kPiece, across.out) * window.channels * params.conv.depth();
  return {"depthwise", [=, rows = window.batch * down.out](const Buffers& io) {
            ParallelForDynamic(rows * pieces, work, [&](Share share) {
              for (int64_t i = share.begin; i < share.end; ++i)
                convolve_piece(io, i / pieces, i % pieces * kPiece);
            });
          }};
}

Kernel PrepareWhole(const PackedConv::Params& params, const CpuDevice& cpu) {
  if (params.conv.input().elements() == 0) return PrepareEmptyConv(params.conv, params.clamp);
  if (params.filter_type == DType::kBFloat16)
    return PrepareBFloat16Conv(params.conv, params.clamp, cpu);
  if (IsDepthwise(params.conv)) return PrepareDepthwise(params);
  if (const std::optional<int64_t> points =
          ChooseWinograd(ConvPass::kForward, params.conv, ConvUse::kFrozenFilters))
    return PrepareWinograd(params.conv, *points, params.clamp, cpu);
  const int64_t channels = params.conv.filters + params.conv.other_channels;
  Kernel direct =
      PrepareDirect(params.conv, OutputStrides::Of(params.conv.window, channels, &Extent::out),
                    params.clamp, cpu);
  // If larger images would need transformed filters, they are made now, so that no later call
  // waits. Large ones are not: they belong to a net's last layers, whose images seldom grow so
  // much.
  Convolution large = params.conv;
  for (Extent& extent : large.window.extents) extent.in = extent.out = kLargeImageSide;
  if (large.filters * large.depth() > kMostWeightsToTransformAhead) return direct;
  if (const std::optional<int64_t> points =
          ChooseWinograd(ConvPass::kForward, large, ConvUse::kFrozenFilters))
    direct.packing = PrepareWinograd(params.conv, *points, params.clamp, cpu).packing;
  return direct;
}

}  // namespace

Kernel PackedConv::Cpu(const Params& params, const CpuDevice& cpu) {
  Require(!params.on_gpu.plain_weights, "this layer was compiled for a GPU");
  Kernel kernel = PrepareWhole(params, cpu);
  if (params.broadcast) return WithBroadcastResidual(kernel, *params.broadcast, cpu);
  if (params.conv.other_channels == 0) return kernel;
  const ChannelView y = params.conv.output();
  kernel.run = [first = params.first_channel,
                elements = y.outer * (y.channels + params.conv.other_channels),
                own = std::move(kernel.run)](const Buffers& io) {
    const float* others = io.in<float>(kResidual);
    if (others != nullptr && others != io.outputs[0])
      std::copy_n(others, elements, io.out<float>(0));
    own({io.inputs.first(kResidual), std::array<void*, 1>{io.out<float>(0) + first}, io.scratch,
         io.packed});
  };
  return kernel;
}

}  // namespace doppio::ops
