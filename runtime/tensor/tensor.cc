#include "doppio/runtime/tensor/tensor.h"

#include <cstring>
#include <utility>

namespace doppio {

std::string ToString(const TensorSpec& spec) { return fmt::format("{}{}", spec.dtype, spec.shape); }

Tensor::Tensor(DType dtype, const Shape& shape, Device device) : memory_(device) {
  Require(dtype != DType::kUndefined, "a tensor needs an element type");
  internal::RequireAvailable(device);
  Resize({dtype, shape});
  if (dtype != DType::kString && data_ != nullptr) std::memset(data_, 0, spec_.bytes());
}

Tensor& Tensor::operator=(const Tensor& other) {
  if (this == &other) return *this;
  Resize(other.spec_);
  if (other.data_ != nullptr)
    internal::CopyElements(dtype(), other.data_, shape().elements(), data_);
  return *this;
}

Tensor& Tensor::operator=(Tensor&& other) noexcept {
  data_ = std::exchange(other.data_, nullptr);
  spec_ = std::exchange(other.spec_, {});
  memory_ = std::move(other.memory_);
  strings_ = std::exchange(other.strings_, {});
  return *this;
}

void Tensor::Resize(const TensorSpec& spec) {
  if (spec.dtype == DType::kString) {
    internal::RequireWithinMemoryCap(spec.bytes());
    strings_.resize(spec.shape.elements());
    data_ = strings_.data();
  } else {
    memory_.Reserve(spec.bytes());
    strings_.clear();
    data_ = memory_.data();
  }
  spec_ = spec;
}

bool Tensor::operator==(const Tensor& other) const {
  if (spec_ != other.spec_) return false;
  if (dtype() == DType::kString) return strings_ == other.strings_;
  return spec_.bytes() == 0 || std::memcmp(data_, other.data_, spec_.bytes()) == 0;
}

void Tensor::RequireType(DType dtype) const {
  Require(dtype == spec_.dtype, "the tensor is {}, but was read as {}", spec_, dtype);
}

Tensor internal::Borrowed(const TensorSpec& spec, const void* data) {
  Tensor tensor;
  tensor.spec_ = spec;
  tensor.data_ = const_cast<void*>(data);
  return tensor;
}

void internal::CopyElements(DType dtype, const void* from, int64_t count, void* to) {
  if (dtype == DType::kString) {
    std::copy_n(static_cast<const std::string*>(from), count, static_cast<std::string*>(to));
  } else if (const size_t bytes = count * SizeOf(dtype); bytes > 0) {
    std::memcpy(to, from, bytes);
  }
}

}  // namespace doppio
