#include "doppio/operators/winograd/winograd.h"

#include "doppio/operators/common/chain.h"

namespace doppio::ops {

Kernel PrepareWinogradConv(const Convolution& conv, int64_t points, const CpuDevice& cpu) {
  return Rewired(PrepareWinograd(conv, points, {conv.Filters(), /*plain=*/true}, Clamp(), cpu),
                 {Chain::In(0), Chain::In(1), Chain::None(), Chain::In(2)}, {Chain::Out(0)});
}

Kernel PrepareWinogradGradients(const Convolution& conv, int64_t points, bool with_dx,
                                const CpuDevice& cpu) {
  Chain chain;
  const Kernel dw = PrepareWinogradFilterGradient(conv, points, cpu);
  chain.Add(dw, {Chain::In(0), Chain::In(2)}, {Chain::Out(0)});
  if (with_dx) {
    const WinogradFilters reversed = {conv.Filters().Reversed(), /*plain=*/true};
    Kernel dx = PrepareWinograd(conv.Reversed(), points, reversed, Clamp(), cpu);
    dx.saved_flops += conv.Flops() - conv.Reversed().Flops();  // It is counted as the forward pass.
    chain.Add(std::move(dx), {Chain::In(2), Chain::In(1)}, {Chain::Out(1)});
  }
  return chain.Finish(dw.name);
}

}  // namespace doppio::ops
