// Internal: a net as a function of arrays that it does not own. Eager calls are built on it.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "doppio/proto/io.h"
#include "doppio/runtime/net/net.h"
#include "doppio/runtime/tensor/view.h"

namespace doppio::internal {

// One thread at a time may call it.
class Function {
 public:
  // The net must not write to its inputs. All of it runs on `device`.
  Function(NetDef net, const std::vector<std::string>& inputs,
           const std::vector<std::string>& outputs, Device device = {});

  // Reads the inputs where they lie, and hands over the memory that the kernels wrote to. Given the
  // application's cudaStream_t, it queues the work there, and the results belong to that stream.
  std::vector<Tensor> Call(std::span<const TensorView> inputs, void* stream = nullptr);

  Environment& environment() { return environment_; }

 private:
  struct Output {
    Blob* blob;
    // The blob is an input, or is returned again later, so its memory cannot be handed over.
    bool copy;
  };

  std::vector<Tensor> TakeResults();
  std::vector<Tensor> TakeGpuResults(void* stream);
  void FreeGpuMemory();

  Device device_;
  Environment environment_;
  std::vector<Blob*> blobs_;
  std::vector<Blob*> inputs_;
  std::optional<Net> net_;
  std::vector<Output> outputs_;
};

}  // namespace doppio::internal
