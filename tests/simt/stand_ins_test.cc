// The stand-ins for cuBLAS and cuDNN must refuse what the real ones may refuse.
#include <cublas_v2.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "doppio/tests/simt/cudnn_problem.h"
#include "doppio/tests/simt/device_array.h"

namespace doppio::simt {
namespace {

using Floats = std::vector<float>;

// Has a bit that TF32 drops.
constexpr float kFine = 1 + 0x1p-12F;

// Returns what `call` does while this thread captures a stream.
template <class Call>
auto DuringCapture(const Call& call) {
  cudaStream_t stream = nullptr;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal);
  const auto status = call();
  cudaGraph_t graph = nullptr;
  EXPECT_EQ(cudaStreamEndCapture(stream, &graph), cudaErrorStreamCaptureInvalidated);
  cudaGetLastError();
  return status;
}

template <class Call>
auto OnTheOtherGpu(const Call& call) {
  cudaSetDevice(1);
  const auto status = call();
  cudaSetDevice(0);
  return status;
}

class CublasStandIn : public testing::Test {
 protected:
  static constexpr size_t kWorkspaceBytes = 16 << 10;

  // Of 2 by 2 matrices.
  struct Call {
    const void* a;
    cudaDataType type_a = CUDA_R_32F;
    cudaDataType type_b = CUDA_R_32F;
    cublasComputeType_t sums = CUBLAS_COMPUTE_32F;
    int64_t lda = 2;
    int64_t stride_c = 4;
  };

  CublasStandIn() {
    cublasCreate(&handle_);
    cublasSetWorkspace(handle_, workspace_.data(), kWorkspaceBytes);
  }

  cublasStatus_t Multiply(const Call& call) {
    const float alpha = 1;
    const float beta = 0;
    return cublasGemmStridedBatchedEx_64(handle_, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, &alpha, call.a,
                                         call.type_a, call.lda, 0, b_.data(), call.type_b, 2, 0,
                                         &beta, c_.data(), CUDA_R_32F, 2, call.stride_c, 2,
                                         call.sums, CUBLAS_GEMM_DEFAULT);
  }

