// Plain loops that stand in for the cuDNN calls that take a handle. The descriptor calls go to the
// real library, which needs no GPU for them and validates their arguments.
#include <cudnn.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <vector>

#include "doppio/tests/simt/abort.h"
#include "doppio/tests/simt/memory.h"
#include "doppio/tests/simt/streams.h"
#include "doppio/tests/simt/tf32.h"

struct cudnnContext {
  int device;
  cudaStream_t stream = nullptr;
};

using namespace doppio::simt;

namespace {

constexpr int kMaxRank = 5;
constexpr size_t kWorkspaceBytes = 1000;
// The only algorithm that doppio may choose. The heuristics rank unusable ones first: 0 is not
// deterministic, 2 is not supported, and 4 and 5 use an FFT or Winograd's transform.
constexpr int kUsableAlgorithm = 1;

using Ints = std::array<int, kMaxRank>;

void CheckStatus(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS)
    Abort("cuDNN refused a descriptor: %s", cudnnGetErrorString(status));
}

// A tensor with two spatial axes gets a third of size 1.
struct Layout {
  explicit Layout(cudnnTensorDescriptor_t tensor) {
    CheckStatus(
        cudnnGetTensorNdDescriptor(tensor, kMaxRank, &type, &rank, dims.data(), strides.data()));
    if (rank == 4) dims[4] = 1;
  }

  explicit Layout(cudnnFilterDescriptor_t filter) {
    cudnnTensorFormat_t format = {};
    CheckStatus(cudnnGetFilterNdDescriptor(filter, kMaxRank, &type, &format, &rank, dims.data()));
    if (rank == 4) dims[4] = 1;
    int stride = 1;
    for (const int axis : format == CUDNN_TENSOR_NHWC ? Ints{1, 4, 3, 2, 0} : Ints{4, 3, 2, 1, 0}) {
      strides[axis] = stride;
      stride *= dims[axis];
    }
  }

  int area() const { return dims[2] * dims[3] * dims[4]; }
  size_t elements() const { return static_cast<size_t>(dims[0]) * dims[1] * area(); }

  std::array<int, 3> Point(int pixel) const {
    return {pixel / dims[4] / dims[3], pixel / dims[4] % dims[3], pixel % dims[4]};
  }

  // The offset within the first image and channel, or nullopt for a point in the padding.
  std::optional<int> Offset(const std::array<int, 3>& point) const {
    int offset = 0;
    for (int i = 0; i < 3; ++i) {
      if (point[i] < 0 || point[i] >= dims[i + 2]) return std::nullopt;
      offset += point[i] * strides[i + 2];
    }
    return offset;
  }

  cudnnDataType_t type = {};
  int rank = 0;
  Ints dims = {};
  Ints strides = {};
};

enum Operand : uint8_t { kX, kW, kY };

struct Convolution {
  Convolution(cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w, cudnnTensorDescriptor_t y,
              cudnnConvolutionDescriptor_t conv)
      : layouts{Layout(x), Layout(w), Layout(y)} {
    int axes = 0;
    cudnnConvolutionMode_t mode = {};
    cudnnDataType_t type = {};
    CheckStatus(cudnnGetConvolutionNdDescriptor(conv, 3, &axes, pads.data(), strides.data(),
                                                dilations.data(), &mode, &type));
    CheckStatus(cudnnGetConvolutionGroupCount(conv, &groups));
    CheckStatus(cudnnGetConvolutionMathType(conv, &math));
    Ints expected = {1, 1, 1, 1, 1};
    CheckStatus(cudnnGetConvolutionNdForwardOutputDim(conv, x, w, axes + 2, expected.data()));
    if (expected != layouts[kY].dims) Abort("Y's dimensions must be those that cuDNN computes");
    if (mode != CUDNN_CROSS_CORRELATION || type != CUDNN_DATA_FLOAT)
      Abort("only float32 cross-correlation is emulated");
  }

  // Calls `visit` with the offsets in X, W and Y of each multiply-add.
  template <class Visit>
  void ForEachProduct(const Visit& visit) const {
    const auto& [x, w, y] = layouts;
    for (int pair = 0; pair < y.area() * w.area(); ++pair) {
      const std::array out = y.Point(pair / w.area());
      const std::array tap = w.Point(pair % w.area());
      std::array<int, 3> in = {};
      for (int i = 0; i < 3; ++i) in[i] = out[i] * strides[i] + tap[i] * dilations[i] - pads[i];
      if (!x.Offset(in)) continue;
      const std::array first = {*x.Offset(in), *w.Offset(tap), *y.Offset(out)};
      for (int plane = 0; plane < y.dims[0] * y.dims[1]; ++plane) {
        const int image = plane / y.dims[1];
        const int filter = plane % y.dims[1];
        const int group = filter / (y.dims[1] / groups);
        for (int c = 0; c < w.dims[1]; ++c) {
          visit({first[kX] + image * x.strides[0] + (group * w.dims[1] + c) * x.strides[1],
                 first[kW] + filter * w.strides[0] + c * w.strides[1],
                 first[kY] + image * y.strides[0] + filter * y.strides[1]});
        }
      }
    }
  }

