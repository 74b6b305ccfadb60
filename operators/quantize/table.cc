#include "doppio/operators/family.h"
#include "doppio/operators/quantize/dequantize_packed.h"
#include "doppio/operators/quantize/matmul_integer.h"
#include "doppio/operators/quantize/quantize_linear.h"

namespace doppio::ops {

void QuantizeFamily(Table& table) {
  AddOperators<NoFormulas, QuantizeLinear, DequantizeLinear, DynamicQuantizeLinear,
               DequantizePacked, MatMulInteger>(table);
}

}  // namespace doppio::ops
