#pragma once

#include <cstdint>

namespace doppio::ops {

enum class Arithmetic : uint8_t { kAdd, kSub, kMul, kDiv };

}  // namespace doppio::ops
