// The operators that one source file each keeps to itself. Those with a header are in catalogue.h.
#pragma once

#include <span>

#include "doppio/runtime/op/operator.h"

namespace doppio::ops {

using Family = std::span<const internal::OpEntry>;

// A constant table, so nothing runs before main and the linker drops no operator.
template <class... Op>
constexpr std::array kFamily = {internal::Entry<Op>(!requires { Op::kImpure; })...};

Family Activations();
Family BatchNormalizations();
Family Casts();
Family Classification();
Family Combinations();
Family Comparisons();
Family DenseOptimizers();
Family EndReductions();
Family Functions();
Family Lookups();
Family NormReductions();
Family PairLosses();
Family Rearrangements();
Family Resamplings();
Family SampleNormalizations();
Family Schedules();
Family SegmentReductions();
Family Selections();
Family Shapes();
Family SparseOptimizers();
Family TransposedConvolutions();
Family VectorNormalizations();

}  // namespace doppio::ops
