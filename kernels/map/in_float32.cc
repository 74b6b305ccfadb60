#include "doppio/kernels/map/in_float32.h"

#include <algorithm>

#include "doppio/kernels/chain/chain.h"

namespace doppio::ops {

Kernel InFloat32(Kernel kernel, const std::vector<TensorSpec>& inputs,
                 const std::vector<TensorSpec>& outputs, PrepareConversion convert) {
  const auto half = [](const TensorSpec& spec) { return IsHalf(spec.dtype); };
  if (std::ranges::none_of(inputs, half) && std::ranges::none_of(outputs, half)) return kernel;
  const auto wide = [](const TensorSpec& spec) { return TensorSpec{DType::kFloat32, spec.shape}; };
  Chain chain;
  const auto slot = [&](const TensorSpec& spec, Slot own) {
    return IsHalf(spec.dtype) ? chain.Temporary(wide(spec).bytes()) : own;
  };
  std::vector<Slot> reads;
  for (size_t i = 0; i < inputs.size(); ++i) {
    reads.push_back(slot(inputs[i], In(i)));
    if (IsHalf(inputs[i].dtype))
      chain.Add(convert(inputs[i], wide(inputs[i])), {In(i)}, {reads[i]});
  }
  std::vector<Slot> writes;
  for (size_t i = 0; i < outputs.size(); ++i) writes.push_back(slot(outputs[i], Out(i)));
  const std::string name = kernel.name + ", in float32";
  chain.Add(std::move(kernel), reads, writes);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (IsHalf(outputs[i].dtype))
      chain.Add(convert(wide(outputs[i]), outputs[i]), {writes[i]}, {Out(i)});
  }
  return chain.Finish(name);
}

}  // namespace doppio::ops
