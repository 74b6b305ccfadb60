// How the entmax family puts its CPU kernels together.
#pragma once

#include "doppio/operators/common/chain.h"
#include "doppio/operators/entmax/family.h"

namespace doppio::ops {

// Builds a kernel for a plan. Its links compute in float32 or float64, whatever is stored.
class MappingChain : public Chain {
 public:
  MappingChain(const MappingPlan& plan, const CpuDevice& cpu);

  // Adds a row pass, and gives it the parameter.
  void AddPass(RowFunction function, Slot values, Slot other, Slot extras, Slot results,
               Slot row_results);

  // Adds the pass from logits to probabilities.
  void AddForward(Slot x, Slot y);

  // Sums dAlpha over the rows that share a value, into the second output.
  void AddAlphaSum(Slot per_row);

  Kernel Finish() const;

 private:
  const MappingPlan& plan_;
  CpuDevice cpu_;
  Slot parameters_ = None();
  std::string name_;
};

}  // namespace doppio::ops
