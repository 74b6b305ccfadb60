#include "doppio/runtime/cuda/stream.h"

#include <utility>

namespace doppio::internal {
namespace {

thread_local CudaStream* entered = nullptr;

}  // namespace

CudaStream::CudaStream(const Gpu& gpu) : gpu_(gpu) {
  const CurrentGpu current(gpu.index);
  Check(cudaStreamCreateWithFlags(&own_, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
  void* record = nullptr;
  Check(cudaMalloc(&record, sizeof(FaultRecord)), "cudaMalloc");
  queue_ = {own_, gpu.multiprocessors, {static_cast<FaultRecord*>(record)}};
  Check(cudaHostAlloc(&record, sizeof(FaultRecord), cudaHostAllocDefault), "cudaHostAlloc");
  pinned_record_ = static_cast<FaultRecord*>(record);
  ClearFault();
}

CudaStream* CudaStream::Entered() { return entered; }

void CudaStream::Enter() {
  current_.emplace(gpu_.index);
  outer_ = std::exchange(entered, this);
}

void CudaStream::Leave() noexcept {
  entered = outer_;
  current_.reset();
}

void CudaStream::Follow(void* callers) {
  queue_.stream = callers != nullptr ? static_cast<cudaStream_t>(callers) : own_;
}

void CudaStream::Watch(int number) {
  watching_ = true;
  queue_.faults.first_key = static_cast<unsigned long long>(number) << FaultRecord::kPositionBits;
}

std::optional<Fault> CudaStream::Wait() {
  const CurrentGpu current(gpu_.index);
  FaultRecord& record = *pinned_record_;
  record.key = FaultRecord::kNone;
  if (std::exchange(watching_, false)) QueueCopy(queue_.faults.record, &record, sizeof(record));
  Check(cudaStreamSynchronize(queue_.stream), "waiting for the GPU");
  if (record.key == FaultRecord::kNone) return std::nullopt;
  ClearFault();
  return Fault{static_cast<int>(record.key >> FaultRecord::kPositionBits),
               static_cast<int64_t>(record.key % (1ULL << FaultRecord::kPositionBits)),
               {record.values[0], record.values[1]}};
}

void CudaStream::QueueCopy(const void* from, void* to, size_t bytes) {
  const CurrentGpu current(gpu_.index);
  Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, queue_.stream), "cudaMemcpyAsync");
}

// It waits, since the next kernels may be queued on another stream.
void CudaStream::ClearFault() {
  Check(cudaMemsetAsync(queue_.faults.record, 0xff, sizeof(FaultRecord), queue_.stream),
        "cudaMemsetAsync");
  Check(cudaStreamSynchronize(queue_.stream), "cudaStreamSynchronize");
}

void CudaStream::Mark(size_t mark) {
  const CurrentGpu current(gpu_.index);
  while (events_.size() <= mark) {
    cudaEvent_t event = nullptr;
    Check(cudaEventCreate(&event), "cudaEventCreate");
    events_.push_back(event);
  }
  Check(cudaEventRecord(events_[mark], queue_.stream), "cudaEventRecord");
}

double CudaStream::MillisecondsBetween(size_t earlier, size_t later) {
  const CurrentGpu current(gpu_.index);
  float ms = 0;
  Check(cudaEventElapsedTime(&ms, events_[earlier], events_[later]), "cudaEventElapsedTime");
  return ms;
}

}  // namespace doppio::internal
