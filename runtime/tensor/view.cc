#include "doppio/runtime/tensor/view.h"

namespace doppio::internal {

void RequireUsable(const TensorSpec& spec, const void* data, Device device, std::string_view name) {
  Require(spec.dtype != DType::kUndefined, "the tensor fed to '{}' holds nothing", name);
  RequireAvailable(device);
  Require(!spec.cpu_only() || !device.is_cuda(), "strings and objects cannot be on a GPU");
  Require((spec.dtype == DType::kObject) == (spec.object_type != nullptr),
          "'{}' needs an object's type; Tensor::OfObject makes one", name);
  if (spec.shape.elements() == 0) return;
  Require(data != nullptr, "the memory of '{}', which is {}, is a null pointer", name, spec);
  const size_t alignment = std::clamp<size_t>(SizeOf(spec.dtype), 1, alignof(double));
  Require(reinterpret_cast<uintptr_t>(data) % alignment == 0,
          "the memory of '{}', which is {}, is not aligned to {} bytes", name, spec, alignment);
}

void CopyInto(const Tensor& value, const MutableTensorView& view) {
  if (value.data() == view.data || value.shape().elements() == 0) return;
  if (const ObjectType* type = value.spec().object_type) {
    type->copy(value.data(), view.data);
  } else if (view.device.is_cuda() || value.device().is_cuda()) {
    CudaMemory().Copy(value.device(), value.data(), view.device, view.data, value.spec().bytes());
  } else {
    CopyElements(value.dtype(), value.data(), value.shape().elements(), view.data);
  }
}

}  // namespace doppio::internal
