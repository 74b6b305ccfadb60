#include "doppio/operators/family.h"
#include "doppio/operators/index/addressed.h"
#include "doppio/operators/index/lookups.h"
#include "doppio/operators/index/positions.h"
#include "doppio/operators/index/rowwise.h"
#include "doppio/operators/index/searches.h"
#include "doppio/operators/index/segments.h"
#include "doppio/operators/index/selections.h"

namespace doppio::ops {

void IndexFamily(Table& table) {
  // clang-format off
  AddOperators<formula::IndexFormulas,
               Gather, BatchGather, BatchGatherGradient, SparseToDense, JoinSlices, OneHot,
               GatherElements, GatherND, ScatterElements, ScatterND, TensorScatter,
               Range, Trilu, ReverseSequence, NonZero, UniqueSlices, NonMaxSuppression,
               LengthsSum, UnweightedGradient<Pooled::kRows>,
               SparseLengthsSum, UnweightedGradient<Pooled::kSum>,
               SparseLengthsMean, UnweightedGradient<Pooled::kMean>,
               SparseLengthsWeightedSum, WeightedGradient<false>, WeightedGradient<true>,
               FloatToFused8Bit, HalfToFused8Bit, FloatToFusedHalf8Bit, HalfToFusedHalf8Bit,
               Fused8BitToFloat, Fused8BitToHalf, FusedHalf8BitToFloat, FusedHalf8BitToHalf,
               GatherFused8Bit, Fused8BitSum, Fused8BitMean, Fused8BitWeightedSum,
               FloatToUnfused8Bit, Unfused8BitToFloat,
               Unfused8BitSum, Unfused8BitMean, Unfused8BitWeightedSum, Unfused8BitWeightedMean,
               ArgExtreme<true>, ArgExtreme<false>, TopK, TopKGradient,
               BooleanMask, BooleanMaskGradient>(table);
  // clang-format on
}

}  // namespace doppio::ops
