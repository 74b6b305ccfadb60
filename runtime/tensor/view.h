// Tensors over the application's own memory:
//
//   float pixels[3 * 224 * 224];
//   const doppio::TensorView image({1, 3, 224, 224}, pixels);
#pragma once

#include "doppio/runtime/tensor/tensor.h"

namespace doppio {

// Owns nothing. The elements are in row-major order, and aligned for their type.
template <class Void>
struct BasicTensorView {
  TensorSpec spec;
  Void* data = nullptr;
  Device device;

  BasicTensorView() = default;
  BasicTensorView(const TensorSpec& spec, Void* data, Device device = {})
      : spec(spec), data(data), device(device) {}

  template <class T>
  BasicTensorView(const Shape& shape, T* elements)
      : BasicTensorView({kDTypeOf<std::remove_const_t<T>>, shape}, static_cast<Void*>(elements)) {}

  explicit BasicTensorView(std::conditional_t<std::is_const_v<Void>, const Tensor, Tensor>& tensor)
      : BasicTensorView(tensor.spec(), tensor.data(), tensor.device()) {}
};

using TensorView = BasicTensorView<const void>;
using MutableTensorView = BasicTensorView<void>;

namespace internal {

// Throws, with `name`, unless the view has a type and memory that suits it.
void RequireUsable(const TensorSpec& spec, const void* data, Device device, std::string_view name);

template <class Void>
Tensor Borrowed(const BasicTensorView<Void>& view, std::string_view name) {
  RequireUsable(view.spec, view.data, view.device, name);
  return Borrowed(view.spec, view.data, view.device);
}

// The two have the same spec.
void CopyInto(const Tensor& value, const MutableTensorView& view);

}  // namespace internal
}  // namespace doppio
