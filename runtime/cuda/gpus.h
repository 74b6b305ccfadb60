// The plugin's devices, memory and streams: all of a CudaBackend but its operators.
#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "doppio/runtime/cuda/stream.h"

namespace doppio::internal {

// Both queue on `stream`. The host's memory is free to use once they return.
void Upload(const void* from, void* to, size_t bytes, cudaStream_t stream);
void Download(const void* from, void* to, size_t bytes, cudaStream_t stream);

class Gpus : public CudaBackend {
 public:
  int DeviceCount() override;
  std::string DeviceName(int device) override { return Gpu::At(device).name; }
  Allocation Allocate(int device, size_t bytes) override;
  void Free(int device, Allocation allocation) override;
  void Zero(int device, void* data, size_t bytes) override;
  void Copy(Device source, const void* from, Device target, void* to, size_t bytes) override;
  std::shared_ptr<Stream> NewStream(int device) override;
  std::shared_ptr<std::byte> AllocatePinned(int device, size_t bytes) override;
  void WaitForDevice(int device) override;

 protected:
  ~Gpus() = default;

 private:
  std::mutex mutex_;
  std::map<int, std::vector<CudaStream*>> spare_streams_;
};

}  // namespace doppio::internal
