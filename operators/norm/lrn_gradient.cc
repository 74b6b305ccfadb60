#include "doppio/kernels/compose/toolkit_for.h"
#include "doppio/operators/norm/lrn.h"

namespace doppio::ops {
namespace {

// The mean over the channels around each element is a pooling along them.
Pooling NearbyChannels(const LRN::Params& params) {
  const int64_t channels = params.x.channels;
  const Extent extent = {channels, channels,     2 * params.reach + 1, 1,
                         1,        params.reach, params.reach};
  return {{/*channels_last=*/true, params.x.outer, params.x.inner, {extent}},
          /*max=*/false,
          /*count_include_pad=*/true};
}

}  // namespace

Kernel LRNGradient::Prepare(const LRN::Params& params, const Kernel& forward,
                            const Toolkit& tools) {
  const Shape x = params.x.shape();
  Chain chain;
  const Slot ratio = TemporaryFloats(chain, x);
  const Slot scale = TemporaryFloats(chain, x);
  const Slot nearby = TemporaryFloats(chain, x);
  const float factor = 2 * params.beta * params.weight * static_cast<float>(2 * params.reach + 1);
  chain.Add(forward, {In(0)}, {ratio, scale});
  chain.Add(tools.Map(formula::LrnRatio(), x), {In(2), ratio, scale}, {ratio});
  chain.Add(tools.Pool(NearbyChannels(params)), {ratio}, {nearby});
  chain.Add(tools.Map(formula::LrnGradient{.beta = params.beta, .factor = factor}, x),
            {In(2), In(0), scale, nearby}, {Out(0)});
  return chain.Finish("windows");
}

Kernel LRNGradient::Cpu(const LRN::Params& params, const CpuDevice& cpu) {
  return Prepare(params, LRN::Cpu(params, cpu), ToolkitFor(cpu, formula::NormFormulas()));
}

}  // namespace doppio::ops