  std::array<Layout, 3> layouts;
  std::array<int, 3> pads = {};
  std::array<int, 3> strides = {};
  std::array<int, 3> dilations = {};
  int groups = 1;
  cudnnMathType_t math = {};
};

// Computes the operand `result` from the other two.
cudnnStatus_t Run(cudnnHandle_t handle, const Convolution& conv, std::array<const void*, 3> data,
                  Operand result, int algorithm, void* workspace, size_t workspace_bytes,
                  const void* alpha, const void* beta) {
  const auto lock = Lock();
  if (algorithm != kUsableAlgorithm)
    Abort("algorithm %d is unusable; expected %d", algorithm, kUsableAlgorithm);
  if (*static_cast<const float*>(alpha) != 1 || *static_cast<const float*>(beta) != 0) {
    Abort("a convolution must have alpha = 1 and beta = 0");
  }
  if (workspace_bytes < kWorkspaceBytes) return CUDNN_STATUS_BAD_PARAM;
  if (handle->device != CurrentDevice()) return CUDNN_STATUS_EXECUTION_FAILED;
  Enqueue(handle->stream, [=, device = handle->device] {
    for (const Operand i : {kX, kW, kY}) {
      RequireOnDevice(device, data[i], conv.layouts[i].elements() * sizeof(float),
                      "a cuDNN operand");
    }
    RequireOnDevice(device, workspace, workspace_bytes, "cuDNN's workspace");
    std::memset(workspace, kPoison, workspace_bytes);
    const int a = (result + 1) % 3;
    const int b = (result + 2) % 3;
    std::vector<double> sums(conv.layouts[result].elements());
    conv.ForEachProduct([&](const std::array<int, 3>& at) {
      sums[at[result]] +=
          Product(static_cast<const float*>(data[a])[at[a]],
                  static_cast<const float*>(data[b])[at[b]], conv.math != CUDNN_FMA_MATH);
    });
    std::copy(sums.begin(), sums.end(), static_cast<float*>(const_cast<void*>(data[result])));
  });
  return CUDNN_STATUS_SUCCESS;
}

template <class Perf>
cudnnStatus_t RankAlgorithms(int requested, int* count, Perf* results) {
  const auto perf = [](int number, cudnnStatus_t status, cudnnDeterminism_t determinism) {
    return Perf{static_cast<decltype(Perf::algo)>(number),
                status,
                -1,
                kWorkspaceBytes,
                determinism,
                CUDNN_FMA_MATH};
  };
  const std::array all = {perf(0, CUDNN_STATUS_SUCCESS, CUDNN_NON_DETERMINISTIC),
                          perf(2, CUDNN_STATUS_NOT_SUPPORTED, CUDNN_DETERMINISTIC),
                          perf(4, CUDNN_STATUS_SUCCESS, CUDNN_DETERMINISTIC),
                          perf(5, CUDNN_STATUS_SUCCESS, CUDNN_DETERMINISTIC),
                          perf(kUsableAlgorithm, CUDNN_STATUS_SUCCESS, CUDNN_DETERMINISTIC)};
  *count = std::min<int>(requested, all.size());
  std::copy_n(all.begin(), *count, results);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t WorkspaceSize(size_t* bytes) {
  *bytes = kWorkspaceBytes;
  return CUDNN_STATUS_SUCCESS;
}

using Tensor = cudnnTensorDescriptor_t;
using Filter = cudnnFilterDescriptor_t;
using Conv = cudnnConvolutionDescriptor_t;

}  // namespace

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  *handle = new cudnnContext{CurrentDevice()};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t, Tensor, Filter, Conv, Tensor,
                                                     int requested, int* count,
                                                     cudnnConvolutionFwdAlgoPerf_t* results) {
  return RankAlgorithms(requested, count, results);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    cudnnHandle_t, Tensor, Tensor, Conv, Filter, int requested, int* count,
    cudnnConvolutionBwdFilterAlgoPerf_t* results) {
  return RankAlgorithms(requested, count, results);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(
    cudnnHandle_t, Filter, Tensor, Conv, Tensor, int requested, int* count,
    cudnnConvolutionBwdDataAlgoPerf_t* results) {
  return RankAlgorithms(requested, count, results);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t, Tensor, Filter, Conv, Tensor,
                                                      cudnnConvolutionFwdAlgo_t, size_t* bytes) {
  return WorkspaceSize(bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(cudnnHandle_t, Tensor, Tensor, Conv,
                                                             Filter,
                                                             cudnnConvolutionBwdFilterAlgo_t,
                                                             size_t* bytes) {
  return WorkspaceSize(bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(cudnnHandle_t, Filter, Tensor, Conv,
                                                           Tensor, cudnnConvolutionBwdDataAlgo_t,
                                                           size_t* bytes) {
  return WorkspaceSize(bytes);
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
