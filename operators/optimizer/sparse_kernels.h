// The launchers of the sparse optimisers. `sorted` is from SortRows, and they do nothing once the
// stream has a fault.
#pragma once

#include "doppio/kernels/lookup/lookup_kernels.h"
#include "doppio/operators/optimizer/row_rules.h"
#include "doppio/operators/optimizer/row_update.h"

namespace doppio::ops::cuda {

// `io` is (operands) -> (results).
void UpdateRows(const internal::Queue& queue, const RowUpdate& update, const Lookup& lookup,
                const KeyedPosition* sorted, const Arrays& io);

// `io` is the operator's own. Its outputs must hold the state already.
void ApplyRule(const internal::Queue& queue, const RuleRows& rows, const KeyedPosition* sorted,
               const Arrays& io);

void UpdateWngradRate(const internal::Queue& queue, formula::WngradRate rate, const Arrays& io);

}  // namespace doppio::ops::cuda
