// CUDA's calls that capture a stream's work into a graph, and launch it.
#include <memory>
#include <utility>

#include "doppio/tests/simt/streams.h"

struct CUgraph_st {
  int device;
  // A queued launch shares them, since a graph may be destroyed while it runs.
  std::shared_ptr<const std::vector<doppio::simt::Work>> nodes;
};

struct CUgraphExec_st : CUgraph_st {};

using namespace doppio::simt;

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  const auto lock = LockWithContext();
  if (IsLegacy(stream)) return cudaErrorStreamCaptureUnsupported;
  std::optional<Capture>& capture = Resolve(stream).capture;
  if (capture) return cudaErrorIllegalState;
  capture = Capture{std::this_thread::get_id(), mode};
  ++Counted().captures;
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  const auto lock = LockWithContext();
  const std::optional<Capture>& capture = Resolve(stream).capture;
  *status = !capture               ? cudaStreamCaptureStatusNone
            : capture->invalidated ? cudaStreamCaptureStatusInvalidated
                                   : cudaStreamCaptureStatusActive;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const auto lock = LockWithContext();
  *graph = nullptr;
  CUstream_st& captured = Resolve(stream);
  if (!captured.capture) return cudaErrorIllegalState;
  Capture capture = *std::exchange(captured.capture, std::nullopt);
  if (capture.mode != cudaStreamCaptureModeRelaxed && capture.thread != std::this_thread::get_id())
    return cudaErrorStreamCaptureWrongThread;
  if (capture.invalidated) return cudaErrorStreamCaptureInvalidated;
  *graph = new CUgraph_st{captured.device,
                          std::make_shared<std::vector<Work>>(std::move(capture.nodes))};
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long) {
  const auto lock = LockWithContext();
  if (graph == nullptr) return cudaErrorInvalidValue;
  *executable = new CUgraphExec_st{*graph};
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long flags) {
  return cudaGraphInstantiate(executable, graph, flags);
}

cudaError_t cudaGraphUpload(cudaGraphExec_t executable, cudaStream_t stream) {
  const auto lock = LockWithContext();
  if (const cudaError_t error = CheckNotCaptured(stream)) return error;
  return executable != nullptr && executable->device == Resolve(stream).device
             ? cudaSuccess
             : cudaErrorInvalidValue;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  const auto lock = LockWithContext();
  if (const cudaError_t error = cudaGraphUpload(executable, stream)) return error;
  const auto run = [nodes = executable->nodes] {
    for (const Work& node : *nodes) node();
  };
  return Enqueue(stream, run, &Counters::graph_launches);
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  const auto lock = LockWithContext();
  if (graph == nullptr) return cudaErrorInvalidValue;
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  const auto lock = LockWithContext();
  if (executable == nullptr) return cudaErrorInvalidValue;
  delete executable;
  return cudaSuccess;
}
