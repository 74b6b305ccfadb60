#include "doppio/compiler/fused/elementwise_chain.h"
#include "doppio/compiler/fused/elementwise_chain_kernels.h"
#include "doppio/kernels/cuda/host.h"

namespace doppio::ops {
namespace {

using cuda::ChainJob;

static_assert(ChainJob::kMaxAxes == Shape::kMaxRank &&
              ChainJob::kMaxLinks == ElementwiseChain::kMaxActions + 1);

// Gives the job the axes of `y`, with neighbours merged where every operand treats them alike.
// `operands` has a shape for each link.
void SetChainAxes(const Shape& y, const std::vector<Shape>& operands, ChainJob& job) {
  uint64_t previous = 0;
  for (int from_end = 1; from_end <= y.rank(); ++from_end) {
    int64_t size = y[y.rank() - from_end];
    if (size == 1) continue;
    uint64_t holders = 0;
    for (size_t i = 0; i < operands.size(); ++i) {
      const int axis = operands[i].rank() - from_end;
      if (axis >= 0 && operands[i][axis] != 1) holders |= uint64_t{1} << i;
    }
    if (std::exchange(previous, holders) == holders) size *= job.sizes[--job.rank].divisor();
    for (size_t i = 0; i < operands.size(); ++i)
      job.links[i].axes |= (holders >> i & 1) << job.rank;
    job.sizes[job.rank++] = cuda::Divider(size);
  }
}

}  // namespace

Kernel ElementwiseChain::Cuda(const Params& params, const CudaDevice&) {
  using To = ChainJob::Action;
  constexpr std::array kByAction = {To::kClamp, To::kAdd,     To::kSub,     To::kMul,
                                    To::kDiv,   To::kSubFrom, To::kDivInto, To::kAdd};
  const Shape& y = params.links.back().result;
  ChainJob plan = {.elements = y.elements(), .link_count = 1, .links = {{.action = To::kLoad}}};
  std::vector<Shape> operands = {params.first_shape};
  std::vector<int> inputs = {params.first_input};
  for (const Link& link : params.links) {
    plan.links[plan.link_count++] = {
        .action = kByAction[link.action], .low = link.clamp.low, .high = link.clamp.high};
    operands.push_back(link.operand);
    inputs.push_back(link.input);
  }
  SetChainAxes(y, operands, plan);
  return {"chain", [plan, inputs](const Buffers& io) {
            ChainJob job = plan;
            for (size_t i = 0; i < inputs.size(); ++i)
              job.links[i].operand = io.in<float>(inputs[i]);
            job.y = io.out<float>(0);
            cuda::RunChain(QueueOf(io), job);
          }};
}

}  // namespace doppio::ops
