// Internal: tensors to and from NumPy's .npy format.
#pragma once

#include <string>
#include <string_view>

#include "doppio/runtime/tensor/tensor.h"

namespace doppio::internal {

bool IsNpy(std::string_view bytes);

// Takes format versions 1 to 3, either byte order, and C or Fortran order.
Tensor TensorFromNpy(std::string_view bytes);

// Throws for strings, whose lengths NumPy would not keep.
std::string TensorToNpy(const Tensor& tensor);

}  // namespace doppio::internal
