#include "doppio/tests/simt/streams.h"

#include "doppio/tests/simt/memory.h"

namespace doppio::simt {
namespace {

// It starts with each device's legacy stream, and then each one's cudaStreamPerThread.
std::deque<CUstream_st>& AllStreams() {
  static auto* const streams = new std::deque<CUstream_st>{{0}, {1}, {0}, {1}};
  return *streams;
}

}  // namespace

std::unique_lock<std::recursive_mutex> Lock() {
  static auto* const mutex = new std::recursive_mutex;
  return std::unique_lock(*mutex);
}

int& CurrentDevice() {
  thread_local int device = 0;
  return device;
}

CUstream_st& NewStream(int device) { return AllStreams().emplace_back(CUstream_st{device}); }

CUstream_st& Resolve(cudaStream_t stream) {
  if (stream == cudaStreamPerThread) return AllStreams()[kDevices + CurrentDevice()];
  return stream == nullptr || stream == cudaStreamLegacy ? AllStreams()[CurrentDevice()] : *stream;
}

void Enqueue(cudaStream_t stream, std::function<void()> work) {
  Resolve(stream).queued.push_back(std::move(work));
}

void Drain(cudaStream_t stream) {
  std::deque<std::function<void()>>& queued = Resolve(stream).queued;
  if (queued.empty()) return;
  const OpenArena open;
  for (; !queued.empty(); queued.pop_front()) queued.front()();
}

void DrainDevice(int device) {
  for (CUstream_st& stream : AllStreams()) {
    if (stream.device == device) Drain(&stream);
  }
}

}  // namespace doppio::simt
