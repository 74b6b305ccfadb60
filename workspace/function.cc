#include "doppio/workspace/function.h"

#include <atomic>

#include "doppio/workspace/registry.h"

namespace doppio::internal {

Function::Function(const NetDef& net, const std::vector<std::string>& inputs,
                   const std::vector<std::string>& outputs)
    : environment_{GlobalRegistry(), std::make_shared<BlobTable>()} {
  // Or the random operators of all functions would draw the same numbers.
  static std::atomic<uint64_t> functions = 0;
  environment_.next_seed = MixBits(++functions);

  BlobTable& blobs = *environment_.blobs;
  inputs_.reserve(inputs.size());
  for (const std::string& name : inputs) inputs_.push_back(&blobs.FindOrAdd(name));
  net_.emplace(net, environment_);
  Require(net_->overwritten_inputs().empty(), "a function must not write to its inputs");
  for (auto name = outputs.begin(); name != outputs.end(); ++name) {
    Blob* blob = blobs.Find(*name);
    if (blob == nullptr) throw Error(blobs.MissingMessage(*name));
    outputs_.push_back({blob, std::find(inputs.begin(), inputs.end(), *name) != inputs.end() ||
                                  std::find(name + 1, outputs.end(), *name) != outputs.end()});
  }
}

std::vector<Tensor> Function::Call(std::span<const ArrayView> inputs) {
  Require(inputs.size() == inputs_.size(), "takes {} arrays, not {}", inputs_.size(),
          inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs_[i]->Replace([&](Tensor& tensor) { tensor = Borrowed(inputs[i].spec, inputs[i].data); });
  }
  net_->Run();

  std::vector<Tensor> results(outputs_.size());
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const Output& output = outputs_[i];
    if (output.copy) {
      results[i] = output.blob->tensor();
    } else {
      output.blob->Replace([&](Tensor& tensor) { results[i] = std::move(tensor); });
    }
  }
  return results;
}

}  // namespace doppio::internal
