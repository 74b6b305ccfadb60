#include "doppio/runtime/op/parsed_op.h"

#include <unordered_map>

#include "doppio/base/text.h"
#include "doppio/runtime/op/arguments.h"
#include "doppio/runtime/op/short_list.h"

namespace doppio::internal {
namespace {

void CheckArity(std::string_view what, const std::vector<PortInfo>& ports, size_t given) {
  const size_t required =
      std::ranges::count_if(ports, [](const PortInfo& port) { return port.required(); });
  const bool unbounded = !ports.empty() && ports.back().arity >= Arity::kOneOrMore;
  if (given >= required && (unbounded || given <= ports.size())) return;

  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const PortInfo& port : ports) names.emplace_back(port.name);
  std::string count = std::to_string(required);
  if (unbounded) count += " or more";
  if (!unbounded && ports.size() > required) count += fmt::format(" to {}", ports.size());
  Fail("takes {} {}{} ({}), but has {}", count, what, count == "1" ? "" : "s", Join(names, ", "),
       given);
}

}  // namespace

ParsedOp::ParsedOp(const OperatorDef& def, int index, const Registry& registry)
    : index_(index),
      type_(def.type()),
      inputs_(def.input().begin(), def.input().end()),
      outputs_(def.output().begin(), def.output().end()),
      label_(def.name().empty() && !outputs_.empty() ? outputs_[0] : def.name()) {
  WithErrorContext([&] {
    entry_ = &registry.Find(type_);
    op_ = entry_->create();
    Schema schema(signature_, def.input_size());
    op_->Describe(schema);
    CheckArity("input", signature_.inputs, inputs_.size());
    CheckArity("output", signature_.outputs, outputs_.size());
    FindInPlacePairs();
    if (signature_.engine != nullptr) *signature_.engine = def.engine();
    warnings_ = ParseArguments(def, signature_);
  });
  // A gradient operator inherits arguments that were not meant for it.
  if (def.is_gradient_op()) warnings_.clear();
}

void ParsedOp::FindInPlacePairs() {
  std::unordered_map<std::string_view, int> positions;
  for (int i = 0; i < std::ssize(outputs_); ++i) {
    Require(positions.emplace(outputs_[i], i).second, "writes '{}' twice", outputs_[i]);
  }
  for (int i = 0; i < std::ssize(inputs_); ++i) {
    if (const auto found = positions.find(inputs_[i]); found != positions.end()) {
      in_place_pairs_.push_back({found->second, i});
    }
  }
}

bool ParsedOp::KeepsSpec(int output) const {
  return signature_.output(output).in_place_keeps_spec &&
         std::ranges::any_of(in_place_pairs_, [&](const InPlacePair& pair) {
           return pair.output == output && signature_.RunsInPlace(output, pair.input);
         });
}

void ParsedOp::CheckInput(int index, InputSpec& input) const {
  input.blob = inputs_[index];
  input.present = true;
  if (is_workspace_op()) return;  // It checks the inputs that it reads.
  Require(input.dtype != DType::kUndefined, "input '{}' has no value yet", input.blob);
  const PortInfo& port = signature_.input(index);
  if (port.object_type != nullptr) {
    Require(input.object_type == port.object_type, "input {} is {}, but must be {}", port.name,
            input, TensorSpec(port.object_type));
  } else if ((port.type_mask >> static_cast<int>(input.dtype) & 1) == 0) {
    std::string kind = " of " + TypeNames(port.type_mask);
    if ((port.type_mask & kAnyType.kMask) == kAnyType.kMask)
      kind = IsQuantized(input.dtype) ? " that is not quantised" : "";
    doppio::Fail("input {} is {}, but must be a tensor{}", port.name, input, kind);
  }
}

Inference ParsedOp::Infer(std::span<InferredInput> inputs) const {
  return WithErrorContext([&] {
    for (int i = 0; i < std::ssize(inputs); ++i) CheckInput(i, inputs[i].spec);
    std::vector<InferredOutput> outputs(outputs_.size());
    Specs specs(inputs, outputs);
    AnyParams params = op_->Infer(specs);

    for (int i = 0; i < std::ssize(outputs); ++i) {
      if (const ObjectType* type = signature_.output(i).object_type)
        outputs[i].spec = TensorSpec(type);
      Require(outputs[i].spec.dtype != DType::kUndefined, "Infer did not set output {}", i);
    }
    for (const InPlacePair& pair : in_place_pairs_) {
      const TensorSpec& result = outputs[pair.output].spec;
      Require(result == inputs[pair.input].spec || !KeepsSpec(pair.output),
              "cannot run in place: the result is {}, but would overwrite {}", result,
              inputs[pair.input].spec);
    }
    const Cost cost = {params.flops, params.bytes.value_or(BytesMoved(inputs, outputs))};
    return Inference{std::move(params.params), std::move(outputs), cost};
  });
}

Inference ParsedOp::InferWithValues(std::span<InferredInput> inputs) const {
  Inference inference = Infer(inputs);
  std::vector<const void*> from;
  for (const InferredInput& input : inputs) {
    if (!IsShortList(input.spec) || !input.values || input.values->device().is_cuda())
      return inference;
    from.push_back(input.values->data());
  }
  const auto& outputs = inference.outputs;
  if (!pure() || outputs.empty() || !std::ranges::all_of(outputs, [&](auto& output) {
        return IsShortList(output.spec) && output.spec.shape.elements() > 0;
      }))
    return inference;

  const Kernel kernel = entry_->cpu(inference.params, {});
  if (kernel.packing) return inference;
  Memory scratch;
  scratch.Reserve(kernel.scratch_bytes);
  std::vector<void*> to;
  for (InferredOutput& output : inference.outputs) {
    output.values.emplace().Resize(output.spec);
    to.push_back(output.values->data());
  }
  WithErrorContext([&] { kernel.run({from, to, scratch.data()}); });
  return inference;
}

double ParsedOp::BytesMoved(std::span<const InferredInput> inputs,
                            std::span<const InferredOutput> outputs) const {
  size_t bytes = 0;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (!signature_.input(i).shape_only) bytes += inputs[i].spec.bytes();
  }
  for (const InferredOutput& output : outputs) bytes += output.spec.bytes();
  return static_cast<double>(bytes);
}

GradientRecipe ParsedOp::Gradient(const std::vector<bool>& reached) const {
  return WithErrorContext([&] {
    Require(entry_->differentiable, "{} has no gradient", type_);
    GradientRecipe recipe;
    Backward backward(recipe, static_cast<int>(inputs_.size()), reached);
    op_->Gradient(backward);
    return recipe;
  });
}

void ParsedOp::Fail(std::string_view message) const {
  const std::string target = outputs_.empty() ? "" : " -> " + outputs_[0];
  throw OperatorError(index_, fmt::format("op {} ({}{}): {}", index_, type_, target, message));
}

}  // namespace doppio::internal
