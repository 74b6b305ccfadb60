// Internal: what the library asks of the CUDA plugin. Only the plugin needs CUDA itself.
#pragma once

#include <any>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "doppio/runtime/kernel/kernel.h"
#include "doppio/runtime/tensor/memory.h"

namespace doppio::internal {

// A value that a kernel found to be out of range.
struct Fault {
  int watch;  // As given to Stream::Watch.
  int64_t position;
  FaultValues values;
};

// Work that a stream has captured. Only the plugin looks inside.
class CudaGraph;

// A queue of work on one GPU. One thread at a time uses it. A failure of CUDA throws Error.
class Stream {
 public:
  // In between, this thread's kernels, copies and allocations on that GPU join the queue, and are
  // not waited for. At other times a copy or an allocation is complete when it returns.
  virtual void Enter() = 0;
  virtual void Leave() noexcept = 0;

  // Queues on the caller's cudaStream_t from now on, or with null on its own again.
  virtual void Follow(void* callers) = 0;

  // The next kernels may report faults, under this number.
  virtual void Watch(int number) = 0;

  // Waits for all that is queued. Returns the first fault since the last wait.
  virtual std::optional<Fault> Wait() = 0;

  // Records what `queue` queues, without running it. `queue` may not wait, allocate, or copy from
  // the host. If it throws, or the capture fails, the stream is left as it was.
  virtual std::shared_ptr<const CudaGraph> Capture(const std::function<void()>& queue) = 0;
  // Queues a graph that this stream has captured. Its faults have the numbers that they had then.
  virtual void Launch(const CudaGraph& graph) = 0;

  // Queues a copy within this GPU, or between it and pinned memory, which is in use until a wait.
  virtual void QueueCopy(const void* from, void* to, size_t bytes) = 0;

  // Queues a reading of the GPU's clock. Two can be compared after a wait.
  virtual void Mark(size_t mark) = 0;
  virtual double MillisecondsBetween(size_t earlier, size_t later) = 0;

 protected:
  ~Stream() = default;
};

class EnteredStream {
 public:
  explicit EnteredStream(Stream& stream) : stream_(stream) { stream.Enter(); }
  EnteredStream(const EnteredStream&) = delete;
  EnteredStream& operator=(const EnteredStream&) = delete;
  ~EnteredStream() { stream_.Leave(); }

 private:
  Stream& stream_;
};

// What a CUDA kernel is prepared for.
struct CudaDevice {
  Stream& stream;  // It has been entered.
  bool allow_tf32;
};

// Thread-safe. Devices must exist: see RequireAvailable.
class CudaBackend : public CudaAllocator {
 public:
  virtual std::string DeviceName(int device) = 0;

  virtual Limits MeasureLimits(int device) = 0;

  virtual std::shared_ptr<Stream> NewStream(int device) = 0;
  // Host memory that a GPU can copy to and from without the CPU's help.
  virtual std::shared_ptr<std::byte> AllocatePinned(int device, size_t bytes) = 0;
  // Waits for every stream of the process, whichever library made it.
  virtual void WaitForDevice(int device) = 0;

  // Nothing, if the operator has no CUDA kernel for these params.
  virtual std::optional<Kernel> Prepare(std::string_view op, const std::any& params,
                                        const CudaDevice& gpu) = 0;

 protected:
  ~CudaBackend() = default;
};

// Loads the plugin the first time. Throws the reason if it cannot be loaded.
inline CudaBackend& Cuda() { return static_cast<CudaBackend&>(CudaMemory()); }

}  // namespace doppio::internal

// The plugin's one exported function. Null unless it is of the library's version.
extern "C" doppio::internal::CudaAllocator* DoppioCudaBackend(const char* version);
