#include "doppio/operators/family.h"
#include "doppio/operators/int8/arithmetic.h"
#include "doppio/operators/int8/conversions.h"

namespace doppio::ops {

void Int8Family(Table& table) {
  // clang-format off
  AddOperators<NoFormulas,
               Int8Quantize, Int8Dequantize, Int8GivenTensorFill, Int8GivenIntTensorFill,
               Int8Relu, Int8LeakyRelu, Int8Sigmoid, Int8Softmax,
               Int8Add, Int8AddRelu, Int8Sum, Int8SumRelu>(table);
  // clang-format on
}

}  // namespace doppio::ops
