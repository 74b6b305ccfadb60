#include "doppio/compiler/fused/parts.h"

#include <map>

#include "doppio/base/lists.h"
#include "doppio/base/name_map.h"
#include "doppio/operators/family.h"
#include "doppio/runtime/tensor/tensor_proto.h"

namespace doppio::ops {
namespace {

std::string WithoutNames(NetDef net) {
  internal::NameMap<size_t> numbers;
  const auto rename = [&](std::string& name) {
    name = std::to_string(numbers.try_emplace(name, numbers.size()).first->second);
  };
  for (std::string& name : *net.mutable_external_input()) rename(name);
  for (Argument& constant : *net.mutable_arg()) rename(*constant.mutable_name());
  for (OperatorDef& op : *net.mutable_op()) {
    op.clear_name();
    for (std::string& name : *op.mutable_input()) rename(name);
    for (std::string& name : *op.mutable_output()) rename(name);
  }
  return net.SerializePartialAsString();
}

// Gives each output its values.
void EvaluatePart(InferredPart& part) {
  std::vector<internal::InferredOutput>& outputs = part.inference.outputs;
  if (outputs[0].values) return;
  std::vector<const void*> from;
  std::vector<void*> to;
  for (const PartValue* input : part.inputs)
    from.push_back(input->elements ? input->elements->data() : nullptr);
  bool has_work = false;
  for (internal::InferredOutput& output : outputs) {
    to.push_back(output.values.emplace(output.spec.dtype, output.spec.shape).data());
    has_work |= output.spec.shape.elements() > 0;
  }
  if (!has_work) return;
  const internal::ScopedThreads alone(1);
  const Kernel kernel = part.op.entry().cpu(part.inference.params, {});
  internal::Memory scratch;
  scratch.Reserve(kernel.scratch_bytes);
  part.op.WithErrorContext([&] { kernel.run({from, to, scratch.data()}); });
}

bool ReadsElements(const InferredPart& part, int input) {
  return !part.op.signature().input(input).shape_only && !part.specs[input].values_used;
}

// The values between the parts lie in the scratch. The only reader of one may overwrite it.
DeferredChain PartByPart(const std::deque<InferredPart>& parts) {
  const PartValue* const result = parts.back().outputs[0];
  std::map<const PartValue*, int> readers = {{result, 1}};
  const auto is_needed = [&](const InferredPart& part) {
    return std::ranges::any_of(part.outputs, [&](const PartValue* value) {
      return value->writer != nullptr && readers.contains(value);
    });
  };
  for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
    for (int i = 0; is_needed(*part) && i < std::ssize(part->inputs); ++i) {
      if (ReadsElements(*part, i)) ++readers[part->inputs[i]];
    }
  }

  DeferredChain chain("part by part");
  std::map<const PartValue*, Slot> slots = {{result, Out(0)}};
  for (const InferredPart& part : parts) {
    if (!is_needed(part)) continue;
    std::vector<Slot> inputs(part.inputs.size(), Chain::None());
    for (int i = 0; i < std::ssize(inputs); ++i) {
      const PartValue* value = part.inputs[i];
      if (!ReadsElements(part, i)) continue;
      inputs[i] = value->writer != nullptr ? slots.at(value)
                                           : SlotToRead(*value, value->shape.elements(), chain);
      if (value->writer != nullptr && readers[value] == 1 &&
          part.op.signature().RunsInPlace(0, i) && value->bytes() == part.outputs[0]->bytes() &&
          value->dtype == part.outputs[0]->dtype)
        slots.try_emplace(part.outputs[0], inputs[i]);
    }
    std::vector<Slot> outputs;
    bool has_work = false;
    for (const PartValue* value : part.outputs) {
      if (!slots.contains(value)) slots.emplace(value, chain.Temporary(value->bytes()));
      outputs.push_back(slots.at(value));
      has_work |= value->shape.elements() > 0;
    }
    chain.flops += part.inference.cost.flops;
    if (!has_work) continue;
    chain.Add(InferredOperator{part.op.entry(), part.inference.params}, inputs, outputs);
  }
  return chain;
}

}  // namespace

Slot SlotToRead(const PartValue& value, int64_t elements, DeferredChain& chain) {
  if (value.input) {
    chain.bytes += static_cast<double>(std::min(elements * SizeOf(value.dtype), value.bytes()));
    return In(*value.input);
  }
  const Slot slot = chain.Temporary(value.bytes());
  chain.Add(value.elements, {}, {slot});
  return slot;
}

