#include "doppio/compiler/fused/elementwise_chain.h"

#include "doppio/operators/elementwise/binary.h"

namespace doppio::ops {
namespace {

using ChainLink = ElementwiseChain::Link;
using ChainStage = std::function<void(const Buffers& io, const float* from, float* to)>;

// Nothing, unless the link keeps the shape `x` and its operand has one unbroken run of x's axes.
std::optional<PeriodicLink> AsPeriodic(const ChainLink& link, const Shape& x) {
  if (link.result.elements() != x.elements()) return std::nullopt;
  const Shape& operand = link.operand;
  if (operand.elements() == 1) return {{link.action, link.input, 1, x.elements(), link.clamp}};
  int begin = 0;
  int end = operand.rank();
  while (operand[begin] == 1) ++begin;
  while (operand[end - 1] == 1) --end;
  const int lead = link.result.rank() - operand.rank();
  if (operand.Before(end).From(begin) != link.result.Before(lead + end).From(lead + begin))
    return std::nullopt;
  // The loop restarts with each period or repetition, which only long ones repay.
  constexpr int64_t kShortestLoop = 16;
  const int64_t repeat = link.result.From(lead + end).elements();
  if ((repeat == 1 ? operand.elements() : repeat) < std::min(kShortestLoop, x.elements()))
    return std::nullopt;
  return {{link.action, link.input, operand.elements(), repeat}};
}

// One link on its own, with the kernel of the operator that it came from.
ChainStage PrepareBroadcast(const ChainLink& link, const Shape& x, const CpuDevice& cpu) {
  using enum Arithmetic;
  constexpr std::array kByAction = {kAdd, kAdd, kSub, kMul, kDiv, kSub, kDiv, kAdd};
  const bool mirrored =
      link.action == ElementwiseChain::kSubFrom || link.action == ElementwiseChain::kDivInto;
  Broadcast shapes = {DType::kFloat32, x, link.operand, link.result};
  if (mirrored) std::swap(shapes.a, shapes.b);
  return [kernel = PrepareBinary(kByAction[link.action], shapes, cpu), input = link.input,
          mirrored](const Buffers& io, const float* from, float* to) {
    std::array<const void*, 2> operands = {from, io.inputs[input]};
    if (mirrored) std::swap(operands[0], operands[1]);
    kernel.run({operands, std::array<void*, 1>{to}});
  };
}

}  // namespace

ElementwiseChain::Action ElementwiseChain::Mirrored(Action action) {
  return std::array{kClamp, kAdd, kSubFrom, kMul, kDivInto, kSub, kDiv, kSum}[action];
}

void ElementwiseChain::Describe(Schema& op) {
  op.Input("X", kFloat32, "Any shape.");
  op.AnyInputs("operands", kFloat32, "One for each action but Relu.");
  op.Output("Y", "Of the shape that they all broadcast to.").InPlace({0});
  op.Arg("actions", actions,
         "0 Relu, 1 +, 2 -, 3 *, 4 /; with the operand first, 5 - and 6 /; 7 Sum.")
      .Between(kClamp, kSum);
}

ElementwiseChain::Params ElementwiseChain::Infer(Specs& io) const {
  Require(actions.size() <= kMaxActions, "has {} actions, but may have at most {}", actions.size(),
          kMaxActions);
  Shape shape = io.input(0).shape;
  Params params = {0, shape};
  int input = 0;
  for (const int64_t action : actions) {
    if (action == kClamp) {
      params.links.push_back({kClamp, 0, {}, shape, {.low = 0}});
      continue;
    }
    const InputSpec operand = io.input(++input);
    if (action == kSum) RequireSpec(operand, {DType::kFloat32, shape});
    const std::optional<Shape> result = BroadcastShape(shape, operand.shape);
    Require(result.has_value(), "{} does not broadcast with {}", operand, shape);
    shape = *result;
    params.links.push_back({static_cast<Action>(action), input, operand.shape, shape});
  }
  // Starting from the larger of the first two inputs spares a pass.
  if (Link& link = params.links[0]; link.operand.elements() > params.first_shape.elements()) {
    std::swap(params.first_input, link.input);
    std::swap(params.first_shape, link.operand);
    link.action = Mirrored(link.action);
  }
  io.SetOutput(0, DType::kFloat32, shape);
  return params;
}

double ElementwiseChain::Flops(const Params& params) {
  double flops = 0;
  for (const Link& link : params.links) flops += static_cast<double>(link.result.elements());
  return flops;
}

// As a rule there is one stage. A link that broadcasts in some other way is a stage of its own.
Kernel ElementwiseChain::Cpu(const Params& params, const CpuDevice& cpu) {
  // With where each writes: an offset into the scratch while the value has yet to grow, then Y.
  std::vector<std::pair<ChainStage, std::optional<size_t>>> stages;
  size_t scratch_bytes = 0;
  Shape shape = params.first_shape;
  for (auto link = params.links.begin(); link != params.links.end();) {
    std::vector<PeriodicLink> links;
    for (; link != params.links.end(); ++link) {
      const std::optional<PeriodicLink> periodic = AsPeriodic(*link, shape);
      if (!periodic) break;
      links.push_back(*periodic);
    }
    auto& [stage, offset] = stages.emplace_back();
    if (links.empty()) {
      stage = PrepareBroadcast(*link++, shape, cpu);
    } else {
      stage = std::bind_front(ChooseChainFunction(), links, shape.elements());
    }
    shape = std::prev(link)->result;
    if (shape.elements() == params.links.back().result.elements()) continue;
    offset = scratch_bytes;
    scratch_bytes += internal::AlignUp(shape.elements() * sizeof(float));
  }
  const auto run = [stages, first = params.first_input](const Buffers& io) {
    const float* from = io.in<float>(first);
    for (const auto& [stage, offset] : stages) {
      float* to = offset ? reinterpret_cast<float*>(io.scratch + *offset) : io.out<float>(0);
      stage(io, from, to);
      from = to;
    }
  };
  return {stages.size() == 1 ? "chain" : "chain in stages", run, scratch_bytes};
}

}  // namespace doppio::ops
