// The launchers of lookup_kernels.h as links of a chain, and the errors for their faults.
#pragma once

#include "doppio/kernels/chain/chain.h"
#include "doppio/kernels/lookup/lookup_kernels.h"

namespace doppio::ops {

using ExplainFault = decltype(internal::GpuTraits::explain);

// The traits of a kernel that reports a LookupFault. `other` explains a kOther.
internal::GpuTraits LookupTraits(const ExplainFault& other = nullptr);

// Adds a link that checks and sorts the indices, and returns where the result will be. If an
// earlier link has `checked` them, that one explains the fault.
Slot AddSortedRows(Chain& chain, const Lookup& lookup, Slot indices, bool checked = false);

// (X, checked indices) -> (Y)
Kernel PrepareGatherRows(const Lookup& lookup, DType dtype);

// (sorted rows, values) -> (Y), in place.
Kernel PrepareAssignRows(const Lookup& lookup, DType dtype);

// (sorted rows, values, weight or null, scale or null) -> (Y), in place. See RowFactors.
Kernel PrepareReduceIntoRows(const Lookup& lookup, DType dtype,
                             cuda::RowReducer reducer = cuda::RowReducer::kAdd);

}  // namespace doppio::ops
