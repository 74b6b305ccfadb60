// Internal: a net as a function of arrays that it does not own. Eager calls are built on it.
#pragma once

#include <memory_resource>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "doppio/proto/io.h"
#include "doppio/runtime/net/net.h"
#include "doppio/runtime/tensor/view.h"

namespace doppio::internal {

// One thread at a time may call it.
//
// Small arrays on the CPU are copied in and out of blobs that stay in place. That is quicker than
// allocating a result, and than binding the kernels to new addresses.
class Function {
 public:
  using Result = std::variant<TensorView, Tensor>;

  // The net must not write to its inputs. All of it runs on `device`.
  Function(NetDef net, const std::vector<std::string>& inputs,
           const std::vector<std::string>& outputs, Device device = {});

  // Reads large inputs where they lie, and hands over the memory that the kernels wrote to. Given
  // the application's cudaStream_t, it queues the work there, and the results belong to that
  // stream.
  std::vector<Tensor> Call(std::span<const TensorView> inputs, void* stream = nullptr);

  // The same on the CPU, except that a small result is a view of a copy in `arena`.
  std::pmr::vector<Result> Call(std::span<const TensorView> inputs,
                                std::pmr::monotonic_buffer_resource& arena);

  Environment& environment() { return environment_; }

 private:
  static constexpr size_t kLargestCopy = 4096;

  struct Output {
    Blob* blob;
    // The blob is an input, or is returned again later, so its memory cannot be handed over.
    bool copy;
  };

  void SetInputs(std::span<const TensorView> inputs);
  static Tensor TakeResult(const Output& output);
  std::vector<Tensor> TakeResults();
  std::vector<Tensor> TakeGpuResults(void* stream);
  void FreeGpuMemory();

  Device device_;
  Environment environment_;
  std::vector<Blob*> blobs_;
  std::vector<Blob*> inputs_;
  std::optional<Net> net_;
  std::vector<Output> outputs_;
  // A workspace op may leave an output alone, so the last call's value must not be there.
  bool may_keep_results_;
};

}  // namespace doppio::internal
