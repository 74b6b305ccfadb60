// A net's stream, with the events and the libraries' handles that go with it.
#pragma once

#include <shared_mutex>
#include <vector>

#include "doppio/runtime/cuda/gpu.h"
#include "doppio/runtime/kernel/cuda_backend.h"

struct cublasContext;
struct cudnnContext;

namespace doppio::internal {

// Handles take milliseconds to make, so a stream goes from net to net and is never destroyed.
class CudaStream final : public Stream {
 public:
  explicit CudaStream(const Gpu& gpu);

  static CudaStream& Of(const Buffers& io) { return static_cast<CudaStream&>(*io.stream); }
  static CudaStream& Of(const CudaDevice& device) {
    return static_cast<CudaStream&>(device.stream);
  }

  // The one that this thread has entered, or null.
  static CudaStream* Entered();

  const Gpu& gpu() const { return gpu_; }
  const Queue& queue() const { return queue_; }
  bool follows_caller() const { return queue_.stream != own_; }
  bool capturing() const { return capturing_; }

  // CUDA refuses to wait for a whole GPU during a capture. So captures share this, and such a wait
  // holds it alone.
  static std::shared_mutex& CaptureMutex();

  void Enter() override;
  void Leave() noexcept override;
  void Follow(void* callers) override;
  void Watch(int number) override;
  std::optional<Fault> Wait() override;
  std::shared_ptr<const CudaGraph> Capture(const std::function<void()>& queue) override;
  void Launch(const CudaGraph& graph) override;
  void QueueCopy(const void* from, void* to, size_t bytes) override;
  void Mark(size_t mark) override;
  double MillisecondsBetween(size_t earlier, size_t later) override;

  // Null until a kernel needs them.
  cublasContext* cublas = nullptr;
  cudnnContext* cudnn = nullptr;

 private:
  void ClearFault();

  const Gpu& gpu_;
  cudaStream_t own_ = nullptr;
  Queue queue_ = {};
  FaultRecord* pinned_record_ = nullptr;  // A copy to pageable memory would be a second wait.
  bool watching_ = false;
  bool capturing_ = false;
  std::vector<cudaEvent_t> events_;
  // While it is entered.
  std::optional<CurrentGpu> current_;
  CudaStream* outer_ = nullptr;
};

}  // namespace doppio::internal
