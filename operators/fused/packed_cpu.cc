#include "doppio/operators/fused/depthwise.h"
#include "doppio/operators/fused/packed.h"
#include "doppio/operators/strips/grid.h"
#include "doppio/operators/winograd/winograd.h"

namespace doppio::ops {
namespace {

Kernel PrepareDepthwise(const PackedConv::Plan& plan) {
  const Window& window = plan.conv.window;
  return {"depthwise",
          [plan, down = window.extents[0], across = window.extents[1], channels = window.channels,
           convolve = ChooseDepthwise(window.extents[1])](const Buffers& io) {
            const int64_t length = across.out * channels;
            ParallelForDynamic(
                plan.conv.window.batch * down.out, length * plan.conv.taps(), [&](Share share) {
                  for (int64_t row = share.begin; row < share.end; ++row) {
                    const float* image =
                        io.in<float>(0) + row / down.out * down.in * across.in * channels;
                    convolve({down, across, channels, row % down.out, image, 0, io.in<float>(1),
                              EpilogueOf(io, plan.clamp).From(0, row * length),
                              io.out<float>(0) + row * length});
                  }
                });
          }};
}

Kernel PrepareWhole(const PackedConv::Plan& plan, const CpuDevice& cpu) {
  if (IsDepthwise(plan.conv)) return PrepareDepthwise(plan);
  if (const std::optional<int64_t> points = ChooseWinograd(plan.conv, ConvUse::kFrozenFilters)) {
    return PrepareWinograd(plan.conv, *points, {plan.conv.Filters(), /*plain=*/false}, plan.clamp,
                           cpu);
  }
  const int64_t channels = plan.conv.filters + plan.conv.other_channels;
  return PrepareDirect(plan.conv, OutputStrides::Of(plan.conv.window, channels, &Extent::out),
                       plan.clamp, cpu);
}

}  // namespace

Kernel PackedConv::Cpu(const Plan& plan, const CpuDevice& cpu) {
  Kernel kernel = PrepareWhole(plan, cpu);
  if (plan.conv.other_channels == 0) return kernel;
  const ChannelView y = plan.conv.output();
  kernel.run = [first = plan.first_channel,
                elements = y.outer * (y.channels + plan.conv.other_channels),
                own = std::move(kernel.run)](const Buffers& io) {
    const float* others = io.in<float>(kResidual);
    if (others != nullptr && others != io.outputs[0])
      std::copy_n(others, elements, io.out<float>(0));
    own({io.inputs.first(kResidual), std::array<void*, 1>{io.out<float>(0) + first}, io.scratch,
         io.packed});
  };
  return kernel;
}

Kernel PackedFC::Cpu(const Plan& plan, const CpuDevice& cpu) {
  return {"packed",
          [g = plan.gemm, clamp = plan.clamp, cpu, multiply = ChooseMultiply()](const Buffers& io) {
            MultiplyInParallel(multiply,
                               {g.m,
                                g.n,
                                {io.in<float>(0), g.k, g.k},
                                io.in<float>(1),
                                io.out<float>(0),
                                g.n,
                                EpilogueOf(io, clamp)},
                               cpu.threads);
          }};
}

}  // namespace doppio::ops
