#include "doppio/kernels/conv/cudnn.h"

#include <cudnn.h>

#include <limits>
#include <memory>

#include "doppio/base/lists.h"

namespace doppio::ops {
namespace {

using internal::CudaStream;
using Ints = std::vector<int>;

constexpr size_t kMaxWorkspaceBytes = size_t{4} << 30;
constexpr float kOne = 1;
constexpr float kZero = 0;

void Check(cudnnStatus_t status, const char* call) {
  Require(status == CUDNN_STATUS_SUCCESS, "{} failed: {}", call, cudnnGetErrorString(status));
}

cudnnHandle_t HandleOf(CudaStream& stream) {
  if (stream.cudnn == nullptr) Check(cudnnCreate(&stream.cudnn), "cudnnCreate");
  Check(cudnnSetStream(stream.cudnn, stream.queue().stream), "cudnnSetStream");
  return stream.cudnn;
}

template <class Struct>
std::shared_ptr<Struct> Create(cudnnStatus_t (*create)(Struct**),
                               cudnnStatus_t (*destroy)(Struct*)) {
  Struct* descriptor = nullptr;
  Check(create(&descriptor), "creating a cuDNN descriptor");
  return {descriptor, [destroy](Struct* done) {
            const cudnnStatus_t status = destroy(done);
            if (status == CUDNN_STATUS_SUCCESS) return;
            internal::FailLater("destroying a cuDNN descriptor", cudnnGetErrorString(status));
          }};
}

// cuDNN counts in int.
bool Fits(const Convolution& conv) {
  int64_t largest =
      std::max({conv.input().elements(), conv.output().elements(), conv.filters * conv.depth()});
  for (const Extent& e : conv.window.extents) {
    largest = std::max({largest, e.in + 2 * e.pad_begin, e.stride, e.dilation});
  }
  return largest <= std::numeric_limits<int>::max();
}

// cuDNN lists dimensions as N, C and then the spatial ones in either layout, and wants two or more.
class Descriptors {
 public:
  explicit Descriptors(const Convolution& conv)
      : extents_(conv.window.extents),
        format_(conv.window.channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW) {
    if (extents_.size() == 1) extents_.insert(extents_.begin(), Extent());
    const Window& window = conv.window;
    x_ = TensorOf(Dims({window.batch, window.channels}, &Extent::in));
    y_ = TensorOf(Dims({window.batch, conv.filters}, &Extent::out));

    const Ints filter = Dims({conv.filters, window.channels / conv.groups}, &Extent::kernel);
    Check(cudnnSetFilterNdDescriptor(w(), CUDNN_DATA_FLOAT, format_,
                                     static_cast<int>(filter.size()), filter.data()),
          "cudnnSetFilterNdDescriptor");
    Check(cudnnSetConvolutionNdDescriptor(
              this->conv(), static_cast<int>(extents_.size()), Dims({}, &Extent::pad_begin).data(),
              Dims({}, &Extent::stride).data(), Dims({}, &Extent::dilation).data(),
              CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT),
          "cudnnSetConvolutionNdDescriptor");
    Check(cudnnSetConvolutionGroupCount(this->conv(), static_cast<int>(conv.groups)),
          "cudnnSetConvolutionGroupCount");
  }

  void SetMath(cudnnMathType_t math) {
    Check(cudnnSetConvolutionMathType(conv(), math), "cudnnSetConvolutionMathType");
  }

  cudnnTensorDescriptor_t x() const { return x_.get(); }
  cudnnTensorDescriptor_t y() const { return y_.get(); }
  cudnnFilterDescriptor_t w() const { return w_.get(); }
  cudnnConvolutionDescriptor_t conv() const { return conv_.get(); }

 private:
  Ints Dims(std::initializer_list<int64_t> leading, int64_t Extent::*field) const {
    Ints dims(leading.begin(), leading.end());
    for (const Extent& extent : extents_) dims.push_back(static_cast<int>(extent.*field));
    return dims;
  }

