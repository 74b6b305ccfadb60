#include "doppio/operators/family.h"
#include "doppio/operators/segment/names.h"
#include "doppio/operators/segment/rowwise.h"

namespace doppio::ops {

void SegmentFamily(Table& table) {
  using namespace segment;
  // clang-format off
  AddOperators<NoFormulas,
               LengthsSumGradient, LengthsMeanGradient, LengthsMaxGradient,
               LengthsWeightedSumGradient, LengthsWeightsGradient, LengthsSum, LengthsMean,
               LengthsMax, LengthsWeightedSum,
               SparseLengthsSumGradient, SparseLengthsMeanGradient,
               SparseLengthsWeightedSumGradient, SparseLengthsWeightsGradient, SparseLengthsSum,
               SparseLengthsMean, SparseLengthsWeightedSum, SparseLengthsPositionalWeightedSum,
               OldLengthsSumGradient, OldLengthsMeanGradient, OldSparseLengthsSumGradient,
               OldSparseLengthsMeanGradient, OldSparseLengthsWeightedSumGradient,
               SortedSegmentSumGradient, SortedSegmentSum, SparseSortedSegmentSum,
               SortedSegmentMeanGradient, SortedSegmentMean, SparseSortedSegmentMean,
               SortedSegmentWeightedSumGradient, SortedSegmentWeightedSum,
               SparseSortedSegmentWeightedSum,
               UnsortedSegmentSumGradient, UnsortedSegmentSum, SparseUnsortedSegmentSum,
               UnsortedSegmentMeanGradient, UnsortedSegmentMean, SparseUnsortedSegmentMean,
               UnsortedSegmentWeightedSumGradient, UnsortedSegmentWeightedSum,
               SparseUnsortedSegmentWeightedSum,
               SortedSegmentRangeSumGradient, SortedSegmentRangeSum,
               SortedSegmentRangeMeanGradient, SortedSegmentRangeMean,
               SortedSegmentRangeMaxGradient, SortedSegmentRangeMax,
               SortedSegmentRangeLogSumExpGradient, SortedSegmentRangeLogSumExp,
               SortedSegmentRangeLogMeanExpGradient, SortedSegmentRangeLogMeanExp,
               FloatToFused8Bit, HalfToFused8Bit, FloatToFusedHalf8Bit, HalfToFusedHalf8Bit,
               Fused8BitToFloat, Fused8BitToHalf, FusedHalf8BitToFloat, FusedHalf8BitToHalf,
               GatherFused8Bit, Fused8BitSum, Fused8BitMean, Fused8BitWeightedSum,
               FloatToUnfused8Bit, Unfused8BitToFloat,
               Unfused8BitSum, Unfused8BitMean, Unfused8BitWeightedSum,
               Unfused8BitWeightedMean>(table);
  // clang-format on
}

}  // namespace doppio::ops
