#include "doppio/runtime/cuda/gpu.h"

#include <cudaTypedefs.h>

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

void ThrowDeferredFailure() {
  if (deferred_failure.call == nullptr) return;
  const Failure earlier = std::exchange(deferred_failure, {});
  Fail("{} failed: {}", earlier.call, earlier.reason);
}

// The runtime has no way back to a thread without a context. Its current device then reads as 0,
// and cudaSetDevice(0) would make a context there. So these come from the driver.
struct ContextCalls {
  template <class Function>
  static Function Find(const char* name) {
    constexpr unsigned kVersion = 12000;
    void* function = nullptr;
    Check(cudaGetDriverEntryPointByVersion(name, &function, kVersion, cudaEnableDefault),
          "cudaGetDriverEntryPointByVersion");
    Require(function != nullptr, "the GPU's driver has no {}", name);
    return reinterpret_cast<Function>(function);
  }

  PFN_cuCtxGetCurrent_v4000 get = Find<PFN_cuCtxGetCurrent_v4000>("cuCtxGetCurrent");
  PFN_cuCtxSetCurrent_v4000 set = Find<PFN_cuCtxSetCurrent_v4000>("cuCtxSetCurrent");
};

const ContextCalls& CurrentContext() {
  static const ContextCalls calls;
  return calls;
}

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
  ThrowDeferredFailure();
}

CurrentGpu::CurrentGpu(int index) {
  ThrowDeferredFailure();  // While there is nothing to undo.
  const CUresult status = CurrentContext().get(&previous_);
  Require(status == CUDA_SUCCESS, "cuCtxGetCurrent failed with error {}", static_cast<int>(status));
  Check(cudaSetDevice(index), "cudaSetDevice");
}

CurrentGpu::~CurrentGpu() {
  if (CurrentContext().set(previous_) != CUDA_SUCCESS)
    FailLater("cuCtxSetCurrent", "the application's context could not be restored");
}

void ReleaseOn(int index, const char* call, const std::function<cudaError_t()>& release) noexcept {
  if (int current = 0; cudaGetDevice(&current) == cudaErrorCudartUnloading) return;
  // Set aside, or it would be thrown here and keep this object from being released too.
  const Failure earlier = std::exchange(deferred_failure, {});
  try {
    const CurrentGpu current(index);
    Check(release(), call);
  } catch (const Error&) {
    FailLater(call, "an earlier object could not be released");
  }
  if (earlier.call != nullptr) deferred_failure = earlier;
}

const Gpu& Gpu::At(int index) {
  static auto* const mutex = new std::mutex;
  static auto* const gpus = new std::map<int, Gpu>;
  const std::scoped_lock lock(*mutex);
  const auto found = gpus->find(index);
  return found != gpus->end() ? found->second : gpus->emplace(index, SetUp(index)).first->second;
}

}  // namespace doppio::internal
