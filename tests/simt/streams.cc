// The queues, and CUDA's calls for streams and events.
#include "doppio/tests/simt/streams.h"

#include <array>
#include <utility>

#include "doppio/tests/simt/memory.h"

struct CUevent_st {
  int device;
  bool timed;
  // Once recorded, it is complete when `stream` has finished that much work.
  CUstream_st* stream = nullptr;
  uint64_t position = 0;
  // The emulator is never timed. Its clock advances by a millisecond at each recorded event.
  int64_t time = 0;

  bool complete() const { return stream != nullptr && stream->finished >= position; }
};

namespace doppio::simt {
namespace {

thread_local cudaStreamCaptureMode threads_capture_mode = cudaStreamCaptureModeGlobal;

// It starts with each device's legacy stream.
std::deque<CUstream_st>& AllStreams() {
  static auto* const streams = new std::deque<CUstream_st>{{0}, {1}};
  return *streams;
}

void RunUntil(CUstream_st& stream, uint64_t position) {
  if (stream.finished >= position) return;
  const OpenArena open;
  for (; stream.finished < position; ++stream.finished) {
    stream.queued.front()();
    stream.queued.pop_front();
  }
}

// Invalidates the captures of the streams that `conflicts`. Returns `error` if there were any.
cudaError_t Invalidate(const std::function<bool(const CUstream_st&)>& conflicts,
                       cudaError_t error = cudaErrorStreamCaptureUnsupported) {
  cudaError_t status = cudaSuccess;
  for (CUstream_st& stream : AllStreams()) {
    if (!stream.capture || !conflicts(stream)) continue;
    stream.capture->invalidated = true;
    status = error;
  }
  return status;
}

bool CapturedByThisThread(const CUstream_st& stream) {
  return stream.capture->thread == std::this_thread::get_id();
}

// CUDA lets it pass while a non-blocking stream is captured, but the graph then lacks that work.
cudaError_t CheckUseOfLegacyStream(cudaStream_t used) {
  if (!IsLegacy(used)) return cudaSuccess;
  return Invalidate(
      [](const CUstream_st& stream) {
        return CapturedByThisThread(stream) ||
               (stream.blocking && stream.device == CurrentDevice());
      },
      cudaErrorStreamCaptureImplicit);
}

}  // namespace

bool IsLegacy(cudaStream_t stream) { return stream == nullptr || stream == cudaStreamLegacy; }

CUstream_st& Resolve(cudaStream_t stream) {
  if (IsLegacy(stream)) return AllStreams()[CurrentDevice()];
  if (stream != cudaStreamPerThread) return *stream;
  thread_local std::array<cudaStream_t, kDevices> threads_own = {};
  cudaStream_t& own = threads_own[CurrentDevice()];
  if (own == nullptr) cudaStreamCreateWithFlags(&own, cudaStreamDefault);
  return *own;
}

cudaError_t Enqueue(cudaStream_t stream, Work work, int64_t Counters::*counter) {
  if (const cudaError_t error = CheckUseOfLegacyStream(stream)) return error;
  Work checked = [last = LastAllocation(), given = std::move(work)] {
    const OnlyAllocationsUpTo known(last);
    given();
  };
  CUstream_st& target = Resolve(stream);
  if (target.capture) {
    target.capture->nodes.push_back(std::move(checked));
    return target.capture->invalidated ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
  }
  target.queued.push_back(std::move(checked));
  if (counter != nullptr) ++(Counted().*counter);
  return cudaSuccess;
}

void Drain(cudaStream_t stream) {
  CUstream_st& drained = Resolve(stream);
  RunUntil(drained, drained.finished + drained.queued.size());
}

cudaError_t CheckNotCaptured(cudaStream_t stream) {
  if (const cudaError_t error = CheckUseOfLegacyStream(stream)) return error;
  const CUstream_st& used = Resolve(stream);
  return Invalidate([&](const CUstream_st& captured) { return &captured == &used; });
}

cudaError_t CheckUnsafeCall() {
  if (threads_capture_mode == cudaStreamCaptureModeRelaxed) return cudaSuccess;
  return Invalidate([](const CUstream_st& stream) {
    const cudaStreamCaptureMode mode = stream.capture->mode;
    if (CapturedByThisThread(stream)) return mode != cudaStreamCaptureModeRelaxed;
    return mode == cudaStreamCaptureModeGlobal && threads_capture_mode == mode;
  });
}

cudaError_t CheckUnsafeCall(cudaStream_t stream) {
  if (const cudaError_t error = CheckNotCaptured(stream)) return error;
  return CheckUnsafeCall();
}

}  // namespace doppio::simt

using namespace doppio::simt;

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  const auto lock = LockWithContext();
  std::swap(*mode, threads_capture_mode);
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  const auto lock = LockWithContext();
  *stream = &AllStreams().emplace_back(CUstream_st{CurrentDevice(), flags == cudaStreamDefault});
  return cudaSuccess;
}

// Its work goes on, so the stream is kept.
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const auto lock = LockWithContext();
  return CheckNotCaptured(stream);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const auto lock = LockWithContext();
  if (const cudaError_t error = CheckUnsafeCall(stream)) return error;
  ++Counted().waits;
  Drain(stream);
  return cudaSuccess;
}

// It conflicts with every capture on the device, whatever the thread and the mode.
cudaError_t cudaDeviceSynchronize() {
  const auto lock = LockWithContext();
  const auto on_device = [](const CUstream_st& stream) { return stream.device == CurrentDevice(); };
  if (const cudaError_t error = Invalidate(on_device)) return error;
  if (const cudaError_t error = CheckUnsafeCall()) return error;
  ++Counted().waits;
  for (CUstream_st& stream : AllStreams()) {
    if (on_device(stream)) Drain(&stream);
  }
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  const auto lock = LockWithContext();
  *event = new CUevent_st{CurrentDevice(), (flags & cudaEventDisableTiming) == 0};
  return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return cudaEventCreateWithFlags(event, cudaEventDefault);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  const auto lock = LockWithContext();
  delete event;
  return cudaSuccess;
}

// In a capture CUDA uses events to fork and join streams. Our graphs have one stream.
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const auto lock = LockWithContext();
  if (const cudaError_t error = CheckNotCaptured(stream)) return error;
  CUstream_st& on = Resolve(stream);
  if (on.device != event->device) return cudaErrorInvalidResourceHandle;
  static int64_t readings = 0;
  on.queued.emplace_back([] {});
  *event = {event->device, event->timed, &on, on.finished + on.queued.size(), ++readings};
  return cudaSuccess;
}

// It waits for the event as it is now. A later record does not matter.
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  const auto lock = LockWithContext();
  if (const cudaError_t error = CheckNotCaptured(stream)) return error;
  if (event->stream == nullptr) return cudaSuccess;
  return Enqueue(
      stream, [awaited = *event] { RunUntil(*awaited.stream, awaited.position); }, nullptr);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const auto lock = LockWithContext();
  if (const cudaError_t error = CheckUnsafeCall()) return error;
  ++Counted().waits;
  if (event->stream != nullptr) RunUntil(*event->stream, event->position);
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
  const auto lock = LockWithContext();
  if (!start->timed || !end->timed) return cudaErrorInvalidResourceHandle;
  if (!start->complete() || !end->complete()) return cudaErrorNotReady;
  *ms = static_cast<float>(end->time - start->time);
  return cudaSuccess;
}
