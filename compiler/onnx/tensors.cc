#include "doppio/compiler/onnx/tensors.h"

#include <charconv>
#include <filesystem>

#include "doppio/base/file_policy.h"
#include "doppio/base/text.h"
#include "doppio/compiler/onnx/narrow_types.h"
#include "doppio/proto/io.h"

namespace doppio::onnx {
namespace {

template <class T>
Tensor FromList(const TensorSpec& spec, const auto& list) {
  Require(std::ssize(list) == spec.shape.elements(), "it is {}, but has {} elements", spec,
          list.size());
  Tensor tensor(spec.dtype, spec.shape);
  std::transform(list.begin(), list.end(), static_cast<T*>(tensor.data()),
                 [](const auto& element) { return static_cast<T>(element); });
  return tensor;
}

Tensor FromLists(const TensorSpec& spec, const wire::Tensor& message) {
  switch (spec.dtype) {
    case DType::kFloat32:
      return FromList<float>(spec, message.floats());
    case DType::kFloat64:
      return FromList<double>(spec, message.doubles());
    case DType::kInt64:
      return FromList<int64_t>(spec, message.int64s());
    case DType::kInt32:
      return FromList<int32_t>(spec, message.int32s());
    case DType::kBool:
      return FromList<bool>(spec, message.int32s());
    case DType::kString:
      return FromList<std::string>(spec, message.texts());
    default:
      return SizeOf(spec.dtype) == 1 ? FromList<uint8_t>(spec, message.int32s())
                                     : FromList<uint16_t>(spec, message.int32s());
  }
}

// Large tensors stay where they are. Kernels need aligned elements, and bools that are 0 or 1.
Tensor FromBytes(const TensorSpec& spec, std::shared_ptr<void> bytes) {
  constexpr size_t kLargestCopy = 4096;
  const auto* first = static_cast<const uint8_t*>(bytes.get());
  if (spec.dtype == DType::kBool) return FromList<bool>(spec, std::span(first, spec.bytes()));
  const bool aligned = reinterpret_cast<uintptr_t>(first) % SizeOf(spec.dtype) == 0;
  if (aligned && spec.bytes() > kLargestCopy) return internal::Adopted(spec, std::move(bytes));
  Tensor copy;
  copy.Resize(spec);
  internal::CopyElements(spec.dtype, first, spec.shape.elements(), copy.data());
  return copy;
}

uint64_t ByteCount(const wire::Tensor::Entry& entry) {
  const std::string& text = entry.value();
  uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  Require(error == std::errc() && end == text.data() + text.size(),
          "its {} is '{}', which is no number of bytes", entry.key(), internal::Printable(text));
  return count;
}

}  // namespace

DType ElementType(int64_t number) {
  using enum DType;
  // clang-format off
  constexpr std::pair<DType, std::string_view> kTypes[] = {
      {kUndefined, "undefined"}, {kFloat32, ""}, {kUInt8, ""}, {kInt8, ""}, {kUInt16, ""},
      {kInt16, ""}, {kInt32, ""}, {kInt64, ""}, {kString, ""}, {kBool, ""}, {kFloat16, ""},
      {kFloat64, ""}, {kUndefined, "uint32"}, {kUndefined, "uint64"}, {kUndefined, "complex64"},
      {kUndefined, "complex128"}, {kBFloat16, ""}};
  // clang-format on
  if (const NarrowType* narrow = FindNarrowType(number))
    Fail("the element type {} is supported only in weights and between quantising operators",
         narrow->name);
  Require(number >= 0 && number < std::ssize(kTypes), "the element type {} is not supported",
          number);
  const auto [dtype, name] = kTypes[number];
  Require(dtype != kUndefined, "the element type {} is not supported", name);
  return dtype;
}

Tensor TensorReader::Take(wire::Tensor& message) try {
  const Shape shape(std::span(message.dims().data(), message.dims().size()));
  const NarrowType* narrow = FindNarrowType(message.element_type());
  if (narrow == nullptr) return TakeDense(message, {ElementType(message.element_type()), shape});
  const Tensor packed =
      TakeDense(message, {DType::kUInt8, {PackedBytes(shape.elements(), narrow->bits)}});
  return Widen(*narrow, packed.values<uint8_t>(), shape);
} catch (const Error& error) {
  Fail("cannot read the tensor '{}': {}", internal::Printable(message.name()), error.what());
}

Tensor TensorReader::Take(wire::SparseTensor& message) {
  const Tensor values = Take(*message.mutable_values());
  const Tensor indices = Take(*message.mutable_indices());
  Tensor dense(values.dtype(), Shape(std::span(message.dims().data(), message.dims().size())));
  const int64_t count = values.shape().elements();
  const Shape& shape = dense.shape();
  const Shape indexed = indices.shape().rank() == 1 ? Shape{shape.elements()} : shape;
  const std::string name = internal::Printable(message.values().name());
  Require(indices.dtype() == DType::kInt64 && indices.shape().elements() == count * indexed.rank(),
          "the sparse tensor '{}' has {} values, but its indices are {}", name, count,
          indices.spec());
  const size_t bytes = SizeOf(values.dtype());
  const int64_t* index = indices.values<int64_t>().data();
  for (int64_t i = 0; i < count; ++i) {
    int64_t position = 0;
    for (const int64_t size : indexed) {
      Require(*index >= 0 && *index < size, "the sparse tensor '{}' is {}, but has the index {}",
              name, dense.spec(), *index);
      position = position * size + *index++;
    }
    internal::CopyElements(values.dtype(), static_cast<const std::byte*>(values.data()) + i * bytes,
                           1, static_cast<std::byte*>(dense.data()) + position * bytes);
  }
  return dense;
}

Tensor TensorReader::TakeDense(wire::Tensor& message, const TensorSpec& spec) {
  if (spec.dtype == DType::kString) return FromLists(spec, message);
  if (message.is_external()) return MapExternal(message, spec);
  if (!message.has_raw()) return FromLists(spec, message);
  Require(message.raw().size() == spec.bytes(), "it is {}, but has {} bytes", spec,
          message.raw().size());
  const std::shared_ptr<std::string> raw(message.release_raw());
  return FromBytes(spec, {raw, raw->data()});
}

Tensor TensorReader::MapExternal(const wire::Tensor& message, const TensorSpec& spec) {
  std::string location;
  uint64_t offset = 0;
  for (const wire::Tensor::Entry& entry : message.external()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = ByteCount(entry);
    if (entry.key() == "length") {
      Require(ByteCount(entry) == spec.bytes(), "it is {}, but has {} bytes", spec, entry.value());
    }
  }
  const std::shared_ptr<internal::MappedFile>& file = Open(location);
  // Any bytes may be weights, so only this long signature counts.
  if (file->content().starts_with("version https://git-lfs"))
    Fail("{} is {}", internal::Printable(location), internal::FormatBySignature(file->content()));
  Require(offset <= file->size() && spec.bytes() <= file->size() - offset,
          "it takes {} bytes from position {} of {}, which has only {}; the file may be cut short",
          spec.bytes(), offset, internal::Printable(location), file->size());
  return FromBytes(spec, file->Part(offset, spec.bytes()));
}

// A model hub's cache links both files to a store of its own, so the folder that the model's link
// leads to counts as the model's too.
const std::shared_ptr<internal::MappedFile>& TensorReader::Open(const std::string& location) {
  namespace fs = std::filesystem;
  if (const auto found = files_.find(location); found != files_.end()) return found->second;
  const std::string shown = internal::Printable(location);
  if (!path_) Fail("it is in the file {}, so the model must be loaded by its path", shown);
  const fs::path folder = fs::absolute(*path_).parent_path();
  const std::string file = folder / location;
  std::error_code unused;
  const fs::path store = fs::canonical(*path_, unused).parent_path();
  Require(
      !location.empty() && location.find('\0') == std::string::npos &&
          (internal::IsWithin(file, folder) || (!store.empty() && internal::IsWithin(file, store))),
      "it is in the file '{}', but an external file must lie in the model's folder", shown);
  return files_[location] = std::make_shared<internal::MappedFile>(file);
}

}  // namespace doppio::onnx