  cublasHandle_t handle_ = nullptr;
  DeviceArray<char> workspace_{kWorkspaceBytes};
  DeviceArray<float> a_{Floats{kFine, 2, 3, 4}};
  DeviceArray<float> b_{Floats{1, 0, 1, 1}};
  DeviceArray<float> c_{8};
};

TEST_F(CublasStandIn, Tf32LosesBits) {
  ASSERT_EQ(Multiply({a_.data()}), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(c_.Fetch(), (Floats{kFine, 2, kFine + 3, 6, kFine, 2, kFine + 3, 6}));
  ASSERT_EQ(Multiply({.a = a_.data(), .sums = CUBLAS_COMPUTE_32F_FAST_TF32}),
            CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(c_.Fetch()[0], 1);
}

TEST_F(CublasStandIn, RefusesBadOperands) {
  EXPECT_EQ(Multiply({.a = a_.data(), .lda = 1}), CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_EQ(Multiply({workspace_.data() + 2}), CUBLAS_STATUS_NOT_SUPPORTED);
  EXPECT_EQ(Multiply({a_.data(), CUDA_R_32F, CUDA_R_16F}), CUBLAS_STATUS_NOT_SUPPORTED);
  EXPECT_EQ(Multiply({a_.data(), CUDA_R_16F, CUDA_R_16F, CUBLAS_COMPUTE_16F}),
            CUBLAS_STATUS_NOT_SUPPORTED);
  EXPECT_EQ(Multiply({a_.data(), CUDA_R_16BF, CUDA_R_16BF, CUBLAS_COMPUTE_32F_FAST_TF32}),
            CUBLAS_STATUS_NOT_SUPPORTED);
}

TEST_F(CublasStandIn, NeedsAWorkspaceThatIsAlignedLargeAndSetAfterTheStream) {
  EXPECT_EQ(cublasSetWorkspace(handle_, workspace_.data() + 64, 256), CUBLAS_STATUS_INVALID_VALUE);
  cublasSetStream(handle_, nullptr);
  EXPECT_EQ(Multiply({a_.data()}), CUBLAS_STATUS_ALLOC_FAILED);
  cublasSetWorkspace(handle_, workspace_.data(), kWorkspaceBytes - 1);
  EXPECT_EQ(Multiply({a_.data()}), CUBLAS_STATUS_ALLOC_FAILED);
}

TEST_F(CublasStandIn, AbortsIfBuffersOverlap) {
  const auto run = [&](const Call& call) {
    Multiply(call);
    cudaStreamSynchronize(nullptr);
  };
  EXPECT_DEATH(run({c_.data()}), "C overlaps A or B");
  EXPECT_DEATH(run({workspace_.data()}), "overlaps the workspace");
  EXPECT_DEATH(run({.a = a_.data(), .stride_c = 3}), "overlap each other");
}

TEST_F(CublasStandIn, AHandleServesOneGpuAndCannotBeMadeInACapture) {
  EXPECT_EQ(OnTheOtherGpu([&] { return Multiply({a_.data()}); }), CUBLAS_STATUS_EXECUTION_FAILED);
  EXPECT_EQ(DuringCapture([&] { return cublasCreate(&handle_); }), CUBLAS_STATUS_NOT_INITIALIZED);
}

class CudnnStandIn : public testing::Test {
 protected:
  static constexpr auto kPrecomputed = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
  static constexpr auto kWinograd = CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD;
  static constexpr auto kFft = CUDNN_CONVOLUTION_FWD_ALGO_FFT;
  static constexpr size_t kWorkspaceBytes = 4096;
  static constexpr size_t kImageElements = 4 * 8 * 8;

  struct Sizes {
    int batch = 1;
    int channels = 4;
    int side = 8;
    int kernel = 3;
    int stride = 1;
    int dilation = 1;
    cudnnTensorFormat_t format = CUDNN_TENSOR_NCHW;
    cudnnMathType_t math = CUDNN_FMA_MATH;
    cudnnDataType_t operands = CUDNN_DATA_FLOAT;
  };

  CudnnStandIn() {
    cudnnCreate(&handle_);
    cudnnCreateTensorDescriptor(&x_);
    cudnnCreateTensorDescriptor(&y_);
    cudnnCreateFilterDescriptor(&w_);
    cudnnCreateConvolutionDescriptor(&conv_);
    Describe({});
  }

  ~CudnnStandIn() override {
    cudnnDestroyTensorDescriptor(x_);
    cudnnDestroyTensorDescriptor(y_);
    cudnnDestroyFilterDescriptor(w_);
    cudnnDestroyConvolutionDescriptor(conv_);
  }

  // With the padding that keeps the size of the image, but for the stride.
  void Describe(const Sizes& s) {
    const int pad = s.kernel / 2 * s.dilation;
    const int out = (s.side - 1) / s.stride + 1;
    cudnnSetTensor4dDescriptor(x_, s.format, s.operands, s.batch, s.channels, s.side, s.side);
    cudnnSetTensor4dDescriptor(y_, s.format, CUDNN_DATA_FLOAT, s.batch, 4, out, out);
    cudnnSetFilter4dDescriptor(w_, s.operands, s.format, 4, s.channels, s.kernel, s.kernel);
    cudnnSetConvolution2dDescriptor(conv_, pad, pad, s.stride, s.stride, s.dilation, s.dilation,
                                    CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
    cudnnSetConvolutionMathType(conv_, s.math);
  }

  cudnnStatus_t Size(cudnnConvolutionFwdAlgo_t algorithm, const Sizes& sizes) {
    Describe(sizes);
    return cudnnGetConvolutionForwardWorkspaceSize(handle_, x_, w_, conv_, y_, algorithm, &bytes_);
  }

  cudnnStatus_t Rank() {
    int count = 0;
    ranked_.resize(16);
    const cudnnStatus_t status = cudnnGetConvolutionForwardAlgorithm_v7(handle_, x_, w_, conv_, y_,
                                                                        16, &count, ranked_.data());
    ranked_.resize(count);
    return status;
  }

  cudnnStatus_t Convolve(cudnnConvolutionFwdAlgo_t algorithm, const float* x, void* workspace,
                         size_t bytes) {
    const float alpha = 1;
    const float beta = 0;
    return cudnnConvolutionForward(handle_, &alpha, x_, x, w_, ones_.data(), conv_, algorithm,
                                   workspace, bytes, &beta, y_, results_.data());
  }

  // Of an image that is 0 but for its first element.
  Floats ResponseTo(float corner, cudnnConvolutionFwdAlgo_t algorithm) {
    Floats image(kImageElements);
    image[0] = corner;
    const DeviceArray<float> x(image);
    EXPECT_EQ(Convolve(algorithm, x.data(), workspace_.data(), kWorkspaceBytes),
              CUDNN_STATUS_SUCCESS);
    return results_.Fetch();
  }

  cudnnHandle_t handle_ = nullptr;
  cudnnTensorDescriptor_t x_ = nullptr;
  cudnnTensorDescriptor_t y_ = nullptr;
  cudnnFilterDescriptor_t w_ = nullptr;
  cudnnConvolutionDescriptor_t conv_ = nullptr;
  size_t bytes_ = 0;
  std::vector<cudnnConvolutionFwdAlgoPerf_t> ranked_;
  DeviceArray<char> workspace_{kWorkspaceBytes};
  DeviceArray<float> ones_{Floats(kImageElements, 1)};
  DeviceArray<float> results_{kImageElements};
};

TEST_F(CudnnStandIn, EachAlgorithmHasItsLimits) {
  for (const auto algorithm : {kPrecomputed, kWinograd, kFft}) {
    EXPECT_EQ(Size(algorithm, {}), CUDNN_STATUS_SUCCESS);
    EXPECT_EQ(Size(algorithm, {.dilation = 2}), CUDNN_STATUS_NOT_SUPPORTED);
    const auto others =
        algorithm == kPrecomputed ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
    EXPECT_EQ(Size(algorithm, {.stride = 2}), others);
    EXPECT_EQ(Size(algorithm, {.format = CUDNN_TENSOR_NHWC}), others);
    EXPECT_EQ(Size(algorithm, {.math = CUDNN_TENSOR_OP_MATH}), others);
  }
  EXPECT_EQ(Size(kWinograd, {.kernel = 5}), CUDNN_STATUS_NOT_SUPPORTED);
  EXPECT_EQ(Size(kFft, {.side = 255}), CUDNN_STATUS_NOT_SUPPORTED);
  EXPECT_EQ(Size(CUDNN_CONVOLUTION_FWD_ALGO_DIRECT, {}), CUDNN_STATUS_NOT_SUPPORTED);
  EXPECT_EQ(Size(kPrecomputed, {.channels = 3, .math = CUDNN_TENSOR_OP_MATH}),
            CUDNN_STATUS_NOT_SUPPORTED);
  EXPECT_EQ(Size(kPrecomputed, {.operands = CUDNN_DATA_HALF}), CUDNN_STATUS_BAD_PARAM);
}

TEST_F(CudnnStandIn, SometimesOffersNothing) {
  const auto usable = [](const auto& perf) { return perf.status == CUDNN_STATUS_SUCCESS; };
  ASSERT_EQ(Rank(), CUDNN_STATUS_SUCCESS);
  EXPECT_TRUE(std::any_of(ranked_.begin(), ranked_.end(), usable));
  Describe({.batch = kBatchWithNoAlgorithm});
  ASSERT_EQ(Rank(), CUDNN_STATUS_SUCCESS);
  EXPECT_TRUE(std::none_of(ranked_.begin(), ranked_.end(), usable));
  Describe({.batch = kBatchWithNoHeuristics});
  EXPECT_EQ(Rank(), CUDNN_STATUS_NOT_SUPPORTED_SHAPE);
}

TEST_F(CudnnStandIn, ChecksTheWorkspaceAndAlignment) {
  const float* x = ones_.data();
  char* workspace = workspace_.data();
  ASSERT_EQ(Size(kPrecomputed, {}), CUDNN_STATUS_SUCCESS);
  EXPECT_EQ(Convolve(kPrecomputed, x, workspace, bytes_), CUDNN_STATUS_SUCCESS);
  EXPECT_EQ(Convolve(kPrecomputed, x, workspace, bytes_ - 1),
            CUDNN_STATUS_BAD_PARAM_SIZE_INSUFFICIENT);
  EXPECT_EQ(Convolve(kPrecomputed, x, nullptr, bytes_), CUDNN_STATUS_BAD_PARAM_NULL_POINTER);
  EXPECT_EQ(Convolve(kPrecomputed, x, workspace + 8, bytes_),
            CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER);
  EXPECT_EQ(Convolve(kPrecomputed, x + 1, workspace, bytes_),
            CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER);
  EXPECT_DEATH((Convolve(kPrecomputed, results_.data(), workspace, bytes_), results_.Fetch()),
               "overlaps");
  Describe({.math = CUDNN_TENSOR_OP_MATH});
  EXPECT_EQ(Convolve(kPrecomputed, x, workspace, bytes_), CUDNN_STATUS_BAD_PARAM_SIZE_INSUFFICIENT);
}

// The corner is in the window of pixel 1, and not in that of pixel 3.
TEST_F(CudnnStandIn, TransformsSpreadANanAndLeaveNoise) {
  EXPECT_TRUE(std::isnan(ResponseTo(NAN, kPrecomputed)[1]));
  EXPECT_EQ(ResponseTo(NAN, kPrecomputed)[3], 0);
  for (const auto algorithm : {kWinograd, kFft}) {
    EXPECT_TRUE(std::isnan(ResponseTo(NAN, algorithm)[3]));
    EXPECT_NE(ResponseTo(1, algorithm)[3], 0);
  }
}

TEST_F(CudnnStandIn, EachMathTypeRoundsAsItMay) {
  EXPECT_EQ(ResponseTo(kFine, kPrecomputed)[0], kFine);
  Describe({.math = CUDNN_DEFAULT_MATH});
  EXPECT_EQ(ResponseTo(kFine, kPrecomputed)[0], 1);
  Describe({.math = CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION});
  EXPECT_EQ(ResponseTo(1e6, kPrecomputed)[0], INFINITY);
}

TEST_F(CudnnStandIn, AHandleServesOneGpuAndIsSetUpOutsideACapture) {
  EXPECT_EQ(OnTheOtherGpu([&] { return Rank(); }), CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH);
  EXPECT_EQ(OnTheOtherGpu([&] { return cudnnSetStream(handle_, cudaStreamLegacy); }),
            CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH);
  EXPECT_EQ(DuringCapture([&] { return Rank(); }), CUDNN_STATUS_EXECUTION_FAILED_CUDART);
  EXPECT_EQ(DuringCapture([&] { return cudnnCreate(&handle_); }), CUDNN_STATUS_NOT_INITIALIZED);
}

}  // namespace
}  // namespace doppio::simt
