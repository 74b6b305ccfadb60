#include "doppio/runtime/tensor/view.h"

#include "doppio/runtime/gpu/backend.h"

namespace doppio::internal {

void RequireUsable(const TensorSpec& spec, const void* data, Device device, std::string_view name) {
  Require(spec.dtype != DType::kUndefined, "the tensor fed to '{}' holds nothing", name);
  RequireAvailable(device);
  Require(spec.dtype != DType::kString || !device.is_cuda(), "strings cannot be on a GPU");
  if (spec.shape.elements() == 0) return;
  Require(data != nullptr, "the memory of '{}', which is {}, is a null pointer", name, spec);
  const size_t alignment = std::min(SizeOf(spec.dtype), alignof(double));
  Require(reinterpret_cast<uintptr_t>(data) % alignment == 0,
          "the memory of '{}', which is {}, is not aligned to {} bytes", name, spec, alignment);
}

void CopyInto(const Tensor& value, const MutableTensorView& view) {
  if (value.data() == view.data || value.shape().elements() == 0) return;
  if (view.device.is_cuda() || value.device().is_cuda()) {
    Cuda().Copy(value.device(), value.data(), view.device, view.data, value.spec().bytes());
  } else {
    CopyElements(value.dtype(), value.data(), value.shape().elements(), view.data);
  }
}

}  // namespace doppio::internal
