#include "doppio/operators/conv/conv.h"
#include "doppio/operators/conv/conv_integer.h"
#include "doppio/operators/family.h"

namespace doppio::ops {

void ConvFamily(Table& table) {
  AddOperators<NoFormulas, Conv, ConvGradient, ConvInteger, ConvTranspose, ConvTransposeGradient>(
      table);
}

}  // namespace doppio::ops
