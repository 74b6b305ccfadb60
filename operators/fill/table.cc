#include "doppio/operators/family.h"
#include "doppio/operators/fill/draws.h"
#include "doppio/operators/fill/fill.h"
#include "doppio/operators/fill/patterns.h"
#include "doppio/operators/fill/random.h"

namespace doppio::ops {

void FillFamily(Table& table) {
  // clang-format off
  AddOperators<NoFormulas,
               ConstantFill, GivenTensorFill, GivenTensorBoolFill, GivenTensorDoubleFill,
               GivenTensorInt16Fill, GivenTensorIntFill, GivenTensorInt64Fill,
               GivenTensorStringFill, UniformFill, GaussianFill, XavierFill, MSRAFill,
               RangeFill, DiagonalFill, Float16ConstantFill, ByteStringFill,
               UniformIntFill, UniqueUniformFill, Float16UniformFill, WeightedSample>(table);
  // clang-format on
}

}  // namespace doppio::ops
