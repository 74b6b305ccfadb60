#include "doppio/runtime/cuda/gpu.h"

#include <limits>
#include <map>
#include <mutex>
#include <utility>

#include "doppio/base/error.h"

namespace doppio::internal {
namespace {

struct Failure {
  const char* call = nullptr;
  const char* reason = nullptr;
};
thread_local Failure deferred_failure;

Gpu SetUp(int index) {
  const CurrentGpu current(index);
  cudaDeviceProp properties = {};
  Check(cudaGetDeviceProperties(&properties, index), "cudaGetDeviceProperties");
  Gpu gpu = {index, properties.name, properties.multiProcessorCount, properties.major};
  Require(properties.memoryPoolsSupported != 0, "the driver of the {} has no memory pools",
          gpu.name);

  // Our own, because the default one's settings are the application's.
  cudaMemPoolProps pool = {};
  pool.allocType = cudaMemAllocationTypePinned;
  pool.location = {cudaMemLocationTypeDevice, index};
  Check(cudaMemPoolCreate(&gpu.pool, &pool), "cudaMemPoolCreate");
  uint64_t kept_bytes = std::numeric_limits<uint64_t>::max();
  Check(cudaMemPoolSetAttribute(gpu.pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes),
        "cudaMemPoolSetAttribute");
  Check(cudaStreamCreateWithFlags(&gpu.idle, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
  return gpu;
}

}  // namespace

void FailLater(const char* call, const char* reason) noexcept {
  if (deferred_failure.call == nullptr) deferred_failure = {call, reason};
}

void Check(cudaError_t status, const char* call) {
  if (status != cudaSuccess) {
    cudaGetLastError();  // Forgets it, or a library that looks there would take it for its own.
    Fail("{} failed: {}", call, cudaGetErrorString(status));
  }
  if (deferred_failure.call == nullptr) return;
  const Failure earlier = std::exchange(deferred_failure, {});
  Fail("{} failed: {}", earlier.call, earlier.reason);
}

CurrentGpu::CurrentGpu(int index) : index_(index) {
  Check(cudaGetDevice(&previous_), "cudaGetDevice");
  Check(cudaSetDevice(index), "cudaSetDevice");  // Also gives a new thread its context.
}

CurrentGpu::~CurrentGpu() {
  const cudaError_t status = previous_ == index_ ? cudaSuccess : cudaSetDevice(previous_);
  if (status != cudaSuccess) FailLater("cudaSetDevice", cudaGetErrorString(status));
}

const Gpu& Gpu::At(int index) {
  static auto* const mutex = new std::mutex;
  static auto* const gpus = new std::map<int, Gpu>;
  const std::scoped_lock lock(*mutex);
  const auto found = gpus->find(index);
  return found != gpus->end() ? found->second : gpus->emplace(index, SetUp(index)).first->second;
}

}  // namespace doppio::internal
