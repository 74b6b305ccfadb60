#include "doppio/tests/simt/streams.h"

#include "doppio/tests/simt/memory.h"

namespace doppio::simt {

std::unique_lock<std::recursive_mutex> Lock() {
  static auto* const mutex = new std::recursive_mutex;
  return std::unique_lock(*mutex);
}

int& CurrentDevice() {
  thread_local int device = 0;
  return device;
}

CUstream_st& Resolve(cudaStream_t stream) {
  static auto* const defaults = new CUstream_st[kDevices]{{0}, {1}};
  return stream == nullptr || stream == cudaStreamLegacy ? defaults[CurrentDevice()] : *stream;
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

}  // namespace doppio::simt
