#include "doppio/runtime/op/parsed_op.h"

#include <unordered_map>

#include "doppio/base/text.h"
#include "doppio/runtime/op/arguments.h"

namespace doppio::internal {
namespace {

void CheckArity(std::string_view what, const std::vector<PortInfo>& ports, size_t given) {
  const size_t required = std::count_if(ports.begin(), ports.end(),
                                        [](const PortInfo& port) { return port.required(); });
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
  Blamed([&] {
    entry_ = &registry.Find(type_);
    op_ = entry_->create();
    Schema schema(signature_, def.input_size());
    op_->Describe(schema);
    CheckArity("input", signature_.inputs, inputs_.size());
    CheckArity("output", signature_.outputs, outputs_.size());
    FindAliases();
    if (signature_.engine != nullptr) *signature_.engine = def.engine();
    warnings_ = ParseArguments(def, signature_);
  });
  // A gradient operator inherits arguments that were not meant for it.
  if (def.is_gradient_op()) warnings_.clear();
}

void ParsedOp::FindAliases() {
  std::unordered_map<std::string_view, int> positions;
  for (int i = 0; i < std::ssize(outputs_); ++i) {
    Require(positions.emplace(outputs_[i], i).second, "writes '{}' twice", outputs_[i]);
  }
  for (int i = 0; i < std::ssize(inputs_); ++i) {
    if (const auto found = positions.find(inputs_[i]); found != positions.end()) {
      aliases_.push_back({found->second, i});
    }
  }
}

bool ParsedOp::KeepsSpec(int output) const {
  return signature_.output(output).in_place_keeps_spec &&
         std::any_of(aliases_.begin(), aliases_.end(), [&](const Alias& alias) {
           return alias.output == output && signature_.RunsInPlace(output, alias.input);
         });
}

void ParsedOp::CheckInput(int index, InputSpec& input) const {
  input.blob = inputs_[index];
  input.present = true;
  Require(input.dtype != DType::kUndefined, "input '{}' has no value yet", input.blob);
  const PortInfo& port = signature_.input(index);
  if ((port.type_mask >> static_cast<int>(input.dtype) & 1) == 0) {
    doppio::Fail("input {} is {}, but must be of {}", port.name, input, TypeNames(port.type_mask));
  }
}

Inference ParsedOp::Infer(std::span<InferredInput> inputs) const {
  if (acts()) throw ValuesUnknown();
  return Blamed([&] {
    for (int i = 0; i < std::ssize(inputs); ++i) CheckInput(i, inputs[i].spec);
    std::vector<InferredOutput> outputs(outputs_.size());
    Specs specs(inputs, outputs);
    AnyPlan plan = op_->Infer(specs);

    for (size_t i = 0; i < outputs.size(); ++i) {
      Require(outputs[i].spec.dtype != DType::kUndefined, "Infer did not set output {}", i);
    }
    for (const Alias& alias : aliases_) {
      const TensorSpec& result = outputs[alias.output].spec;
      Require(result == inputs[alias.input].spec || !KeepsSpec(alias.output),
              "cannot run in place: the result is {}, but would overwrite {}", result,
              inputs[alias.input].spec);
    }
    const Cost cost = {plan.flops, plan.bytes.value_or(BytesMoved(inputs, outputs))};
    return Inference{std::move(plan.plan), std::move(outputs), cost};
  });
}

Inference ParsedOp::InferWithValues(std::span<InferredInput> inputs) const {
  const auto is_short_list = [](const TensorSpec& spec) {
    return (kIndices.kMask >> static_cast<int>(spec.dtype) & 1) != 0 &&
           spec.shape.elements() <= Shape::kMaxRank;
  };
  Inference inference = Infer(inputs);
  std::vector<const void*> from;
  for (const InferredInput& input : inputs) {
    if (!is_short_list(input.spec) || !input.values || input.values->device().is_cuda())
      return inference;
    from.push_back(input.values->data());
  }
  const auto& outputs = inference.outputs;
  if (!pure() || outputs.empty() || !std::all_of(outputs.begin(), outputs.end(), [&](auto& output) {
        return is_short_list(output.spec) && output.spec.shape.elements() > 0;
      }))
    return inference;

  const Kernel kernel = entry_->cpu(inference.plan, {});
  Memory scratch;
  scratch.Reserve(kernel.scratch_bytes);
  std::vector<void*> to;
  for (InferredOutput& output : inference.outputs)
    to.push_back(output.values.emplace(output.spec.dtype, output.spec.shape).data());
  Blamed([&] { kernel.run({from, to, scratch.data()}); });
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
  return Blamed([&] {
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
