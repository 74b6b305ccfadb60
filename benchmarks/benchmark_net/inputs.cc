#include "doppio/benchmarks/benchmark_net/inputs.h"

#include <charconv>

#include "doppio/base/files.h"
#include "doppio/base/text.h"
#include "doppio/runtime/tensor/tensor_proto.h"

namespace doppio::benchmark_net {
namespace {

// Built from the generator's bits, since the standard's distributions differ between libraries.
template <class T>
T RandomElement(uint64_t bits) {
  if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(bits >> 40) * T{0x1p-23} - 1;
  } else if constexpr (internal::kIsHalf<T>) {
    static const uint64_t one = RoundTo<T>(1).bits;
    return {static_cast<uint16_t>((bits >> 63 << 15) | bits % one)};
  } else if constexpr (std::is_same_v<T, bool>) {
    return bits % 2 == 1;
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(sizeof(T) == 1 ? bits : bits % 9 + 1);
  } else {
    return std::to_string(bits);
  }
}

DType ParseType(const std::string& name) {
  std::vector<std::pair<std::string_view, DType>> types = {
      {"float", DType::kFloat32}, {"double", DType::kFloat64}, {"int", DType::kInt32},
      {"int32_t", DType::kInt32}, {"int64_t", DType::kInt64},  {"uint8_t", DType::kUInt8}};
  for (int number = 0; number < 32; ++number) {
    const auto dtype = static_cast<DType>(number);
    if ((kAnyType.kMask >> number & 1) != 0) types.emplace_back(ToString(dtype), dtype);
  }
  std::vector<std::string_view> names;
  for (const auto& [known, dtype] : types) {
    if (known == name) return dtype;
    names.push_back(known);
  }
  Fail("--input_type has the unknown type '{}'{}", name, internal::Suggestion(name, names));
}

// "1,3,224,224", or with x or spaces between the sizes, or in brackets as Python prints them.
Shape ParseDims(std::string text) {
  if (text.size() >= 2 && (text[0] == '[' || text[0] == '(') &&
      (text.back() == ']' || text.back() == ')'))
    text = text.substr(1, text.size() - 2);
  if (text.find(',') == std::string::npos) {
    const size_t x = text.find_first_of("xX");
    const char separator = x != std::string::npos ? text[x] : ' ';
    std::ranges::replace(text, separator, ',');
  }
  std::vector<int64_t> dims;
  for (const std::string& dim : internal::SplitList(text, ',')) {
    const char* end = dim.data() + dim.size();
    const auto [stop, error] = std::from_chars(dim.data(), end, dims.emplace_back());
    Require(error == std::errc() && stop == end && dims.back() >= 0,
            "--input_dims has '{}' where a size belongs; write it as in 1,3,224,224", dim);
  }
  return Shape(dims);
}

std::vector<Tensor> ReadTensors(const std::string& path) {
  const std::string bytes = internal::ReadFile(path);
  try {
    return internal::ParseTensors(bytes, path);
  } catch (const Error& error) {
    Fail("cannot use {} as an input (.npy, BlobProto or TensorProtos): {}", path, error.what());
  }
}

}  // namespace

Tensor RandomTensor(const TensorSpec& spec, std::mt19937_64& random) {
  Tensor tensor(spec.dtype, spec.shape);
  kAnyType.Visit(spec.dtype, [&]<class T>(const T&) {
    for (T& element : tensor.values<T>()) element = RandomElement<T>(random());
  });
  return tensor;
}

Tensor WithRows(const Tensor& tensor, int64_t rows) {
  Tensor result(tensor.dtype(), tensor.shape().With(0, rows));
  const int64_t count = tensor.shape().elements();
  const int64_t total = result.shape().elements();
  for (int64_t done = 0; count > 0 && done < total; done += count) {
    internal::CopyElements(tensor.dtype(), tensor.data(), std::min(count, total - done),
                           static_cast<std::byte*>(result.data()) + done * SizeOf(tensor.dtype()));
  }
  return result;
}

std::vector<InputFlags> ParseInputFlags(const Settings& settings,
                                        const std::vector<std::string>& names) {
  const auto require_one_each = [&](std::string_view flag, size_t count, std::string_view between) {
    Require(count == 0 || count == names.size(),
            "{} {} blob{}, but --{} has {}; separate them with {}",
            settings.inputs.empty() ? "the model takes" : "--input names", names.size(),
            names.size() == 1 ? "" : "s", flag, count, between);
  };
  const std::vector<std::string>& types = settings.input_types;
  const bool from_files = !settings.input_files.empty();
  if (from_files) {
    require_one_each("input_file", settings.input_files.size(), "commas");
  } else {
    require_one_each("input_dims", settings.input_dims.size(), "semicolons, in quotes");
    if (types.size() > 1) require_one_each("input_type", types.size(), "semicolons, in quotes");
  }

  std::vector<InputFlags> inputs;
  for (size_t i = 0; i < names.size(); ++i) {
    InputFlags& input = inputs.emplace_back(InputFlags{names[i]});
    if (from_files) {
      input.tensors = ReadTensors(settings.input_files[i]);
      input.dtype = input.tensors.at(0).dtype();
      input.shape = input.tensors[0].shape();
      continue;
    }
    if (!types.empty()) input.dtype = ParseType(types[i % types.size()]);
    if (!settings.input_dims.empty()) input.shape = ParseDims(settings.input_dims[i]);
  }
  return inputs;
}

std::vector<Input> LoadInputs(const Settings& settings, std::mt19937_64& random) {
  const bool described = settings.DescribesInputs();
  Require(described || settings.inputs.empty(), "--input needs --input_dims or --input_file");
  Require(!described || !settings.inputs.empty(),
          "--input_dims and --input_file need --input, to name the blobs");
  std::vector<Input> inputs;
  for (auto& [name, dtype, shape, tensors] : ParseInputFlags(settings, settings.inputs)) {
    if (tensors.empty())
      tensors.push_back(RandomTensor({dtype.value_or(DType::kFloat32), *shape}, random));
    inputs.push_back({name, std::move(tensors)});
  }
  return inputs;
}

}  // namespace doppio::benchmark_net
