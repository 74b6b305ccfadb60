#include "doppio/operators/family.h"
#include "doppio/operators/index/addressed.h"
#include "doppio/operators/index/lookups.h"
#include "doppio/operators/index/positions.h"
#include "doppio/operators/index/searches.h"
#include "doppio/operators/index/selections.h"

namespace doppio::ops {

void IndexFamily(Table& table) {
  // clang-format off
  AddOperators<formula::IndexFormulas,
               Gather, BatchGather, BatchGatherGradient, SparseToDense, JoinSlices, OneHot,
               GatherElements, GatherND, ScatterElements, ScatterND, TensorScatter,
               Scatter, ScatterAssign,
               Range, Trilu, ReverseSequence, NonZero, UniqueSlices, NonMaxSuppression,
               ArgExtreme<true>, ArgExtreme<false>, TopK, TopKGradient,
               BooleanMask, BooleanMaskGradient>(table);
  // clang-format on
}

}  // namespace doppio::ops
