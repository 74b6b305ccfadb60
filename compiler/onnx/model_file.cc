#include "doppio/compiler/onnx/model_file.h"

#include "doppio/base/files.h"
#include "doppio/base/text.h"
#include "doppio/compiler/onnx/translator.h"

namespace doppio {
namespace onnx {
namespace {

wire::Model Parse(std::string_view bytes, std::string_view source) {
  Require(!bytes.empty(), "{} is empty", source);
  Require(bytes.size() <= internal::kMaxMessageBytes,
          "{} is longer than protobuf's limit of 2 GiB; save its weights in an external file",
          source);
  wire::Model model;
  if (model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) && model.has_graph() &&
      model.has_ir_version() && !model.opsets().empty())
    return model;
  const std::string_view format = internal::FormatBySignature(bytes);
  Require(format.empty(), "{} is not an ONNX model but {}", source, format);
  Fail("{} is not a whole ONNX model in the binary format; it may be cut short or damaged", source);
}

}  // namespace

OnnxModel ReadModel(const std::string& path, const internal::Registry& registry) {
  wire::Model model = Parse(internal::ReadFile(path, internal::kMaxMessageBytes), path);
  TensorReader tensors(path);
  return Translator(model, tensors, registry).Run();
}

OnnxModel ParseModel(std::string_view bytes, const internal::Registry& registry) {
  wire::Model model = Parse(bytes, "the model");
  TensorReader tensors(std::nullopt);
  return Translator(model, tensors, registry).Run();
}

}  // namespace onnx

bool ValueInfo::Admits(const TensorSpec& spec) const {
  const auto fits = [](const Dimension& dim, int64_t size) {
    return dim.size.value_or(size) == size;
  };
  return (dtype == spec.dtype || dtype == DType::kUndefined) &&
         (!shape || std::ranges::equal(*shape, spec.shape, fits));
}

std::string ToString(const ValueInfo& info) {
  if (!info.shape) return fmt::format("{} of any shape", info.dtype);
  std::vector<std::string> dims;
  for (const auto& [size, name] : *info.shape)
    dims.push_back(size ? std::to_string(*size) : name.empty() ? "?" : name);
  return fmt::format("{}[{}]", info.dtype, internal::Join(dims, ", "));
}

}  // namespace doppio
