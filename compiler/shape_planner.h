// Internal: takes a compiled net to new input shapes without running it. Each step prepares its
// kernel, which tells the shapes of its outputs, and the steps on short lists are computed.
#pragma once

#include "doppio/compiler/numbered_values.h"

namespace doppio::internal {

class ShapePlanner {
 public:
  // Both must outlive this.
  ShapePlanner(const NumberedValues& values, Net& net);

  // Returns the spec of each value, for the inputs as they are now. What only a run can tell has
  // the type kUndefined. Throws OperatorError.
  const std::vector<TensorSpec>& Plan();

 private:
  void PlanStep(Step& step, const NumberedValues::Ports& ports, const CpuDevice& cpu);
  void PrepareKernel(Step& step, const CpuDevice& cpu);
  bool ComputesShortLists(const Step& step) const;

  const NumberedValues& values_;
  Net& net_;
  // These have one entry for each value.
  std::vector<const Blob*> given_;  // Null if a step writes it.
  std::vector<TensorSpec> specs_;
  std::vector<const Tensor*> known_;
  std::vector<Tensor> short_lists_;
  // For one step at a time.
  std::vector<InferredInput> inputs_;
  std::vector<const void*> input_data_;
  std::vector<void*> output_data_;
  Memory scratch_;
};

}  // namespace doppio::internal
