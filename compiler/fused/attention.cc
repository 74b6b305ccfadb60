#include "doppio/compiler/fused/attention.h"

#include <numeric>

#include "doppio/base/name_map.h"
#include "doppio/compiler/fused/attention_cost.h"
#include "doppio/compiler/fused/attention_operands.h"
#include "doppio/operators/elementwise/binary.h"
#include "doppio/operators/elementwise/comparisons.h"
#include "doppio/operators/family.h"
#include "doppio/operators/linear/matmul.h"
#include "doppio/operators/movement/rearrangements.h"
#include "doppio/proto/doppio.pb.h"

namespace doppio::ops {
namespace {

using internal::ParsedOp;

// A part, for one set of shapes.
struct InferredPart {
  const ParsedOp& op;
  std::vector<InputSpec> inputs;
  internal::Inference inference;

  const TensorSpec& output() const { return inference.outputs[0].spec; }
};

std::vector<InferredPart> InferParts(const std::vector<ParsedOp>& ops, const NetDef& net,
                                     const Specs& io) {
  internal::NameMap<TensorSpec> specs;
  for (int i = 0; i < io.input_count(); ++i) specs[net.external_input(i)] = io.input(i);
  std::vector<InferredPart> parts;
  for (const ParsedOp& op : ops) {
    std::vector<internal::InferredInput> inputs;
    for (const std::string& name : op.inputs()) inputs.push_back({{specs.at(name)}});
    InferredPart& part = parts.emplace_back(InferredPart{op, {}, op.Infer(inputs)});
    for (const internal::InferredInput& input : inputs) part.inputs.push_back(input.spec);
    specs[op.outputs()[0]] = part.output();
  }
  return parts;
}

// The values between the parts lie in the scratch. Each has one reader, which may overwrite it.
FusedAttention::Params PartByPart(const std::vector<InferredPart>& parts, const NetDef& net) {
  struct Link {
    decltype(internal::OpEntry::cpu) prepare;
    std::any params;
    std::vector<Slot> inputs;
    Slot output;
  };
  Chain temporaries;
  std::vector<Link> links;
  internal::NameMap<Slot> slots;
  for (int i = 0; i < net.external_input_size(); ++i) slots[net.external_input(i)] = In(i);
  double flops = 0;
  for (const InferredPart& part : parts) {
    std::vector<Slot> inputs;
    std::optional<Slot> output;
    for (int i = 0; i < std::ssize(part.inputs); ++i) {
      inputs.push_back(slots.at(part.op.inputs()[i]));
      if (inputs[i].area == Slot::Area::kScratch && part.op.signature().RunsInPlace(0, i) &&
          part.inputs[i].shape == part.output().shape)
        output = inputs[i];
    }
    if (&part == &parts.back()) output = Out(0);
    if (!output) output = temporaries.Temporary(part.output().bytes());
    slots[part.op.outputs()[0]] = *output;
    flops += part.inference.cost.flops;
    if (part.output().shape.elements() > 0)
      links.push_back({part.op.entry().cpu, part.inference.params, inputs, *output});
  }
  return {flops, [temporaries, links](const CpuDevice& cpu) {
            Chain chain = temporaries;
            for (const Link& link : links)
              chain.Add(link.prepare(link.params, cpu), link.inputs, {link.output});
            return chain.Finish("part by part");
          }};
}

// Whether it multiplies the last two axes, and does not fold others into them or take a vector.
bool MultipliesLastTwoAxes(const InferredPart& product) {
  const int a = product.inputs[0].shape.rank();
  const int b = product.inputs[1].shape.rank();
  const MatMul* plain = product.op.As<MatMul>();
  if (plain == nullptr) return a >= 2 && b >= 2;
  return a == 2 && b == 2 && product.inputs[0].Axis(plain->args.axis_a) == 1 &&
         product.inputs[1].Axis(plain->args.axis_b) == 1;
}

// Nothing, if at these ranks the parts do not compute attention.
std::optional<AttentionOperands> OperandsOf(const std::vector<InferredPart>& parts, const Specs& io,
                                            bool mask_hides) {
  const InferredPart& mapping = parts[parts.size() - 2];
  const InferredPart& product = *std::ranges::find_if(parts, [](const InferredPart& part) {
    return part.op.As<BatchMatMul>() != nullptr || part.op.As<MatMul>() != nullptr;
  });
  const auto [q, k, v] = io.inputs<3>();
  const InputSpec& scores = mapping.inputs[0];
  if (!MultipliesLastTwoAxes(product) || !MultipliesLastTwoAxes(parts.back()) ||
      q.shape.rank() < 2 || k.shape.rank() < 2 ||
      scores.Axis(mapping.op.Arg<int64_t>("axis")) != scores.shape.rank() - 1)
    return std::nullopt;

  AttentionOperands operands = {.q = q.shape,
                                .k = k.shape,
                                .k_order = Integers(k.shape.rank()),
                                .v = v.shape,
                                .mask_hides = mask_hides,
                                .scores = scores.shape};
  Integers& order = operands.k_order;
  std::iota(order.begin(), order.end(), 0);
  if (mapping.inputs.size() > 1) operands.alpha = mapping.inputs[1];
  for (const InferredPart& part : parts) {
    if (const auto* transpose = part.op.As<Transpose>()) {
      if (part.inputs[0].shape != k.shape) return std::nullopt;
      order = transpose->Order(part.inputs[0]);
    } else if (const auto* add = part.op.As<Add>()) {
      const Broadcast lined_up = add->broadcast.Resolve(part.inputs[0], part.inputs[1]);
      // The part before it has made the scores.
      const bool mask_first = part.op.inputs()[1] == (&part - 1)->op.outputs()[0];
      operands.mask = TensorSpec(lined_up.dtype, mask_first ? lined_up.a : lined_up.b);
    } else if (part.op.As<Where>() != nullptr) {
      operands.mask = part.inputs[0];
    }
  }
  if (!product.op.Arg<bool>("trans_b")) std::iter_swap(order.end() - 2, order.end() - 1);
  return operands;
}

bool RepaysFusing(const FittedAttention& fitted, const std::vector<InferredPart>& parts) {
  int64_t copies = 0;
  for (const std::optional<Rearrangement>& copy : fitted.copies) copies += copy ? 1 : 0;
  for (const InferredPart& part : parts) copies -= part.op.As<Transpose>() != nullptr ? 1 : 0;
  return AttentionBeatsItsParts(fitted.call.params, std::max<int64_t>(copies, 0));
}

}  // namespace

void FusedAttention::Describe(Schema& op) {
  attention_.Describe(op);
  op.AnyInputs("constants", kFloat32, "What else the parts read.");
  op.Arg("parts", parts_, "The operators in order. Its external inputs stand for the inputs.");
  op.Arg("positions", positions_, "Those of the parts in the user's net, for their errors.");
  op.Arg("mask_hides", mask_hides_, "The mask is true where a query does not see a key.");
}

FusedAttention::Params FusedAttention::Infer(Specs& io) const {
  const std::vector<InferredPart> parts = InferParts(ParsedParts(), *parts_, io);
  io.SetOutput(0, DType::kFloat32, parts.back().output().shape);
  const std::optional<AttentionOperands> operands = OperandsOf(parts, io, mask_hides_);
  const auto fitted = operands ? FitAttention(attention_, *operands) : std::nullopt;
  if (!fitted || !RepaysFusing(*fitted, parts)) return PartByPart(parts, *parts_);
  return {Attention::Flops(fitted->call),
          [fitted = *fitted](const CpuDevice& cpu) { return fitted.Prepare(cpu); }};
}

const std::vector<ParsedOp>& FusedAttention::ParsedParts() const {
  std::call_once(parsing_, [&] {
    static const internal::Registry builtin([] {
      Table table;
      AddBuiltinOperators(table);
      return table;
    }());
    for (int i = 0; i < parts_->op_size(); ++i)
      parsed_parts_.emplace_back(parts_->op(i), static_cast<int>(positions_[i]), builtin);
  });
  return parsed_parts_;
}

}  // namespace doppio::ops
