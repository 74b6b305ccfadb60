// An operator's page of the reference, written from its schema.
#include "doppio/base/text.h"
#include "doppio/runtime/op/device_names.h"
#include "doppio/runtime/op/registry.h"

namespace doppio::internal {
namespace {

// An argument's type and default.
struct TypeAndDefault {
  std::string operator()(const bool* value) const {
    return fmt::format("0 or 1, default {:d}", *value);
  }
  std::string operator()(const int64_t* value) const {
    return fmt::format("int, default {}", *value);
  }
  std::string operator()(const float* value) const {
    return fmt::format("float, default {}", *value);
  }
  std::string operator()(const std::string* value) const {
    return value->empty() ? "string" : "string, default " + *value;
  }
  std::string operator()(const Integers*) const { return "ints"; }
  std::string operator()(const Literal*) const { return "numbers or strings"; }
  std::string operator()(const Subnet*) const { return "net"; }
  std::string operator()(const std::optional<int64_t>*) const { return "int"; }
  std::string operator()(const std::optional<float>*) const { return "float"; }
  std::string operator()(const std::optional<Integers>*) const { return "ints"; }
};

std::string Item(std::string_view name, const std::vector<std::string>& traits,
                 std::string_view doc) {
  const std::string brackets = traits.empty() ? "" : " (" + Join(traits, "; ") + ")";
  return fmt::format("- `{}`{}: {}\n", name, brackets, doc);
}

std::string PortItem(const PortInfo& port, const Signature& signature) {
  std::vector<std::string> traits;
  if (port.arity == Arity::kOptional) traits.emplace_back("optional");
  if (port.arity == Arity::kOneOrMore) traits.emplace_back("one or more");
  if (port.arity == Arity::kAnyNumber) traits.emplace_back("any number");
  if (port.type_mask != 0) traits.push_back(TypeNames(port.type_mask));
  if (port.object_type) traits.push_back(ToString(TensorSpec(port.object_type)));
  if (port.shape_only) traits.emplace_back("only its shape is read");
  std::vector<std::string> overwritten;
  for (const int input : port.in_place_inputs)
    overwritten.emplace_back(signature.input(input).name);
  if (!overwritten.empty()) traits.push_back("in place over " + Join(overwritten, " or "));
  return Item(port.name, traits, port.doc);
}

std::string ArgItem(const ArgInfo& arg) {
  const ArgInfo unlimited;
  std::vector<std::string> traits = {std::visit(TypeAndDefault(), arg.field)};
  if (arg.max != unlimited.max) {
    traits.push_back(fmt::format("{} to {}", arg.min, arg.max));
  } else if (arg.min != unlimited.min) {
    traits.push_back(fmt::format("at least {}", arg.min));
  }
  if (!arg.choices.empty()) {
    traits.push_back(
        Join(std::vector<std::string>(arg.choices.begin(), arg.choices.end()), " or "));
  }
  return Item(arg.name, traits, arg.doc);
}

}  // namespace

std::string ReferencePage(const OpEntry& entry) {
  Signature signature;
  Schema schema(signature, std::nullopt);
  const std::unique_ptr<AnyOperator> op = entry.create();
  op->Describe(schema);

  std::string page = fmt::format("## {}\n\n{}\n", entry.name, entry.doc);
  if (!signature.inputs.empty()) page += "\nInputs:\n";
  for (const PortInfo& port : signature.inputs) page += PortItem(port, signature);
  if (!signature.outputs.empty()) page += "\nOutputs:\n";
  for (const PortInfo& port : signature.outputs) page += PortItem(port, signature);
  if (!signature.args.empty()) page += "\nArguments:\n";
  for (const ArgInfo& arg : signature.args) page += ArgItem(arg);
  page += fmt::format("\nDevices: {}.\n", DeviceNames(entry));
  return page + (entry.differentiable ? "Differentiable.\n" : "Not differentiable.\n");
}

}  // namespace doppio::internal
