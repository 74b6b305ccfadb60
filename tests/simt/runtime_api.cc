// The calls of CUDA's runtime that the plugin makes, with NVIDIA's declarations.
#include <cstring>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "doppio/tests/simt/abort.h"
#include "doppio/tests/simt/grid.h"
#include "doppio/tests/simt/launch.h"
#include "doppio/tests/simt/streams.h"

struct CUmemPoolHandle_st {
  int device;
};

// The emulator is never timed. Its clock advances by a millisecond at each recorded event.
struct CUevent_st {
  int64_t time = -1;
};

namespace doppio::simt {
namespace {

// Events and pools are never destroyed.
template <class T>
T* Keep(T made) {
  static auto* const kept = new std::deque<T>;
  return &kept->emplace_back(std::move(made));
}

// Runs a free as early as its stream allows, to catch a use on another stream.
void RunOrEnqueue(cudaStream_t stream, const std::function<void()>& work) {
  const bool idle = Resolve(stream).queued.empty();
  Enqueue(stream, work);
  if (idle) Drain(stream);
}

void EnqueueCopy(void* to, int to_device, const void* from, int from_device, size_t bytes,
                 cudaStream_t stream) {
  Enqueue(stream, [=] {
    RequireOnDevice(to_device, to, bytes, "a copy's target");
    RequireOnDevice(from_device, from, bytes, "a copy's source");
    std::memcpy(to, from, bytes);
  });
}

}  // namespace

cudaError_t Launch(const cudaLaunchConfig_t& config, std::function<void(int)> check,
                   std::function<void()> kernel) {
  const auto lock = Lock();
  const dim3 grid = config.gridDim;
  const dim3 block = config.blockDim;
  if (block.y != 1 || block.z != 1)
    Abort("a block is %ux%ux%u, but must be one-dimensional", block.x, block.y, block.z);
  if (grid.x == 0 || grid.y == 0 || grid.z == 0 || grid.x > 0x7fffffff || grid.y > 65535 ||
      grid.z > 65535 || block.x == 0 || block.x > 1024) {
    return cudaErrorInvalidConfiguration;
  }
  if (config.dynamicSmemBytes > kMaxSharedBytes) return cudaErrorInvalidValue;
  const int device = CurrentDevice();
  if (Resolve(config.stream).device != device) return cudaErrorInvalidResourceHandle;
  Enqueue(config.stream, [=, shared_bytes = config.dynamicSmemBytes, check = std::move(check),
                          kernel = std::move(kernel)] {
    check(device);
    RunGrid(grid, block.x, shared_bytes, kernel);
  });
  return cudaSuccess;
}

}  // namespace doppio::simt

using namespace doppio::simt;

cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorString(cudaError_t) { return "refused by the emulator"; }

cudaError_t cudaGetDeviceCount(int* count) {
  *count = kDevices;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = CurrentDevice();
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= kDevices) return cudaErrorInvalidDevice;
  CurrentDevice() = device;
  return cudaSuccess;
}

// Few multiprocessors, so that the tests exercise grid-stride loops.
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  *properties = {};
  std::string_view("emulated GPU").copy(properties->name, sizeof(properties->name));
  properties->multiProcessorCount = 2;
  properties->major = 7;
  properties->memoryPoolsSupported = 1;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  const auto lock = Lock();
  *stream = &NewStream(CurrentDevice());
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const auto lock = Lock();
  Drain(stream);
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
  const auto lock = Lock();
  DrainDevice(CurrentDevice());
  return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  const auto lock = Lock();
  *event = Keep(CUevent_st{});
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const auto lock = Lock();
  event->time = -1;
  static int64_t readings = 0;
  Enqueue(stream, [=] { event->time = ++readings; });
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
  const auto lock = Lock();
  if (start->time < 0 || end->time < 0) return cudaErrorNotReady;
  *ms = static_cast<float>(end->time - start->time);
  return cudaSuccess;
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  const auto lock = Lock();
  if (properties->allocType != cudaMemAllocationTypePinned) return cudaErrorInvalidValue;
  *pool = Keep(CUmemPoolHandle_st{properties->location.id});
  return cudaSuccess;
}

// The pool never caches freed memory, which would hide a use after free.
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) { return cudaSuccess; }

cudaError_t cudaMallocFromPoolAsync(void** data, size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t stream) {
  const auto lock = Lock();
  *data = Reserve(pool->device, bytes);
  if (*data == nullptr) return cudaErrorMemoryAllocation;
  Enqueue(stream, [reserved = *data] { Commit(reserved); });
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** data, size_t bytes) {
  const auto lock = Lock();
  *data = Reserve(CurrentDevice(), bytes);
  if (*data == nullptr) return cudaErrorMemoryAllocation;
  const OpenArena open;
  Commit(*data);
  return cudaSuccess;
}

cudaError_t cudaFreeAsync(void* data, cudaStream_t stream) {
  const auto lock = Lock();
  RunOrEnqueue(stream, [=] { Release(data); });
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* data) {
  *attributes = {InArena(data) ? cudaMemoryTypeDevice : cudaMemoryTypeUnregistered};
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* data, int value, size_t bytes, cudaStream_t stream) {
  const auto lock = Lock();
  Enqueue(stream, [=, device = Resolve(stream).device] {
    RequireOnDevice(device, data, bytes, "a memset's target");
    std::memset(data, value, bytes);
  });
  return cudaSuccess;
}

cudaError_t cudaMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device,
                                size_t bytes, cudaStream_t stream) {
  const auto lock = Lock();
  EnqueueCopy(to, to_device, from, from_device, bytes, stream);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  const auto lock = Lock();
  const int device = Resolve(stream).device;
  if (kind == cudaMemcpyDeviceToDevice) {
    EnqueueCopy(to, device, from, device, bytes, stream);
  } else if (kind == cudaMemcpyHostToDevice && !InArena(from)) {
    // Pageable memory is staged before the call returns.
    const auto* first = static_cast<const std::byte*>(from);
    Enqueue(stream, [=, staged = std::vector(first, first + bytes)] {
      RequireOnDevice(device, to, bytes, "a copy's target");
      std::copy(staged.begin(), staged.end(), static_cast<std::byte*>(to));
    });
  } else if (kind == cudaMemcpyDeviceToHost && !InArena(to)) {
    Enqueue(stream, [=] {
      RequireOnDevice(device, from, bytes, "a copy's source");
      std::memcpy(to, from, bytes);
    });
  } else {
    return cudaErrorInvalidMemcpyDirection;
  }
  return cudaSuccess;
}