  std::shared_ptr<cudnnTensorStruct> TensorOf(const Ints& dims) const {
    auto tensor = Create(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
    Check(cudnnSetTensorNdDescriptorEx(tensor.get(), format_, CUDNN_DATA_FLOAT,
                                       static_cast<int>(dims.size()), dims.data()),
          "cudnnSetTensorNdDescriptorEx");
    return tensor;
  }

  std::vector<Extent> extents_;
  cudnnTensorFormat_t format_;
  std::shared_ptr<cudnnTensorStruct> x_;
  std::shared_ptr<cudnnTensorStruct> y_;
  std::shared_ptr<cudnnFilterStruct> w_ =
      Create(cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor);
  std::shared_ptr<cudnnConvolutionStruct> conv_ =
      Create(cudnnCreateConvolutionDescriptor, cudnnDestroyConvolutionDescriptor);
};

// The three passes have the same calls, on the descriptors of their two inputs and their output.
// kDirect are the algorithms that sum each result's own products in a fixed order. Those with an
// FFT or Winograd's transform spread a NaN and leave noise where the result is zero.
struct Forward {
  using Result = cudnnConvolutionFwdAlgoPerf_t;
  static constexpr const char* kName = "cudnnConvolutionForward";
  static constexpr auto kHeuristic = cudnnGetConvolutionForwardAlgorithm_v7;
  static constexpr auto kWorkspaceSize = cudnnGetConvolutionForwardWorkspaceSize;
  static constexpr auto kRun = cudnnConvolutionForward;
  static constexpr std::array kDirect = {
      CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
      CUDNN_CONVOLUTION_FWD_ALGO_GEMM, CUDNN_CONVOLUTION_FWD_ALGO_DIRECT};
  static constexpr std::array kAlgorithms = {
      "implicit GEMM", "precomputed GEMM", "GEMM",     "direct",
      "FFT",           "tiled FFT",        "Winograd", "unfused Winograd"};
  static auto Operands(const Descriptors& d) { return std::tuple(d.x(), d.w(), d.y()); }
};

struct FilterGradient {
  using Result = cudnnConvolutionBwdFilterAlgoPerf_t;
  static constexpr const char* kName = "cudnnConvolutionBackwardFilter";
  static constexpr auto kHeuristic = cudnnGetConvolutionBackwardFilterAlgorithm_v7;
  static constexpr auto kWorkspaceSize = cudnnGetConvolutionBackwardFilterWorkspaceSize;
  static constexpr auto kRun = cudnnConvolutionBackwardFilter;
  static constexpr std::array kDirect = {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1};
  static constexpr std::array kAlgorithms = {
      "atomic GEMM", "implicit GEMM",    "FFT",      "atomic indexed GEMM",
      "Winograd",    "unfused Winograd", "tiled FFT"};
  static auto Operands(const Descriptors& d) { return std::tuple(d.x(), d.y(), d.w()); }
};

struct InputGradient {
  using Result = cudnnConvolutionBwdDataAlgoPerf_t;
  static constexpr const char* kName = "cudnnConvolutionBackwardData";
  static constexpr auto kHeuristic = cudnnGetConvolutionBackwardDataAlgorithm_v7;
  static constexpr auto kWorkspaceSize = cudnnGetConvolutionBackwardDataWorkspaceSize;
  static constexpr auto kRun = cudnnConvolutionBackwardData;
  static constexpr std::array kDirect = {CUDNN_CONVOLUTION_BWD_DATA_ALGO_1};
  static constexpr std::array kAlgorithms = {"atomic GEMM", "implicit GEMM", "FFT",
                                             "tiled FFT",   "Winograd",      "unfused Winograd"};
  static auto Operands(const Descriptors& d) { return std::tuple(d.w(), d.y(), d.x()); }
};

// False if cuDNN cannot do what was asked. Any other failure throws.
bool IsSupported(cudnnStatus_t status, const char* call) {
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return false;
  Check(status, call);
  return true;
}

// The math type to set for an algorithm that the heuristics list with `offered`, or nothing if it
// would use fewer bits than the net allows. CUDNN_DEFAULT_MATH permits TF32, and ALLOW_CONVERSION
// rounds to float16.
std::optional<cudnnMathType_t> MathFor(cudnnMathType_t offered, bool allow_tf32) {
  if (offered == CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION) return std::nullopt;
  if (allow_tf32) return offered;
  if (offered == CUDNN_TENSOR_OP_MATH) return std::nullopt;
  return CUDNN_FMA_MATH;
}

// Takes the first of cuDNN's heuristic order that is usable. Nothing is timed, so the choice
// repeats.
template <class Pass>
std::optional<Kernel> Choose(const Convolution& conv, const CudaDevice& gpu) {
  Descriptors d(conv);
  d.SetMath(gpu.allow_tf32 ? CUDNN_TENSOR_OP_MATH : CUDNN_FMA_MATH);
  const auto [first, second, result] = Pass::Operands(d);
  cudnnHandle_t handle = HandleOf(CudaStream::Of(gpu));
  // An algorithm may be listed with and without tensor cores.
  std::array<typename Pass::Result, 2 * Pass::kAlgorithms.size()> candidates = {};
  int count = 0;
  if (!IsSupported(Pass::kHeuristic(handle, first, second, d.conv(), result, candidates.size(),
                                    &count, candidates.data()),
                   "choosing a cuDNN algorithm")) {
    return std::nullopt;
  }
  for (const auto& candidate : std::span(candidates).first(count)) {
    const std::optional<cudnnMathType_t> math = MathFor(candidate.mathType, gpu.allow_tf32);
    if (candidate.status != CUDNN_STATUS_SUCCESS || candidate.determinism != CUDNN_DETERMINISTIC ||
        !math || !internal::Contains(Pass::kDirect, candidate.algo)) {
      continue;
    }
    // The workspace depends on the math type too.
    d.SetMath(*math);
    size_t bytes = 0;
    if (!IsSupported(
            Pass::kWorkspaceSize(handle, first, second, d.conv(), result, candidate.algo, &bytes),
            "sizing cuDNN's workspace") ||
        bytes > kMaxWorkspaceBytes) {
      continue;
    }
    const auto run = [d, bytes, algorithm = candidate.algo](const Buffers& io) {
      const auto [in_0, in_1, out] = Pass::Operands(d);
      Check(Pass::kRun(HandleOf(CudaStream::Of(io)), &kOne, in_0, io.inputs[0], in_1, io.inputs[1],
                       d.conv(), algorithm, bytes > 0 ? io.scratch : nullptr, bytes, &kZero, out,
                       io.outputs[0]),
            Pass::kName);
    };
    return Kernel{fmt::format("cuDNN {}{}", Pass::kAlgorithms.at(candidate.algo),
                              gpu.allow_tf32 ? ", TF32" : ""),
                  run, bytes};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Kernel> PrepareCudnn(ConvPass pass, const Convolution& conv, const CudaDevice& gpu) {
  if (!Fits(conv)) return std::nullopt;
  if (pass == ConvPass::kForward) return Choose<Forward>(conv, gpu);
  return pass == ConvPass::kFilterGradient ? Choose<FilterGradient>(conv, gpu)
                                           : Choose<InputGradient>(conv, gpu);
}

// The algorithm was chosen without the addresses, and may load 16 bytes at a time.
bool IsAlignedForCudnn(const Buffers& io) {
  const auto aligned = [](const void* data) { return reinterpret_cast<uintptr_t>(data) % 16 == 0; };
  return aligned(io.inputs[0]) && aligned(io.inputs[1]) && aligned(io.outputs[0]);
}

}  // namespace doppio::ops
