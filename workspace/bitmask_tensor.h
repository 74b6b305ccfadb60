// A tensor that stores only what is not zero, and a bit for each element.
#pragma once

#include <array>
#include <string_view>

#include "doppio/runtime/tensor/tensor.h"

namespace doppio {

// The outputs of the operator BitmaskCompress. docs/bitmask.md describes them.
struct BitmaskTensor {
  // What follows a weight's name in those of its parts, in files and in nets.
  static constexpr std::array<std::string_view, 4> kSuffixes = {".compressed", ".bitmask",
                                                                ".row_offsets", ".shape"};

  static BitmaskTensor FromDense(const Tensor& dense);

  // Throws Error if the parts disagree.
  Tensor ToDense() const;

  size_t bytes() const;

  // In the order of kSuffixes.
  std::array<Tensor*, 4> parts() { return {&values, &bitmask, &row_offsets, &shape}; }
  std::array<const Tensor*, 4> parts() const { return {&values, &bitmask, &row_offsets, &shape}; }

  Tensor values;
  Tensor bitmask;
  Tensor row_offsets;
  Tensor shape;
};

}  // namespace doppio
