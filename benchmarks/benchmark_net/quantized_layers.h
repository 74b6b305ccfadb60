// Compares a quantised ONNX model with the float one that it was made from, layer by layer.
//
// Quantisers keep the names of tensors, so two operators are twins if they write the same name. To
// find a layer's error, its quantised operators are spliced into the float model.
#pragma once

#include "doppio/runtime/net/dataflow.h"
#include "doppio/runtime/net/net.h"
#include "doppio/runtime/profile/profile.h"

namespace doppio::benchmark_net {

struct TimedModel {
  const NetDef& net;
  // With all the weights, and the same inputs for both models.
  internal::Environment& host;
  // Taken in turns with the other model's.
  const Profile& profile;
};

// `results` are the quantised model's `outputs`. Of `options` it reads `max_error` and `progress`.
PrecisionComparison CompareQuantizedLayers(const TimedModel& quantized, const TimedModel& original,
                                           const internal::Names& outputs,
                                           std::span<const Tensor> results,
                                           const PrecisionComparisonOptions& options);

}  // namespace doppio::benchmark_net
