#include "doppio/benchmarks/benchmark_net/onnx_inputs.h"

#include <set>

#include "doppio/base/lists.h"
#include "doppio/base/log.h"
#include "doppio/base/text.h"

namespace doppio::benchmark_net {
namespace {

// The size of the smallest table in which the net looks up an input's elements, if it does.
std::optional<int64_t> TableSize(const std::string& input, const NetDef& net,
                                 const Workspace& weights) {
  constexpr std::string_view kRearranging[] = {"Alias",   "Cast",  "ExpandDims", "Flatten",
                                               "Reshape", "Slice", "Squeeze",    "Transpose"};
  std::set<std::string_view> indices = {input};
  std::optional<int64_t> smallest;
  for (const OperatorDef& op : net.op()) {
    if (op.input().empty()) continue;
    if (indices.contains(op.input(0)) && internal::Contains(kRearranging, op.type()))
      indices.insert(op.output(0));
    if (op.type() != "Gather" || !indices.contains(op.input(1)) || !weights.HasBlob(op.input(0)))
      continue;
    const Shape& table = weights.PeekBlob(op.input(0)).shape();
    const auto arg = std::ranges::find(op.arg(), "axis", &Argument::name);
    const int64_t axis = arg != op.arg().end() ? arg->i() : 0;
    if (axis < -table.rank() || axis >= table.rank()) continue;
    const int64_t size = table[static_cast<int>(axis < 0 ? axis + table.rank() : axis)];
    if (size > 0) smallest = std::min(size, smallest.value_or(size));
  }
  return smallest;
}

Tensor Tabulated(const TensorSpec& spec, const std::function<int64_t(int64_t index)>& element) {
  Tensor tensor(spec.dtype, spec.shape);
  kAnyType.Visit(spec.dtype, [&]<class T>(const T&) {
    int64_t index = 0;
    for (T& value : tensor.values<T>()) {
      if constexpr (internal::kIsHalf<T>) {
        value = RoundTo<T>(static_cast<float>(element(index++)));
      } else if constexpr (std::is_arithmetic_v<T>) {
        value = static_cast<T>(element(index++));
      }
    }
  });
  return tensor;
}

// An integer of unknown meaning is 1, which serves as an index, a count and a divisor.
Tensor ValidTensor(const std::string& name, const TensorSpec& spec, std::optional<int64_t> table,
                   int64_t length, std::mt19937_64& random) {
  const auto all = [&](int64_t value) { return Tabulated(spec, [=](int64_t) { return value; }); };
  if (Mentions(name, {"mask"}) || spec.dtype == DType::kBool) return all(1);
  if (spec.dtype != DType::kInt32 && spec.dtype != DType::kInt64) return RandomTensor(spec, random);
  if (Mentions(name, {"token_type", "segment"})) return all(0);
  if (Mentions(name, {"position"}) && spec.shape.rank() > 0) {
    const int64_t count = std::min(spec.shape[spec.shape.rank() - 1], table.value_or(INT64_MAX));
    return Tabulated(spec, [&](int64_t index) { return index % count; });
  }
  if (table) return Tabulated(spec, [&](int64_t) { return random() % *table; });
  return all(Mentions(name, {"len"}) ? length : 1);
}

const ValueInfo& DeclarationOf(const std::string& name, const OnnxModel& model) {
  std::vector<std::string> names;
  for (const auto* inputs : {&model.inputs, &model.optional_inputs}) {
    for (const ValueInfo& input : *inputs) {
      if (input.name == name) return input;
      if (inputs == &model.inputs) names.push_back(input.name);
    }
  }
  Fail("--input names '{}', but the model's inputs are: {}", name, internal::Join(names, ", "));
}

}  // namespace

OnnxInputs MakeOnnxInputs(const Settings& settings, const OnnxModel& model, const NetDef& net,
                          const Workspace& weights, std::mt19937_64& random) {
  std::vector<std::string> names;
  names.reserve(model.inputs.size());
  for (const ValueInfo& input : model.inputs) names.push_back(input.name);
  std::vector<ValueInfo> declared = model.inputs;
  const std::vector<InputFlags> given =
      ParseInputFlags(settings, settings.inputs.empty() ? names : settings.inputs);
  for (const InputFlags& flags : given) {
    const ValueInfo& input = DeclarationOf(flags.name, model);
    auto place = std::ranges::find(declared, flags.name, &ValueInfo::name);
    if (place == declared.end()) place = declared.insert(place, input);
    place->dtype = flags.dtype.value_or(input.dtype);
  }

  FreeDimensions dimensions(declared);
  for (const auto& [name, size] : settings.dimensions) dimensions.Set(name, size);
  for (const InputFlags& flags : given) {
    if (flags.shape) {
      const DType dtype = flags.dtype.value_or(DeclarationOf(flags.name, model).dtype);
      dimensions.SetLike(flags.name, {dtype, *flags.shape});
    }
  }
  dimensions.Fit(net, weights);

  const std::map<std::string, TensorSpec> specs = dimensions.Specs();
  OnnxInputs result = {.free_dimensions = dimensions.Sizes()};
  for (const ValueInfo& input : declared) {
    const std::string& name = input.name;
    const TensorSpec& spec = specs.at(name);
    if (const ValueInfo& wanted = DeclarationOf(name, model); !wanted.Admits(spec)) {
      internal::Warn(internal::Printable(fmt::format(
          "the input '{}' is {}, but the model declares {}", name, spec, ToString(wanted))));
    }
    const auto flags = std::ranges::find(given, name, &InputFlags::name);
    Input& made = result.inputs.emplace_back(Input{name});
    if (flags != given.end()) made.tensors = flags->tensors;
    if (!made.tensors.empty()) continue;
    made.tensors.push_back(
        ValidTensor(name, spec, TableSize(name, net, weights), dimensions.Length(), random));
  }
  return result;
}

}  // namespace doppio::benchmark_net
