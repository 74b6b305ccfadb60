// The part of a CudaStream that captures and launches CUDA graphs.
#include <exception>
#include <utility>

#include "doppio/runtime/cuda/stream.h"

namespace doppio::internal {

class CudaGraph {
 public:
  CudaGraph(cudaGraph_t captured, int device, bool watches) : device_(device), watches_(watches) {
    Check(cudaGraphInstantiate(&executable_, captured, 0), "cudaGraphInstantiate");
  }
  CudaGraph(const CudaGraph&) = delete;
  CudaGraph& operator=(const CudaGraph&) = delete;
  ~CudaGraph() {
    ReleaseOn(device_, "cudaGraphExecDestroy", [&] { return cudaGraphExecDestroy(executable_); });
  }

  cudaGraphExec_t executable() const { return executable_; }
  // Whether its kernels may report faults.
  bool watches() const { return watches_; }

 private:
  cudaGraphExec_t executable_ = nullptr;
  int device_;
  bool watches_;
};

std::shared_mutex& CudaStream::CaptureMutex() {
  static auto* const mutex = new std::shared_mutex;
  return *mutex;
}

std::shared_ptr<const CudaGraph> CudaStream::Capture(const std::function<void()>& queue) {
  const CurrentGpu current(gpu_.index);
  std::shared_lock lock(CaptureMutex());
  // In the default mode, another thread's allocation would fail and spoil the capture.
  Check(cudaStreamBeginCapture(queue_.stream, cudaStreamCaptureModeThreadLocal),
        "cudaStreamBeginCapture");
  capturing_ = true;
  std::exception_ptr thrown;
  try {
    queue();
  } catch (...) {
    thrown = std::current_exception();
  }
  capturing_ = false;
  const bool watches = std::exchange(watching_, false);

  // A capture that has failed must be ended too.
  cudaGraph_t captured = nullptr;
  const cudaError_t status = cudaStreamEndCapture(queue_.stream, &captured);
  lock.unlock();
  const std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)> owner(captured, cudaGraphDestroy);
  if (thrown) {
    cudaGetLastError();
    std::rethrow_exception(thrown);
  }
  Check(status, "cudaStreamEndCapture");
  return std::make_shared<const CudaGraph>(captured, gpu_.index, watches);
}

void CudaStream::Launch(const CudaGraph& graph) {
  const CurrentGpu current(gpu_.index);
  Check(cudaGraphLaunch(graph.executable(), queue_.stream), "cudaGraphLaunch");
  watching_ |= graph.watches();
}

}  // namespace doppio::internal
