#include "doppio/operators/elementwise/activations.h"
#include "doppio/operators/elementwise/binary.h"
#include "doppio/operators/elementwise/binary_gradient.h"
#include "doppio/operators/elementwise/casts.h"
#include "doppio/operators/elementwise/combinations.h"
#include "doppio/operators/elementwise/comparisons.h"
#include "doppio/operators/elementwise/math_function.h"
#include "doppio/operators/elementwise/pairs.h"
#include "doppio/operators/elementwise/rounding.h"
#include "doppio/operators/elementwise/row_arithmetic.h"
#include "doppio/operators/elementwise/sum.h"
#include "doppio/operators/elementwise/unary.h"
#include "doppio/operators/family.h"

namespace doppio::ops {

void ElementwiseFamily(Table& table) {
  // clang-format off
  AddOperators<formula::ElementwiseFormulas,
               Add, AddGradient, Sub, SubGradient, Mul, MulGradient, Div, DivGradient,
               Sum, Mean, MeanGradient, WeightedSum, WeightedSumGradient,
               Extreme<true>, ExtremeGradient<true>, Extreme<false>, ExtremeGradient<false>,
               Pow, PowGradient, Negative, Sign, RoundDown, RoundUp, RoundToNearest, MathFunction,
               Maximum, Minimum, Remainder, BitwiseAnd, BitwiseOr, BitwiseXor, BitShift,
               PRelu, PReluGradient, AffineChannel, AffineChannelGradient, Dropout, DropoutGrad,
               ElementwiseLinear, ElementwiseLinearGradient, RowMul, SumReduceLike, Mod,
               EQ, NE, LT, LE, GT, GE, And, Or, Xor, Not, IsNaN, Where,
               Cast, Reinterpret, FloatToHalf, HalfToFloat>(table);
  // clang-format on
  [&]<class... F>(List<F...>) {
    AddOperators<formula::ElementwiseFormulas, Unary<F>..., UnaryGradient<F>...>(table);
  }(formula::kFunctions);
}

}  // namespace doppio::ops