void FusedParts::Describe(Schema& op) {
  op.AnyInputs("X", kAnyType, "What the parts read.");
  op.Output("Y", "What the last part writes.");
  op.Arg("parts", parts_,
         "The operators in order. Its external inputs stand for the inputs, and its arguments are "
         "small constants.");
  op.Arg("positions", positions_, "Those of the parts in the user's net, for their errors.");
  op.Arg("arithmetic", arithmetic_, "For each part, whether it is shape arithmetic.");
}

// The layers of a model have the same parts and the same shapes. So at a new length only the first
// layer infers its parts, and the others find its result here.
FusedParts::Params FusedParts::InferWith(Planner planner, Specs& io) const {
  struct Recent {
    Planner planner = nullptr;
    std::shared_ptr<const std::string> structure;
    std::vector<TensorSpec> inputs;
    Params chain;
  };
  thread_local std::array<Recent, 12> recent;

  std::call_once(comparing_,
                 [&] { structure_ = std::make_shared<const std::string>(WithoutNames(*parts_)); });
  std::vector<TensorSpec> inputs;
  inputs.reserve(io.input_count());
  for (int i = 0; i < io.input_count(); ++i) inputs.push_back(io.input(i));
  auto found = std::ranges::find_if(recent, [&](const Recent& other) {
    return other.planner == planner && other.inputs == inputs && *other.structure == *structure_;
  });
  if (found == recent.end()) {
    Params chain = std::make_shared<const DeferredChain>(Plan(planner, io));
    *--found = {planner, structure_, std::move(inputs), std::move(chain)};
  }
  std::rotate(recent.begin(), found, found + 1);
  const Params& chain = recent.front().chain;
  io.SetOutput(0, chain->output.dtype, chain->output.shape);
  return chain;
}

DeferredChain FusedParts::Plan(Planner planner, const Specs& io) const {
  std::call_once(parsing_, [&] { Parse(); });
  internal::NameMap<PartValue, std::string_view> values;
  for (int i = 0; i < io.input_count(); ++i) values[parts_->external_input(i)] = {io.input(i), i};
  for (int i = 0; i < parts_->arg_size(); ++i)
    values[parts_->arg(i).name()] = {constants_[i]->spec(), std::nullopt, constants_[i]};

  std::deque<InferredPart> parts;
  for (const internal::ParsedOp& op : parsed_) {
    const bool is_arithmetic = arithmetic_[parts.size()] != 0;
    InferredPart& part = parts.emplace_back(InferredPart{op});
    part.specs.reserve(op.inputs().size());
    for (const std::string& name : op.inputs()) {
      const PartValue& value = *part.inputs.emplace_back(&values.at(name));
      part.specs.push_back({{value}, value.elements.get()});
    }
    part.inference = op.Infer(part.specs);
    if (is_arithmetic) EvaluatePart(part);
    for (size_t i = 0; i < op.outputs().size(); ++i) {
      internal::InferredOutput& output = part.inference.outputs[i];
      PartValue& value = values[op.outputs()[i]] = {output.spec};
      if (is_arithmetic) value.elements = std::make_shared<const Tensor>(std::move(*output.values));
      if (!is_arithmetic) value.writer = &part;
      part.outputs.push_back(&value);
    }
  }

  const PartValue& result = *parts.back().outputs[0];
  std::optional<DeferredChain> chain = result.shape.elements() > 0 ? planner(result) : std::nullopt;
  if (!chain) chain = PartByPart(parts);
  chain->output = result;
  chain->bytes += static_cast<double>(result.bytes());
  return std::move(*chain);
}

void FusedParts::Parse() const {
  static const internal::Registry builtin([] {
    Table table;
    AddBuiltinOperators(table);
    return table;
  }());
  parsed_.reserve(parts_->op_size());
  for (int i = 0; i < parts_->op_size(); ++i)
    parsed_.emplace_back(parts_->op(i), static_cast<int>(positions_[i]), builtin);
  for (const Argument& constant : parts_->arg())
    constants_.push_back(std::make_shared<const Tensor>(internal::TensorFromProto(constant.t())));
}

}  // namespace doppio::ops
