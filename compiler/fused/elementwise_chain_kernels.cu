// A thread takes one pack through all the links, in registers.
#include "doppio/compiler/fused/elementwise_chain_kernels.h"
#include "doppio/kernels/cuda/map.cuh"

namespace doppio::ops::cuda {
namespace {

using Floats = Pack<float>;

class ChainOfPack {
 public:
  explicit ChainOfPack(const ChainJob& job) : job_(job) {}

  __device__ __forceinline__ void operator()(PackRange<float> at) const {
    using enum ChainJob::Action;
    Floats x = {};
#pragma unroll 1
    for (int i = 0; i < job_.link_count; ++i) {
      const ChainJob::Link& link = job_.links[i];
      const Floats operand = link.action == kClamp ? Floats{} : Fetch(link, at);
      const auto apply = [&](const auto& function) { x = MapPack(function, x, operand); };
      switch (link.action) {  // clang-format off
        case kLoad: x = operand; break;
        case kAdd: apply([](float a, float b) { return a + b; }); break;
        case kSub: apply([](float a, float b) { return a - b; }); break;
        case kMul: apply([](float a, float b) { return a * b; }); break;
        case kDiv: apply([](float a, float b) { return a / b; }); break;
        case kSubFrom: apply([](float a, float b) { return b - a; }); break;
        case kDivInto: apply([](float a, float b) { return b / a; }); break;
        case kClamp:  // A NaN stays a NaN.
          apply([&](float a, float) { return a <= link.low ? link.low : a > link.high ? link.high : a; });
      }  // clang-format on
    }
    at.Store(x, job_.y);
  }

 private:
  __device__ __forceinline__ int64_t OffsetIn(const ChainJob::Link& link, int64_t position) const {
    int64_t offset = 0;
    int64_t stride = 1;
#pragma unroll 1
    for (int axis = 0; link.axes >> axis != 0; ++axis) {
      const Divider::Result split = job_.sizes[axis].Divide(position);
      position = split.quotient;
      if ((link.axes >> axis & 1) == 0) continue;
      offset += split.remainder * stride;
      stride *= job_.sizes[axis].divisor();
    }
    return offset;
  }

  __device__ __forceinline__ Floats Fetch(const ChainJob::Link& link, PackRange<float> at) const {
    if (link.axes + 1 == 1U << job_.rank) return at.Load(link.operand);
    const int64_t first = OffsetIn(link, at.index);
    const Divider& row = job_.sizes[0];
    if (row.Divide(at.index).remainder + at.count <= row.divisor()) {
      return (link.axes & 1) == 0 ? Floats::Filled(link.operand[first])
                                  : PackRange<float>{first, at.count}.Load(link.operand);
    }
    return Floats::Of([&](int e) {
      return link.operand[e > 0 && e < at.count ? OffsetIn(link, at.index + e) : first];
    });
  }

  ChainJob job_;
};

}  // namespace

void RunChain(const Queue& queue, const ChainJob& job) {
  Map<float>(queue, job.elements, ChainOfPack(job));
}

}  // namespace doppio::ops::cuda
