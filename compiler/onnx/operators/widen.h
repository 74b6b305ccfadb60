// Internal: arithmetic takes no integers of fewer than 32 bits.
#pragma once

#include "doppio/compiler/onnx/node.h"

namespace doppio::onnx {

// Casts bool and the narrow integers to int32. Node::Cast takes a result back.
inline Value AtLeast32Bits(Node& node, const Value& value) {
  return SizeOf(Stored(value.dtype)) < sizeof(int32_t) ? node.Cast(value, DType::kInt32) : value;
}

}  // namespace doppio::onnx
