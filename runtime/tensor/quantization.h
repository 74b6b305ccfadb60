// How integers stand for real numbers: q means scale * (q - zero_point).
#pragma once

#include <cstdint>

namespace doppio {

struct Quantization {
  float scale = 1;
  int32_t zero_point = 0;

  bool operator==(const Quantization&) const = default;
};

// The elements of a quantised tensor, whose spec has its Quantization. They are types of their own
// so that an operator for plain integers refuses them.
enum class QUInt8 : uint8_t {};
enum class QInt32 : int32_t {};

}  // namespace doppio
