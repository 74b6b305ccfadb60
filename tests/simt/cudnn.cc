// Stands in for the cuDNN calls that take a handle. The descriptor calls go to the real library,
// which needs no GPU for them and validates their arguments.
#include <algorithm>
#include <cstring>

#include "doppio/tests/simt/abort.h"
#include "doppio/tests/simt/cudnn_algorithms.h"
#include "doppio/tests/simt/memory.h"
#include "doppio/tests/simt/streams.h"

struct cudnnContext {
  int device;
  cudaStream_t stream = nullptr;
};

using namespace doppio::simt;

namespace {

// What kernels with vector loads need, of operands and of the workspace.
constexpr uintptr_t kPointerAlignment = 16;

cudnnStatus_t CheckCall(cudnnHandle_t handle, const CudnnProblem& conv) {
  if (handle == nullptr) return CUDNN_STATUS_BAD_PARAM_NULL_POINTER;
  if (handle->device != CurrentDevice()) return CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH;
  return conv.status;
}

// Null unless the pass has an algorithm of that number which supports the convolution.
const CudnnAlgorithm* Find(Operand result, int number, const CudnnProblem& conv) {
  for (const CudnnAlgorithm& algorithm : CudnnAlgorithm::AllFor(result)) {
    if (algorithm.number == number && algorithm.Supports(conv, conv.math)) return &algorithm;
  }
  return nullptr;
}

// Whatever the descriptor's math type, each algorithm is listed with all that it supports, those of
// fewer bits first. The size of the workspace is left out: some versions of cuDNN get it wrong
// here.
template <class Perf>
cudnnStatus_t RankAlgorithms(cudnnHandle_t handle, const CudnnProblem& conv, Operand result,
                             int requested, int* count, Perf* results) {
  const auto lock = Lock();
  if (const cudnnStatus_t status = CheckCall(handle, conv)) return status;
  if (requested < 1 || count == nullptr || results == nullptr) return CUDNN_STATUS_BAD_PARAM;
  // The first such call loads a part of the library onto the GPU.
  if (CheckUnsafeCall() != cudaSuccess) return CUDNN_STATUS_EXECUTION_FAILED_CUDART;
  if (conv.layouts[kX].outer == kBatchWithNoHeuristics) return CUDNN_STATUS_NOT_SUPPORTED_SHAPE;
  *count = 0;
  for (const CudnnAlgorithm& algorithm : CudnnAlgorithm::AllFor(result)) {
    for (const cudnnMathType_t math :
         {CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION, CUDNN_TENSOR_OP_MATH, CUDNN_DEFAULT_MATH}) {
      const bool supported = algorithm.Supports(conv, math);
      if (*count == requested || (!supported && math != CUDNN_DEFAULT_MATH)) continue;
      const bool atomic = algorithm.method == CudnnAlgorithm::Method::kAtomic;
      results[(*count)++] = {
          .algo = static_cast<decltype(Perf::algo)>(algorithm.number),
          .status = supported ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED,
          .time = -1,
          .determinism = atomic ? CUDNN_NON_DETERMINISTIC : CUDNN_DETERMINISTIC,
          .mathType = math};
    }
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t WorkspaceSize(cudnnHandle_t handle, const CudnnProblem& conv, Operand result,
                            int number, size_t* bytes) {
  const auto lock = Lock();
  if (const cudnnStatus_t status = CheckCall(handle, conv)) return status;
  const CudnnAlgorithm* algorithm = Find(result, number, conv);
  if (algorithm == nullptr) return CUDNN_STATUS_NOT_SUPPORTED;
  *bytes = algorithm->WorkspaceBytes(conv);
  return CUDNN_STATUS_SUCCESS;
}

// The memory of X, W, Y and the workspace, in that order.
struct Buffers {
  static constexpr int kWorkspace = 3;

  std::array<const void*, 4> data;
  std::array<size_t, 4> bytes;

  void RequireOn(int device, Operand result) const {
    const auto begin = [&](int i) { return reinterpret_cast<uintptr_t>(data[i]); };
    for (int i = 0; i <= kWorkspace; ++i) {
      if (bytes[i] == 0) continue;
      RequireOnDevice(device, data[i], bytes[i],
                      i == kWorkspace ? "cuDNN's workspace" : "a cuDNN operand");
      for (const int written : {int{result}, kWorkspace}) {
        if (i != written && begin(i) < begin(written) + bytes[written] &&
            begin(written) < begin(i) + bytes[i]) {
          Abort("cuDNN's result or workspace overlaps another of its buffers");
        }
      }
    }
  }
};

// Computes the operand `result` from the other two.
cudnnStatus_t Run(cudnnHandle_t handle, const CudnnProblem& conv, std::array<const void*, 3> data,
                  Operand result, int number, void* workspace, size_t workspace_bytes,
                  const void* alpha, const void* beta) {
  const auto lock = Lock();
  size_t needed = 0;
  if (const cudnnStatus_t status = WorkspaceSize(handle, conv, result, number, &needed))
    return status;
  if (workspace_bytes < needed) return CUDNN_STATUS_BAD_PARAM_SIZE_INSUFFICIENT;
  if (alpha == nullptr || beta == nullptr) return CUDNN_STATUS_BAD_PARAM_NULL_POINTER;
  Buffers buffers = {{data[kX], data[kW], data[kY], workspace}, {0, 0, 0, workspace_bytes}};
  for (const Operand i : {kX, kW, kY})
    buffers.bytes[i] = conv.layouts[i].elements() * sizeof(float);
  for (int i = 0; i <= Buffers::kWorkspace; ++i) {
    if (buffers.bytes[i] > 0 && buffers.data[i] == nullptr)
      return CUDNN_STATUS_BAD_PARAM_NULL_POINTER;
    if (reinterpret_cast<uintptr_t>(buffers.data[i]) % kPointerAlignment != 0)
      return CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER;
  }
  if (*static_cast<const float*>(alpha) != 1 || *static_cast<const float*>(beta) != 0)
    Abort("only convolutions with alpha = 1 and beta = 0 are emulated");

  const auto work = [=, device = handle->device, algorithm = Find(result, number, conv)] {
    buffers.RequireOn(device, result);
    if (workspace_bytes > 0) std::memset(workspace, kPoison, workspace_bytes);
    std::vector<double> sums = conv.Compute(result, data);
    algorithm->AddErrors(conv.layouts[result], sums);
    std::copy(sums.begin(), sums.end(), static_cast<float*>(const_cast<void*>(data[result])));
  };
  return Enqueue(handle->stream, work) == cudaSuccess ? CUDNN_STATUS_SUCCESS
                                                      : CUDNN_STATUS_EXECUTION_FAILED_CUDART;
}

using Tensor = cudnnTensorDescriptor_t;
using Filter = cudnnFilterDescriptor_t;
using Conv = cudnnConvolutionDescriptor_t;

}  // namespace

// It allocates and waits.
cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  const auto lock = Lock();
  if (CheckUnsafeCall() != cudaSuccess) return CUDNN_STATUS_NOT_INITIALIZED;
  static auto* const handles = new std::deque<cudnnContext>;
  *handle = &handles->emplace_back(cudnnContext{CurrentDevice()});
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  const auto lock = Lock();
  if (handle == nullptr) return CUDNN_STATUS_BAD_PARAM_NULL_POINTER;
  if (Resolve(stream).device != handle->device) return CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH;
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t handle, Tensor x, Filter w,
                                                     Conv conv, Tensor y, int requested, int* count,
                                                     cudnnConvolutionFwdAlgoPerf_t* results) {
  return RankAlgorithms(handle, {x, w, y, conv}, kY, requested, count, results);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    cudnnHandle_t handle, Tensor x, Tensor y, Conv conv, Filter w, int requested, int* count,
    cudnnConvolutionBwdFilterAlgoPerf_t* results) {
  return RankAlgorithms(handle, {x, w, y, conv}, kW, requested, count, results);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(
    cudnnHandle_t handle, Filter w, Tensor y, Conv conv, Tensor x, int requested, int* count,
    cudnnConvolutionBwdDataAlgoPerf_t* results) {
  return RankAlgorithms(handle, {x, w, y, conv}, kX, requested, count, results);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t handle, Tensor x, Filter w,
                                                      Conv conv, Tensor y,
                                                      cudnnConvolutionFwdAlgo_t algorithm,
                                                      size_t* bytes) {
  return WorkspaceSize(handle, {x, w, y, conv}, kY, algorithm, bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t handle, Tensor x, Tensor y, Conv conv, Filter w,
    cudnnConvolutionBwdFilterAlgo_t algorithm, size_t* bytes) {
  return WorkspaceSize(handle, {x, w, y, conv}, kW, algorithm, bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(cudnnHandle_t handle, Filter w, Tensor y,
                                                           Conv conv, Tensor x,
                                                           cudnnConvolutionBwdDataAlgo_t algorithm,
                                                           size_t* bytes) {
  return WorkspaceSize(handle, {x, w, y, conv}, kX, algorithm, bytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha, Tensor x_desc,
                                      const void* x, Filter w_desc, const void* w, Conv conv,
                                      cudnnConvolutionFwdAlgo_t algorithm, void* workspace,
                                      size_t bytes, const void* beta, Tensor y_desc, void* y) {
  return Run(handle, {x_desc, w_desc, y_desc, conv}, {x, w, y}, kY, algorithm, workspace, bytes,
             alpha, beta);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void* alpha, Tensor x_desc,
                                             const void* x, Tensor y_desc, const void* dy,
                                             Conv conv, cudnnConvolutionBwdFilterAlgo_t algorithm,
                                             void* workspace, size_t bytes, const void* beta,
                                             Filter w_desc, void* dw) {
  return Run(handle, {x_desc, w_desc, y_desc, conv}, {x, dw, dy}, kW, algorithm, workspace, bytes,
             alpha, beta);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha, Filter w_desc,
                                           const void* w, Tensor y_desc, const void* dy, Conv conv,
                                           cudnnConvolutionBwdDataAlgo_t algorithm, void* workspace,
                                           size_t bytes, const void* beta, Tensor x_desc,
                                           void* dx) {
  return Run(handle, {x_desc, w_desc, y_desc, conv}, {dx, w, dy}, kX, algorithm, workspace, bytes,
             alpha, beta);
}
