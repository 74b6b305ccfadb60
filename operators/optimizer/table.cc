#include "doppio/operators/family.h"
#include "doppio/operators/optimizer/dense.h"
#include "doppio/operators/optimizer/per_row.h"
#include "doppio/operators/optimizer/scaling.h"
#include "doppio/operators/optimizer/schedule.h"
#include "doppio/operators/optimizer/sparse.h"

namespace doppio::ops {

void OptimizerFamily(Table& table) {
  // clang-format off
  AddOperators<formula::OptimizerFormulas,
               MomentumSGD, MomentumSGDUpdate, Adagrad, Adam, Adadelta, Wngrad, RmsProp, Ftrl,
               Lars, LearningRateAdaption, ClipTensorByScaling,
               SparseMomentumSGDUpdate, SparseAdagrad, SparseAdam, SparseAdadelta, SparseWngrad,
               SparseFtrl, SmartDecaySparseAdam, ScatterWeightedSum,
               RowWiseSparseAdagrad, RowWiseSparseAdam, RowWiseCounter,
               SparseNormalize, SparseLpRegularizer, EnsureClipped,
               Iter, AtomicIter, CreateMutex, LearningRate>(table);
  // clang-format on
}

}  // namespace doppio::ops
