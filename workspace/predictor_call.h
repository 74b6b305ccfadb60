// Internal: one call of a Predictor, on the compiled net that it has borrowed.
#pragma once

#include "doppio/runtime/profile/observer.h"
#include "doppio/workspace/compiled_net_pool.h"

namespace doppio::internal {

// Throws unless each output has usable memory, which overlaps no other output and no input.
void CheckOutputs(const Names& names, const std::vector<MutableTensorView>& outputs,
                  const CompiledNetPool::Inputs& inputs);

// Waits for the application's cudaStream_t, which belongs to `gpu`.
void AwaitCallersStream(void* stream, Device gpu);

class PredictorCall {
 public:
  // `observer` may be null.
  PredictorCall(CompiledNetPool::Lease lease, std::shared_ptr<Observer> observer, bool cuda_graphs);

  CompiledNet& net() const { return *lease_->net; }

  // The call comes after the work on the application's cudaStream_t, which belongs to `gpu`.
  void Follow(void* stream, Device gpu);

  std::vector<Tensor> Run(Device output_device) const;
  // Errors give the outputs these names.
  void RunInto(const Names& names, const std::vector<MutableTensorView>& outputs) const;

 private:
  void RunSteps() const;
  std::vector<Tensor> RunOnCpu() const;

  CompiledNetPool::Lease lease_;
  std::shared_ptr<Observer> observer_;
  void* stream_ = nullptr;
};

}  // namespace doppio::internal
