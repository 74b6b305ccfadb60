#include "doppio/runtime/op/schema.h"

#include "doppio/base/text.h"

namespace doppio {

using internal::Arity;

Schema::OutputTraits Schema::Output(std::string_view name, std::string_view doc) {
  return AddOutput(name, doc, Arity::kOne);
}

Schema::OutputTraits Schema::OptionalOutput(std::string_view name, std::string_view doc) {
  return AddOutput(name, doc, Arity::kOptional);
}

Schema::OutputTraits Schema::Outputs(std::string_view name, std::string_view doc) {
  return AddOutput(name, doc, Arity::kOneOrMore);
}

Schema::InputTraits Schema::AddInput(std::string_view name, std::string_view doc, Arity arity,
                                     uint32_t type_mask) {
  signature_.inputs.push_back({name, doc, arity, type_mask});
  return InputTraits(signature_.inputs.back());
}

Schema::OutputTraits Schema::AddOutput(std::string_view name, std::string_view doc, Arity arity) {
  signature_.outputs.push_back({name, doc, arity});
  return OutputTraits(signature_.outputs.back());
}

Schema::ArgTraits Schema::AddArg(std::string_view name, std::string_view doc,
                                 internal::ArgInfo::Field field) {
  signature_.args.push_back({name, doc, field});
  return ArgTraits(signature_.args.back());
}

namespace internal {

bool Signature::RunsInPlace(int output_index, int input_index) const {
  const std::vector<int>& ports = output(output_index).in_place_inputs;
  return std::find(ports.begin(), ports.end(), InputPort(input_index)) != ports.end();
}

std::string TypeNames(uint32_t type_mask) {
  if (type_mask == kAnyType.kMask) return "any type";
  if (type_mask == (kAnyType.kMask | kQuantized.kMask)) return "any type, also quantised";
  std::vector<std::string> names;
  for (int number = 0; number < 32; ++number) {
    if ((type_mask >> number & 1) != 0) names.emplace_back(ToString(static_cast<DType>(number)));
  }
  std::ranges::sort(names);
  return Join(names, ", ");
}

}  // namespace internal
}  // namespace doppio
