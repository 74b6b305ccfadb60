#include "doppio/runtime/tensor/half.h"

#include <fp16.h>

namespace doppio {

float ToFloat(Float16 half) { return fp16_ieee_to_fp32_value(half.bits); }

template <>
Float16 RoundTo(float value) {
  return {fp16_ieee_from_fp32_value(value)};
}

}  // namespace doppio
