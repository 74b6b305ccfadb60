#include "doppio/runtime/tensor/tensor.h"

#include <cstring>
#include <utility>

#include "doppio/runtime/gpu/backend.h"
#include "doppio/runtime/tensor/view.h"

namespace doppio {

std::string ToString(const TensorSpec& spec) { return fmt::format("{}{}", spec.dtype, spec.shape); }

Tensor::Tensor(DType dtype, const Shape& shape, Device device) : memory_(device) {
  Require(dtype != DType::kUndefined, "a tensor needs an element type");
  internal::RequireAvailable(device);
  Resize({dtype, shape});
  if (dtype == DType::kString || data_ == nullptr) return;
  if (device.is_cuda()) {
    internal::Cuda().Zero(device.index, data_, spec_.bytes());
  } else {
    std::memset(data_, 0, spec_.bytes());
  }
}

Tensor& Tensor::operator=(const Tensor& other) {
  if (this != &other) internal::AssignOn(other.device(), other, *this);
  return *this;
}

Tensor& Tensor::operator=(Tensor&& other) noexcept {
  data_ = std::exchange(other.data_, nullptr);
  spec_ = std::exchange(other.spec_, {});
  memory_ = std::move(other.memory_);
  strings_ = std::exchange(other.strings_, {});
  return *this;
}

Tensor Tensor::To(Device device) const {
  Tensor copy;
  internal::AssignOn(device, *this, copy);
  return copy;
}

void Tensor::Resize(const TensorSpec& spec) {
  if (spec.dtype == DType::kString) {
    Require(!device().is_cuda(), "strings cannot be on a GPU");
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
  if (device().is_cuda()) return other == To({});
  if (other.device().is_cuda()) return other == *this;
  if (dtype() == DType::kString)
    return std::ranges::equal(values<std::string>(), other.values<std::string>());
  return spec_.bytes() == 0 || std::memcmp(data_, other.data_, spec_.bytes()) == 0;
}

void Tensor::RequireType(DType dtype) const {
  Require(dtype == spec_.dtype, "the tensor is {}, but was read as {}", spec_, dtype);
  Require(!device().is_cuda(), "the tensor is on {}; To({{}}) copies it to the CPU", device());
}

Tensor internal::Borrowed(const TensorSpec& spec, const void* data, Device device) {
  Tensor tensor;
  tensor.memory_ = Memory(device);
  tensor.spec_ = spec;
  tensor.data_ = const_cast<void*>(data);
  return tensor;
}

void internal::ResizeOn(Device device, const TensorSpec& spec, Tensor& tensor) {
  if (tensor.device() == device) return tensor.Resize(spec);
  RequireAvailable(device);
  Tensor moved;
  moved.memory_ = Memory(device);
  moved.Resize(spec);
  tensor = std::move(moved);
}

void internal::AssignOn(Device device, const Tensor& value, Tensor& tensor) {
  if (&value == &tensor) {
    if (tensor.device() != device) tensor = value.To(device);
    return;
  }
  ResizeOn(device, value.spec(), tensor);
  if (value.data() != nullptr) CopyInto(value, MutableTensorView(tensor));
}

void internal::CopyElements(DType dtype, const void* from, int64_t count, void* to) {
  if (dtype == DType::kString) {
    std::copy_n(static_cast<const std::string*>(from), count, static_cast<std::string*>(to));
  } else if (const size_t bytes = count * SizeOf(dtype); bytes > 0) {
    std::memcpy(to, from, bytes);
  }
}

}  // namespace doppio
