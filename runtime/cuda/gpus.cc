#include "doppio/runtime/cuda/gpus.h"

namespace doppio::internal {
namespace {

void Synchronize(cudaStream_t stream) {
  Check(cudaStreamSynchronize(stream), "waiting for the GPU");
}

// CUDA would record these, and each launch would then allocate, or read memory that has gone.
void RefuseInCapture(const char* what) {
  const CudaStream* entered = CudaStream::Entered();
  Require(entered == nullptr || !entered->capturing(), "{} cannot be captured", what);
}

// Where a copy or an allocation goes: the stream that the thread has entered on that GPU, or else
// the idle one, which has to be waited for.
class StreamForDevice {
 public:
  explicit StreamForDevice(int device) : gpu_(Gpu::At(device)), current_(device) {
    CudaStream* entered = CudaStream::Entered();
    if (entered != nullptr && &entered->gpu() == &gpu_) entered_ = entered;
  }

  const Gpu& gpu() const { return gpu_; }
  cudaStream_t stream() const { return entered_ != nullptr ? entered_->queue().stream : gpu_.idle; }
  bool follows_caller() const { return entered_ != nullptr && entered_->follows_caller(); }

  void Finish() const {
    if (entered_ == nullptr) Synchronize(gpu_.idle);
  }

 private:
  const Gpu& gpu_;
  CurrentGpu current_;
  CudaStream* entered_ = nullptr;
};

}  // namespace

// Pageable memory is staged before the call returns, but pinned memory is read where it lies.
void Upload(const void* from, void* to, size_t bytes, cudaStream_t stream) {
  RefuseInCapture("a copy from the host");
  cudaPointerAttributes source = {};
  Check(cudaPointerGetAttributes(&source, from), "cudaPointerGetAttributes");
  Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, stream), "copying to the GPU");
  if (source.type != cudaMemoryTypeUnregistered) Synchronize(stream);
}

void Download(const void* from, void* to, size_t bytes, cudaStream_t stream) {
  Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream), "copying from the GPU");
  Synchronize(stream);
}

int Gpus::DeviceCount() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) return count;
  cudaGetLastError();
  Require(status != cudaErrorInsufficientDriver,
          "there is no GPU, or its driver is missing or older than CUDA {}", CUDART_VERSION / 1000);
  Require(status != cudaSuccess && status != cudaErrorNoDevice, "there is no GPU");
  Fail("no GPU can be used ({})", cudaGetErrorString(status));
}

Allocation Gpus::Allocate(int device, size_t bytes) {
  RefuseInCapture("an allocation");
  const StreamForDevice on(device);
  void* data = nullptr;
  const cudaError_t status = cudaMallocFromPoolAsync(&data, bytes, on.gpu().pool, on.stream());
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    Fail("out of memory: cannot allocate {} bytes on cuda:{}", bytes, device);
  }
  Check(status, "cudaMallocFromPoolAsync");
  on.Finish();
  return {static_cast<std::byte*>(data), on.follows_caller() ? on.stream() : nullptr};
}

void Gpus::Free(int device, Allocation allocation) {
  // A static tensor may outlive CUDA, which has then freed everything.
  if (int current = 0; cudaGetDevice(&current) == cudaErrorCudartUnloading) return;
  const StreamForDevice on(device);
  auto* const callers = static_cast<cudaStream_t>(allocation.stream);
  Check(cudaFreeAsync(allocation.data, callers != nullptr ? callers : on.stream()),
        "cudaFreeAsync");
}

void Gpus::Zero(int device, void* data, size_t bytes) {
  const StreamForDevice on(device);
  Check(cudaMemsetAsync(data, 0, bytes, on.stream()), "cudaMemsetAsync");
  on.Finish();
}

void Gpus::Copy(Device source, const void* from, Device target, void* to, size_t bytes) {
  const StreamForDevice on(target.is_cuda() ? target.index : source.index);
  if (!target.is_cuda()) return Download(from, to, bytes, on.stream());
  if (!source.is_cuda()) {
    Upload(from, to, bytes, on.stream());
  } else if (source == target) {
    Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, on.stream()),
          "copying on the GPU");
  } else {
    Check(cudaMemcpyPeerAsync(to, target.index, from, source.index, bytes, on.stream()),
          "copying between GPUs");
    return Synchronize(on.stream());  // The source's own streams know nothing of this copy.
  }
  on.Finish();
}

std::shared_ptr<std::byte> Gpus::AllocatePinned(int device, size_t bytes) {
  const CurrentGpu current(device);
  void* data = nullptr;
  Check(cudaHostAlloc(&data, bytes, cudaHostAllocDefault), "allocating pinned memory");
  return {static_cast<std::byte*>(data), [device](std::byte* pinned) {
            ReleaseOn(device, "cudaFreeHost", [=] { return cudaFreeHost(pinned); });
          }};
}

void Gpus::WaitForDevice(int device) {
  const std::scoped_lock no_captures(CudaStream::CaptureMutex());
  const CurrentGpu current(device);
  Check(cudaDeviceSynchronize(), "waiting for the GPU");
}

std::shared_ptr<Stream> Gpus::NewStream(int device) {
  std::unique_lock lock(mutex_);
  std::vector<CudaStream*>& spare = spare_streams_[device];
  if (spare.empty()) spare.push_back(new CudaStream(Gpu::At(device)));
  CudaStream* stream = spare.back();
  spare.pop_back();
  lock.unlock();
  return {stream, [this, &spare](CudaStream* released) {
            const std::scoped_lock relock(mutex_);
            spare.push_back(released);
          }};
}

}  // namespace doppio::internal
