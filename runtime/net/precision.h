// The precision that a Predictor may lower a float32 net to. docs/precision.md has the details.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace doppio {

enum class Precision : uint8_t {
  kFloat32,   // Nothing is computed in fewer bits than the net says.
  kBFloat16,  // Products and convolutions take bfloat16 operands, and sum in float32.
  kFloat16,   // The same with float16, on a GPU.
};

struct PrecisionOptions {
  Precision precision = Precision::kFloat32;
  // Operators that stay in float32, by name, by first output or by type. A name may contain `*`.
  std::vector<std::string> keep_float32;
};

}  // namespace doppio
