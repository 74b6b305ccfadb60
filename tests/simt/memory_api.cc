// CUDA's calls that allocate, free and copy.
#include <cstring>

#include "doppio/tests/simt/memory.h"
#include "doppio/tests/simt/streams.h"

struct CUmemPoolHandle_st {
  int device;
};

namespace doppio::simt {
namespace {

// One end of a copy: a GPU, or else pinned memory.
constexpr int kPinnedEnd = -1;

void RequireEnd(int end, const void* data, size_t bytes, const char* what) {
  end == kPinnedEnd ? RequirePinned(data, bytes, what) : RequireOnDevice(end, data, bytes, what);
}

cudaError_t EnqueueCopy(void* to, int to_end, const void* from, int from_end, size_t bytes,
                        cudaStream_t stream) {
  const auto copy = [=] {
    RequireEnd(to_end, to, bytes, "a copy's target");
    RequireEnd(from_end, from, bytes, "a copy's source");
    std::memcpy(to, from, bytes);
  };
  return Enqueue(stream, copy, &Counters::copies);
}

cudaError_t EnqueuePageableCopy(void* to, const void* from, size_t bytes, cudaStream_t stream) {
  if (const cudaError_t error = CheckNotCaptured(stream)) return error;
  ++Counted().pageable_copies;
  const int device = Resolve(stream).device;
  if (InArena(from)) {
    const auto download = [=] {
      RequireOnDevice(device, from, bytes, "a copy's source");
      std::memcpy(to, from, bytes);
    };
    return Enqueue(stream, download, &Counters::copies);
  }
  // The source is staged before the call returns.
  const auto* first = static_cast<const std::byte*>(from);
  auto upload = [=, staged = std::vector(first, first + bytes)] {
    RequireOnDevice(device, to, bytes, "a copy's target");
    std::copy(staged.begin(), staged.end(), static_cast<std::byte*>(to));
  };
  return Enqueue(stream, std::move(upload), &Counters::copies);
}

}  // namespace
}  // namespace doppio::simt

using namespace doppio::simt;

// Pools are never destroyed.
cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  const auto lock = LockWithContext();
  if (const cudaError_t error = CheckUnsafeCall()) return error;
  if (properties->allocType != cudaMemAllocationTypePinned) return cudaErrorInvalidValue;
  static auto* const pools = new std::deque<CUmemPoolHandle_st>;
  *pool = &pools->emplace_back(CUmemPoolHandle_st{properties->location.id});
  return cudaSuccess;
}

// The pool never caches freed memory, which would hide a use after free.
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) {
  const auto lock = LockWithContext();
  return cudaSuccess;
}

// CUDA would capture it, as memory that the graph owns. That is never what our callers mean.
cudaError_t cudaMallocFromPoolAsync(void** data, size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t stream) {
  const auto lock = LockWithContext();
  if (const cudaError_t error = CheckUnsafeCall(stream)) return error;
  *data = Reserve(pool->device, bytes);
  if (*data == nullptr) return cudaErrorMemoryAllocation;
  return Enqueue(
      stream, [reserved = *data] { Commit(reserved); }, &Counters::allocations);
}

// It frees as early as the stream allows, to catch a use on another stream.
cudaError_t cudaFreeAsync(void* data, cudaStream_t stream) {
  const auto lock = LockWithContext();
  if (const cudaError_t error = CheckUnsafeCall(stream)) return error;
  std::deque<Work>& queued = Resolve(stream).queued;
  queued.emplace_back([=] { Release(data); });
  if (queued.size() == 1) Drain(stream);
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** data, size_t bytes) {
  const auto lock = LockWithContext();
  if (const cudaError_t error = CheckUnsafeCall()) return error;
  *data = Reserve(CurrentDevice(), bytes);
  if (*data == nullptr) return cudaErrorMemoryAllocation;
  ++Counted().allocations;
  const OpenArena open;
  Commit(*data);
  return cudaSuccess;
}

// This and cudaFreeHost may wait for the GPU, but CUDA does not promise it.
cudaError_t cudaFree(void* data) {
  const auto lock = LockWithContext();
  if (const cudaError_t error = CheckUnsafeCall()) return error;
  const OpenArena open;
  if (data != nullptr) Release(data);
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** data, size_t bytes, unsigned) {
  const auto lock = LockWithContext();
  if (const cudaError_t error = CheckUnsafeCall()) return error;
  *data = AllocatePinned(bytes);
  if (*data == nullptr) return cudaErrorMemoryAllocation;
  ++Counted().allocations;
  return cudaSuccess;
}

cudaError_t cudaMallocHost(void** data, size_t bytes) {
  return cudaHostAlloc(data, bytes, cudaHostAllocDefault);
}

cudaError_t cudaFreeHost(void* data) {
  const auto lock = LockWithContext();
  if (const cudaError_t error = CheckUnsafeCall()) return error;
  if (data != nullptr) FreePinned(data);
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* data) {
  const auto lock = LockWithContext();
  *attributes = {InArena(data)    ? cudaMemoryTypeDevice
                 : IsPinned(data) ? cudaMemoryTypeHost
                                  : cudaMemoryTypeUnregistered};
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* data, int value, size_t bytes, cudaStream_t stream) {
  const auto lock = LockWithContext();
  const auto fill = [=, device = Resolve(stream).device] {
    RequireOnDevice(device, data, bytes, "a memset's target");
    std::memset(data, value, bytes);
  };
  return Enqueue(stream, fill, &Counters::copies);
}

cudaError_t cudaMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device,
                                size_t bytes, cudaStream_t stream) {
  const auto lock = LockWithContext();
  if (const cudaError_t error = CheckNotCaptured(stream)) return error;
  return EnqueueCopy(to, to_device, from, from_device, bytes, stream);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  const auto lock = LockWithContext();
  const int device = Resolve(stream).device;
  const cudaMemcpyKind actual = !InArena(from) ? cudaMemcpyHostToDevice
                                : InArena(to)  ? cudaMemcpyDeviceToDevice
                                               : cudaMemcpyDeviceToHost;
  if (kind != actual && kind != cudaMemcpyDefault) return cudaErrorInvalidMemcpyDirection;
  if (actual == cudaMemcpyDeviceToDevice)
    return EnqueueCopy(to, device, from, device, bytes, stream);
  if (IsPinned(from)) return EnqueueCopy(to, device, from, kPinnedEnd, bytes, stream);
  if (IsPinned(to)) return EnqueueCopy(to, kPinnedEnd, from, device, bytes, stream);
  return EnqueuePageableCopy(to, from, bytes, stream);
}
