#include "doppio/operators/conv/conv.h"
#include "doppio/operators/conv/conv_integer.h"
#include "doppio/operators/conv/int8_conv.h"
#include "doppio/operators/family.h"

namespace doppio::ops {

void ConvFamily(Table& table) {
  AddOperators<NoFormulas, Conv, ConvGradient, ConvInteger, ConvTranspose, ConvTransposeGradient>(
      table);
  AddOperators<NoFormulas, Int8Conv, Int8ConvRelu, Int8ConvTranspose>(table);
}

}  // namespace doppio::ops
