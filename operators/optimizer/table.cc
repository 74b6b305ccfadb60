#include "doppio/operators/family.h"
#include "doppio/operators/optimizer/dense.h"
#include "doppio/operators/optimizer/schedule.h"
#include "doppio/operators/optimizer/sparse.h"

namespace doppio::ops {

void OptimizerFamily(Table& table) {
  // clang-format off
  AddOperators<formula::OptimizerFormulas,
               MomentumSGDUpdate, Adagrad, Adam, RmsProp, Lars,
               SparseMomentumSGDUpdate, SparseAdagrad, SparseAdam, ScatterWeightedSum,
               Iter, AtomicIter, CreateMutex, LearningRate>(table);
  // clang-format on
}

}  // namespace doppio::ops
