// The value of a blob: a dense array that owns its elements, or one object (see object.h).
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "doppio/runtime/tensor/device.h"
#include "doppio/runtime/tensor/dtype.h"
#include "doppio/runtime/tensor/memory.h"
#include "doppio/runtime/tensor/object.h"
#include "doppio/runtime/tensor/shape.h"

namespace doppio {

// All there is to know about a tensor but its values.
struct TensorSpec {
  DType dtype = DType::kUndefined;
  const internal::ObjectType* object_type = nullptr;  // With kObject, whose shape is a scalar's.
  Shape shape;
  Quantization quantization;  // With kQUInt8 and kQInt32.

  TensorSpec() = default;
  TensorSpec(DType dtype, const Shape& shape, Quantization quantization = {})
      : dtype(dtype), shape(shape), quantization(quantization) {}
  explicit TensorSpec(const internal::ObjectType* type)
      : dtype(DType::kObject), object_type(type) {}

  size_t bytes() const { return SizeOf(dtype) * shape.elements(); }
  bool cpu_only() const { return dtype == DType::kString || dtype == DType::kObject; }
  bool operator==(const TensorSpec&) const = default;
};

// "float32[2, 3]", or "an object of type Queue"
std::string ToString(const TensorSpec& spec);

class Tensor;

namespace internal {
// A tensor over memory that stays the caller's. It is only to be read, or copied from.
Tensor Borrowed(const TensorSpec& spec, const void* data, Device device = {});

// A numeric tensor over memory that it did not allocate, such as part of a file. It holds `data`
// until it is resized or destroyed.
Tensor Adopted(const TensorSpec& spec, std::shared_ptr<void> data);

// A second owner of a numeric tensor's memory. Neither may be written until it has been resized or
// assigned to, which gives it memory of its own. The memory of `retired` is kept for that.
Tensor Shared(const Tensor& tensor, Tensor retired);
bool IsShared(const Tensor& tensor);

// What the object's Save returns, and the object that it stands for.
std::string SaveObject(const Tensor& object);
Tensor LoadObject(const ObjectType* type, std::string_view saved);

// Both leave `tensor` on `device`, in the memory that it has if that will do. If allocating fails,
// nothing has changed.
void ResizeOn(Device device, const TensorSpec& spec, Tensor& tensor);
void AssignOn(Device device, const Tensor& value, Tensor& tensor);
}  // namespace internal

// A value, like std::vector: a copy copies the elements, and is on the same device. Strings and
// objects cannot be on a GPU.
class Tensor {
 public:
  // Holds nothing; its dtype is kUndefined.
  Tensor() = default;

  // Filled with zeros.
  Tensor(DType dtype, const Shape& shape, Device device = {});

  // Copies `values`, which are in row-major order: Tensor::Of<float>({2}, {0.5, 1}).
  template <class T>
  static Tensor Of(const Shape& shape, const std::vector<T>& values) {
    Require(static_cast<int64_t>(values.size()) == shape.elements(),
            "shape {} takes {} values, not {}", shape, shape.elements(), values.size());
    Tensor tensor(kDTypeOf<T>, shape);
    std::copy(values.begin(), values.end(), static_cast<T*>(tensor.data()));
    return tensor;
  }

  template <class T>
  static Tensor OfObject(T object) {
    Tensor tensor;
    tensor.Resize(TensorSpec(&internal::kObjectType<T>));
    *static_cast<T*>(tensor.data()) = std::move(object);
    return tensor;
  }

  Tensor(const Tensor& other) { *this = other; }
  Tensor(Tensor&& other) noexcept { *this = std::move(other); }
  // Reuses this tensor's memory when it is large enough.
  Tensor& operator=(const Tensor& other);
  Tensor& operator=(Tensor&& other) noexcept;
  ~Tensor() = default;

  const TensorSpec& spec() const { return spec_; }
  DType dtype() const { return spec_.dtype; }
  const Shape& shape() const { return spec_.shape; }
  Device device() const { return device_; }

  // A copy on `device`.
  Tensor To(Device device) const;

  // The elements. Throws Error unless they are of type T, and on the CPU.
  template <class T>
  std::span<T> values() {
    RequireType(kDTypeOf<T>);
    return {static_cast<T*>(data_), static_cast<size_t>(shape().elements())};
  }
  template <class T>
  std::span<const T> values() const {
    RequireType(kDTypeOf<T>);
    return {static_cast<const T*>(data_), static_cast<size_t>(shape().elements())};
  }

  // Throws Error unless it holds an object of type T.
  template <class T>
  const T& object() const {
    Require(spec_.object_type == &internal::kObjectType<T>, "the value is {}, but was read as {}",
            ToString(spec_), T::kName);
    return *static_cast<const T*>(data_);
  }

  // An address on the tensor's device.
  void* data() { return data_; }
  const void* data() const { return data_; }

  // The bytes that Resize can give a numeric tensor without allocating.
  size_t capacity() const;

  // Leaves the values unspecified. Allocates only to grow, and changes nothing if that fails.
  void Resize(const TensorSpec& spec);

  // The same spec and the same bits, on whichever devices.
  bool operator==(const Tensor& other) const;

 private:
  friend Tensor internal::Borrowed(const TensorSpec& spec, const void* data, Device device);
  friend Tensor internal::Adopted(const TensorSpec& spec, std::shared_ptr<void> data);
  friend void internal::ResizeOn(Device device, const TensorSpec& spec, Tensor& tensor);
  friend Tensor internal::Shared(const Tensor& tensor, Tensor retired);
  friend bool internal::IsShared(const Tensor& tensor);

  struct Storage;

  void RequireType(DType dtype) const;

  void* data_ = nullptr;  // Into one of the last three, unless it is borrowed.
  TensorSpec spec_;
  Device device_;
  std::shared_ptr<Storage> storage_;
  std::shared_ptr<void> object_;  // Or adopted memory.
  std::vector<std::string> strings_;
};

namespace internal {
// Copies `count` elements between ranges that do not overlap.
void CopyElements(DType dtype, const void* from, int64_t count, void* to);
}  // namespace internal

}  // namespace doppio

template <>
struct fmt::formatter<doppio::TensorSpec> : doppio::internal::ToStringFormatter {};
