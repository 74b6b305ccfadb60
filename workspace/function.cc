#include "doppio/workspace/function.h"

#include <cstring>

#include "doppio/base/lists.h"
#include "doppio/runtime/net/placement.h"
#include "doppio/workspace/registry.h"

namespace doppio::internal {

Function::Function(NetDef net, const std::vector<std::string>& inputs,
                   const std::vector<std::string>& outputs, Device device)
    : device_(device), environment_{GlobalRegistry(), std::make_shared<BlobTable>()} {
  const LibraryCall call;
  BlobTable& blobs = *environment_.blobs;
  inputs_.reserve(inputs.size());
  for (const std::string& name : inputs) inputs_.push_back(&blobs.FindOrAdd(name));
  PlaceOn(device, net);
  environment_.reuses_packing = false;
  net_.emplace(net, environment_);
  for (const std::string& name : blobs.Names()) blobs_.push_back(blobs.Find(name));
  Require(net_->overwritten_inputs().empty(), "a function must not write to its inputs");
  for (auto name = outputs.begin(); name != outputs.end(); ++name) {
    const bool copy =
        Contains(inputs, *name) || Contains(std::span(name + 1, outputs.end()), *name);
    outputs_.push_back({&blobs.Get(*name), copy});
  }
  may_keep_results_ = std::ranges::none_of(
      net_->steps(), [](const Step& step) { return step.op().is_workspace_op(); });
}

void Function::SetInputs(std::span<const TensorView> inputs) {
  Require(inputs.size() == inputs_.size(), "takes {} arrays, not {}", inputs_.size(),
          inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto& [spec, data, device] = inputs[i];
    // The spec alone decides, so a copy never goes into memory that an earlier call has borrowed.
    if (device_.is_cuda() || device.is_cuda() || spec.cpu_only() || spec.bytes() > kLargestCopy) {
      inputs_[i]->Set(Borrowed(spec, data, device));
    } else {
      CopyElements(spec.dtype, data, spec.shape.elements(), inputs_[i]->Resized(spec, device));
      inputs_[i]->CountWrite();
    }
  }
}

std::vector<Tensor> Function::Call(std::span<const TensorView> inputs, void* stream) {
  const LibraryCall call;
  const CriticalRegion region;  // A signal handler that called it too would replace the inputs.
  SetInputs(inputs);
  if (!device_.is_cuda()) {
    net_->Run();
    return TakeResults();
  }
  try {
    net_->streams().Follow(stream);
    net_->Run();
    std::vector<Tensor> results = TakeGpuResults(stream);
    FreeGpuMemory();
    return results;
  } catch (...) {
    FreeGpuMemory();
    throw;
  }
}

std::pmr::vector<Function::Result> Function::Call(std::span<const TensorView> inputs,
                                                  std::pmr::monotonic_buffer_resource& arena) {
  const LibraryCall call;
  const CriticalRegion region;
  SetInputs(inputs);
  net_->Run();
  std::pmr::vector<Result> results(&arena);
  results.reserve(outputs_.size());
  for (const Output& output : outputs_) {
    const Tensor& value = output.blob->tensor();
    // Strings and objects have no capacity.
    const size_t capacity = value.capacity();
    if (may_keep_results_ && capacity > 0 && capacity <= kLargestCopy) {
      const size_t bytes = value.spec().bytes();
      void* copy = std::memcpy(arena.allocate(bytes), value.data(), bytes);
      results.emplace_back(std::in_place_type<TensorView>, value.spec(), copy);
    } else {
      results.emplace_back(TakeResult(output));
    }
  }
  return results;
}

// A result that is a copy has to be made in the order of the stream.
std::vector<Tensor> Function::TakeGpuResults(void* stream) {
  const auto copied = [](const Output& output) { return output.copy || output.blob->shared(); };
  if (stream == nullptr || std::ranges::none_of(outputs_, copied)) {
    return TakeResults();
  }
  std::vector<Tensor> results;
  {
    const EnteredStream entered(net_->streams().For(device_));
    results = TakeResults();
  }
  net_->streams().Finish();
  return results;
}

// The next call may come on another stream, while this one's kernels still run.
void Function::FreeGpuMemory() {
  for (auto& [device, scratch] : environment_.scratch) scratch = Memory(device);
  for (Blob* blob : blobs_) {
    blob->Clear();
    environment_.device_copies.Free(*blob);
  }
}

Tensor Function::TakeResult(const Output& output) {
  if (output.copy || output.blob->shared()) return output.blob->tensor();
  return output.blob->Take();
}

std::vector<Tensor> Function::TakeResults() {
  std::vector<Tensor> results(outputs_.size());
  std::ranges::transform(outputs_, results.begin(), TakeResult);
  return results;
}

}  // namespace doppio::internal
