#include "doppio/kernels/gemm/epilogue_cuda.h"

#include "doppio/kernels/cuda/host.h"

namespace doppio::ops {

Kernel FollowedByEpilogue(const Kernel& product, const EpilogueTerms& terms, const ChannelView& y,
                          int64_t first_channel, int64_t other_channels) {
  const bool sums_fit_y = !terms.residual && other_channels == 0;
  if (sums_fit_y && !terms.shift && !terms.clamp) return product;
  const auto apply = [=](const Buffers& io) {
    cuda::ApplyEpilogue(QueueOf(io), y.outer, y.channels, y.inner, io.in<float>(0), terms.In(io),
                        io.out<float>(0) + first_channel, other_channels);
  };
  Chain chain;
  const Slot sums = sums_fit_y ? Out(0) : TemporaryFloats(chain, y.shape());
  chain.Add(product, {In(0), In(1)}, {sums});
  chain.Add({"epilogue", apply}, {sums, Chain::None(), In(2), In(3), In(4)}, {Out(0)});
  return chain.Finish(product.name);
}

}  // namespace doppio::ops
