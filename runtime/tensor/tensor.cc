#include "doppio/runtime/tensor/tensor.h"

#include <cstring>
#include <mutex>
#include <utility>

#include "doppio/base/spin.h"
#include "doppio/runtime/tensor/view.h"

namespace doppio {

struct Tensor::Storage {
  explicit Storage(Device device) : memory(device) {}

  internal::Memory memory;
  // Memory for the owners that stop sharing this one, so that a steady run allocates none.
  std::vector<std::shared_ptr<Storage>> spares;
  internal::SpinLock spares_lock;

  std::shared_ptr<Storage> TakeSpare() {
    const std::scoped_lock lock(spares_lock);
    if (spares.empty()) return nullptr;
    std::shared_ptr<Storage> spare = std::move(spares.back());
    spares.pop_back();
    return spare;
  }
};

std::string ToString(const TensorSpec& spec) {
  if (spec.object_type != nullptr)
    return fmt::format("an object of type {}", spec.object_type->name);
  if (!IsQuantized(spec.dtype)) return fmt::format("{}{}", spec.dtype, spec.shape);
  return fmt::format("{}{} (scale {}, zero point {})", spec.dtype, spec.shape,
                     spec.quantization.scale, spec.quantization.zero_point);
}

Tensor::Tensor(DType dtype, const Shape& shape, Device device) : device_(device) {
  Require(dtype != DType::kUndefined, "a tensor needs an element type");
  internal::RequireAvailable(device);
  Resize({dtype, shape});
  if (dtype == DType::kString || data_ == nullptr) return;
  if (device.is_cuda()) {
    internal::CudaMemory().Zero(device.index, data_, spec_.bytes());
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
  device_ = std::exchange(other.device_, {});
  storage_ = std::move(other.storage_);
  object_ = std::move(other.object_);
  strings_ = std::exchange(other.strings_, {});
  return *this;
}

Tensor Tensor::To(Device device) const {
  Tensor copy;
  internal::AssignOn(device, *this, copy);
  return copy;
}

size_t Tensor::capacity() const { return storage_ ? storage_->memory.capacity() : 0; }

void Tensor::Resize(const TensorSpec& spec) {
  if (spec.cpu_only()) Require(!device_.is_cuda(), "strings and objects cannot be on a GPU");
  if (spec.dtype == DType::kObject) {
    Require(spec.object_type != nullptr, "an object needs a type; Tensor::OfObject makes one");
    if (!object_ || spec != spec_) object_ = spec.object_type->create();
    data_ = object_.get();
  } else if (spec.dtype == DType::kString) {
    internal::RequireWithinMemoryCap(spec.bytes());
    strings_.resize(spec.shape.elements());
    data_ = strings_.data();
  } else {
    std::shared_ptr<Storage> own = internal::IsShared(*this) ? storage_->TakeSpare() : storage_;
    if (!own) own = std::make_shared<Storage>(device_);
    own->memory.Reserve(spec.bytes());
    data_ = own->memory.data();
    storage_ = std::move(own);
  }
  if (spec.cpu_only()) storage_.reset();
  if (spec.dtype != DType::kObject) object_.reset();
  if (spec.dtype != DType::kString) strings_.clear();
  spec_ = spec;
}

bool Tensor::operator==(const Tensor& other) const {
  if (spec_ != other.spec_) return false;
  if (device().is_cuda()) return other == To({});
  if (other.device().is_cuda()) return other == *this;
  if (dtype() == DType::kObject) return internal::SaveObject(*this) == internal::SaveObject(other);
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
  tensor.device_ = device;
  tensor.spec_ = spec;
  tensor.data_ = const_cast<void*>(data);
  return tensor;
}

Tensor internal::Adopted(const TensorSpec& spec, std::shared_ptr<void> data) {
  Tensor tensor = Borrowed(spec, data.get());
  tensor.object_ = std::move(data);
  return tensor;
}

Tensor internal::Shared(const Tensor& tensor, Tensor retired) {
  Tensor shared = Borrowed(tensor.spec_, tensor.data_, tensor.device_);
  shared.storage_ = tensor.storage_;
  if (retired.storage_ && retired.device_ == tensor.device_ && !IsShared(retired)) {
    retired.storage_->spares.clear();
    const std::scoped_lock lock(shared.storage_->spares_lock);
    auto& spares = shared.storage_->spares;
    if (std::ssize(spares) < shared.storage_.use_count() - 1)
      spares.push_back(std::move(retired.storage_));
  }
  return shared;
}

// Reading the count orders nothing. Releasing a copy of the pointer does, so the reads of an owner
// that has just left on another thread come before our writes.
bool internal::IsShared(const Tensor& tensor) {
  return std::shared_ptr(tensor.storage_).use_count() > 2;
}

std::string internal::SaveObject(const Tensor& object) {
  return object.spec().object_type->save(object.data());
}

Tensor internal::LoadObject(const ObjectType* type, std::string_view saved) {
  Tensor object;
  object.Resize(TensorSpec(type));
  type->load(saved, object.data());
  return object;
}

void internal::ResizeOn(Device device, const TensorSpec& spec, Tensor& tensor) {
  if (tensor.device() == device) return tensor.Resize(spec);
  RequireAvailable(device);
  Tensor moved;
  moved.device_ = device;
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
