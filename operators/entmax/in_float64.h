// Computes a mapping in float64 where float32 has too few digits, on any device.
#pragma once

#include "doppio/operators/common/chain.h"
#include "doppio/operators/entmax/family.h"

namespace doppio::ops {

// Above alpha = 2, normmax takes a root of each entry's distance from the threshold. That would
// turn float32's rounding of the threshold into errors of 1e-4 and more.
inline bool NeedsFloat64(const MappingPlan& plan) {
  return plan.mapping == Mapping::kNormmax && plan.compute_type() == DType::kFloat32 &&
         (plan.parameter_input || plan.parameter > 2);
}

// `prepare(plan)` makes the mapping's kernel, and `convert(from, to)` one that changes a tensor's
// type to or from float64.
template <class Prepare, class Convert>
Kernel InFloat64(const MappingPlan& plan, const Prepare& prepare, const Convert& convert) {
  MappingPlan wide = plan;
  wide.outputs[0].dtype = DType::kFloat64;
  Chain chain;
  std::vector<Slot> inputs;
  for (size_t i = 0; i < plan.inputs.size(); ++i) {
    wide.inputs[i].dtype = DType::kFloat64;
    inputs.push_back(chain.Temporary(wide.inputs[i].bytes()));
    chain.Add(convert(plan.inputs[i], wide.inputs[i]), {Chain::In(i)}, {inputs[i]});
  }
  const Kernel kernel = prepare(wide);
  chain.Add(kernel, inputs, {inputs[0]});
  chain.Add(convert(wide.outputs[0], plan.outputs[0]), {inputs[0]}, {Chain::Out(0)});
  return chain.Finish(kernel.name);
}

}  // namespace doppio::ops
