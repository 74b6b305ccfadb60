#pragma once

#include "doppio/operators/reduce/fold_plan.h"
#include "doppio/operators/toolkit/bodies.h"
#include "doppio/operators/toolkit/formulas.h"
#include "doppio/runtime/cuda/queue.h"

namespace doppio::ops::cuda {

using internal::Queue;

void MapFormula(const Queue& queue, const Formula& formula, int64_t count, const Indexer& indexer,
                const Arrays& io, uint64_t key);
void SumTerms(const Queue& queue, const Term& term, const FoldPlan& plan, double scale,
              const Arrays& io, std::byte* scratch);
void RunLoop(const Queue& queue, const Body& body, int64_t count, const Arrays& io);

}  // namespace doppio::ops::cuda
