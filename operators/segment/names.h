// Caffe2's name for each combination of a grouping and a reducer.
#pragma once

#include "doppio/operators/segment/reductions.h"

namespace doppio::ops::segment {

using enum Grouping;
using enum SegmentPort;
using enum SegmentReducer;

template <Text kName, SegmentReducer kReducer, SegmentPort... kPorts>
using OfLengths = SegmentGradientNamed<kName, kLengths, kReducer, kPorts...>;
template <Text kName, Grouping kGrouping, SegmentReducer kReducer>
using OfIds = SegmentGradientNamed<kName, kGrouping, kReducer, kDy, kGroups>;
template <Text kName, Grouping kGrouping>
using OfWeightedIds = SegmentGradientNamed<kName, kGrouping, kWeightedSum, kWeights, kDy, kGroups,
                                           kOptionalX, kOptionalLookedUp>;
template <Text kName, SegmentReducer kReducer>
using OfRanges = SegmentGradientNamed<kName, kSortedIds, kReducer, kX, kY, kDy, kGroups>;

template <Text kName, class Gradient, Text kDoc, class OfWeightsToo = Gradient>
using Direct = SegmentReductionNamed<kName, false, Gradient, kDoc, OfWeightsToo>;
template <Text kName, class Gradient, Text kDoc, class OfWeightsToo = Gradient>
using LookingUp = SegmentReductionNamed<kName, true, Gradient, kDoc, OfWeightsToo>;

using LengthsSumGradient =
    OfLengths<"LengthsIndicesInGradientSumGradient", kSum, kDy, kGroups, kRows>;
using LengthsMeanGradient =
    OfLengths<"LengthsIndicesInGradientMeanGradient", kMean, kDy, kGroups, kRows>;
using LengthsMaxGradient =
    OfLengths<"LengthsMaxWithMainInputAndForwardOutputGradient", kMax, kY, kDy, kGroups, kX>;
using LengthsWeightedSumGradient =
    OfLengths<"LengthsWeightedSumGradient", kWeightedSum, kWeights, kDy, kGroups>;
using LengthsWeightsGradient =
    OfLengths<"LengthsWeightedSumWithMainInputGradient", kWeightedSum, kWeights, kDy, kGroups, kX>;
using LengthsSum = Direct<"LengthsSum", LengthsSumGradient, "Sums consecutive rows.">;
using LengthsMean = Direct<"LengthsMean", LengthsMeanGradient, "Averages consecutive rows.">;
using LengthsMax = Direct<"LengthsMax", LengthsMaxGradient,
                          "The maximum of consecutive rows. Tied ones all get its gradient.">;
using LengthsWeightedSum = Direct<"LengthsWeightedSum", LengthsWeightedSumGradient,
                                  "LengthsSum with a weight for each row.", LengthsWeightsGradient>;

using SparseLengthsSumGradient =
    OfLengths<"SparseLengthsIndicesInGradientSumGradient", kSum, kDy, kGroups, kRows>;
using SparseLengthsMeanGradient =
    OfLengths<"SparseLengthsIndicesInGradientMeanGradient", kMean, kDy, kGroups, kRows>;
using SparseLengthsWeightedSumGradient =
    OfLengths<"SparseLengthsIndicesInGradientWeightedSumGradient", kWeightedSum, kWeights, kDy,
              kGroups, kRows>;
using SparseLengthsWeightsGradient =
    OfLengths<"SparseLengthsIndicesInGradientWeightedSumWithMainInputGradient", kWeightedSum,
              kWeights, kDy, kGroups, kX, kLookedUp>;
using SparseLengthsSum =
    LookingUp<"SparseLengthsSum", SparseLengthsSumGradient,
              "Sums the rows of a table that consecutive indices name. Its gradient is sparse.">;
using SparseLengthsMean =
    LookingUp<"SparseLengthsMean", SparseLengthsMeanGradient, "SparseLengthsSum over each length.">;
using SparseLengthsWeightedSum =
    LookingUp<"SparseLengthsWeightedSum", SparseLengthsWeightedSumGradient,
              "SparseLengthsSum with a weight for each index.", SparseLengthsWeightsGradient>;

// Nets from older versions of Caffe2 have these.
using OldLengthsSumGradient = OfLengths<"LengthsSumGradient", kSum, kDy, kGroups>;
using OldLengthsMeanGradient = OfLengths<"LengthsMeanGradient", kMean, kDy, kGroups>;
using OldSparseLengthsSumGradient = OfLengths<"SparseLengthsSumGradient", kSum, kDy, kGroups>;
using OldSparseLengthsMeanGradient = OfLengths<"SparseLengthsMeanGradient", kMean, kDy, kGroups>;
using OldSparseLengthsWeightedSumGradient =
    OfLengths<"SparseLengthsWeightedSumGradient", kWeightedSum, kWeights, kDy, kGroups>;

using SortedSegmentSumGradient = OfIds<"SortedSegmentSumGradient", kSortedIds, kSum>;
using SortedSegmentSum =
    Direct<"SortedSegmentSum", SortedSegmentSumGradient, "Sums the rows that have the same id.">;
using SparseSortedSegmentSum = LookingUp<"SparseSortedSegmentSum", SortedSegmentSumGradient,
                                         "Gather, and then SortedSegmentSum.">;
using SortedSegmentMeanGradient = OfIds<"SortedSegmentMeanGradient", kSortedIds, kMean>;
using SortedSegmentMean = Direct<"SortedSegmentMean", SortedSegmentMeanGradient,
                                 "Averages the rows that have the same id.">;
using SparseSortedSegmentMean = LookingUp<"SparseSortedSegmentMean", SortedSegmentMeanGradient,
                                          "Gather, and then SortedSegmentMean.">;
using SortedSegmentWeightedSumGradient =
    OfWeightedIds<"SortedSegmentWeightedSumGradient", kSortedIds>;
using SortedSegmentWeightedSum =
    Direct<"SortedSegmentWeightedSum", SortedSegmentWeightedSumGradient,
           "SortedSegmentSum with a weight for each row.">;
using SparseSortedSegmentWeightedSum =
    LookingUp<"SparseSortedSegmentWeightedSum", SortedSegmentWeightedSumGradient,
              "Gather, and then SortedSegmentWeightedSum.">;

using UnsortedSegmentSumGradient = OfIds<"UnsortedSegmentSumGradient", kUnsortedIds, kSum>;
using UnsortedSegmentSum = Direct<"UnsortedSegmentSum", UnsortedSegmentSumGradient,
                                  "Sums the rows that have the same id.">;
using SparseUnsortedSegmentSum = LookingUp<"SparseUnsortedSegmentSum", UnsortedSegmentSumGradient,
                                           "Gather, and then UnsortedSegmentSum.">;
using UnsortedSegmentMeanGradient = OfIds<"UnsortedSegmentMeanGradient", kUnsortedIds, kMean>;
using UnsortedSegmentMean = Direct<"UnsortedSegmentMean", UnsortedSegmentMeanGradient,
                                   "Averages the rows that have the same id.">;
using SparseUnsortedSegmentMean =
    LookingUp<"SparseUnsortedSegmentMean", UnsortedSegmentMeanGradient,
              "Gather, and then UnsortedSegmentMean.">;
using UnsortedSegmentWeightedSumGradient =
    OfWeightedIds<"UnsortedSegmentWeightedSumGradient", kUnsortedIds>;
using UnsortedSegmentWeightedSum =
    Direct<"UnsortedSegmentWeightedSum", UnsortedSegmentWeightedSumGradient,
           "UnsortedSegmentSum with a weight for each row.">;
using SparseUnsortedSegmentWeightedSum =
    LookingUp<"SparseUnsortedSegmentWeightedSum", UnsortedSegmentWeightedSumGradient,
              "Gather, and then UnsortedSegmentWeightedSum.">;

using SortedSegmentRangeSumGradient = OfRanges<"SortedSegmentRangeSumGradient", kSum>;
using SortedSegmentRangeSum =
    Direct<"SortedSegmentRangeSum", SortedSegmentRangeSumGradient, "As SortedSegmentSum.">;
using SortedSegmentRangeMeanGradient = OfRanges<"SortedSegmentRangeMeanGradient", kMean>;
using SortedSegmentRangeMean =
    Direct<"SortedSegmentRangeMean", SortedSegmentRangeMeanGradient, "As SortedSegmentMean.">;
using SortedSegmentRangeMaxGradient = OfRanges<"SortedSegmentRangeMaxGradient", kMax>;
using SortedSegmentRangeMax = Direct<"SortedSegmentRangeMax", SortedSegmentRangeMaxGradient,
                                     "The maximum of the rows that have the same id.">;
using SortedSegmentRangeLogSumExpGradient =
    OfRanges<"SortedSegmentRangeLogSumExpGradient", kLogSumExp>;
using SortedSegmentRangeLogSumExp =
    Direct<"SortedSegmentRangeLogSumExp", SortedSegmentRangeLogSumExpGradient,
           "log(sum(exp(x))) over the rows that have the same id.">;
using SortedSegmentRangeLogMeanExpGradient =
    OfRanges<"SortedSegmentRangeLogMeanExpGradient", kLogMeanExp>;
using SortedSegmentRangeLogMeanExp =
    Direct<"SortedSegmentRangeLogMeanExp", SortedSegmentRangeLogMeanExpGradient,
           "log(mean(exp(x))) over the rows that have the same id.">;

}  // namespace doppio::ops::segment
