#include "doppio/tests/simt/cudnn_algorithms.h"

#include <algorithm>
#include <cmath>

namespace doppio::simt {
namespace {

using enum CudnnAlgorithm::Method;

constexpr std::array<CudnnAlgorithm, 8> kForward = {{
    {CUDNN_CONVOLUTION_FWD_ALGO_DIRECT, kNotImplemented},
    {CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD, kWinograd},
    {CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED, kUnfusedWinograd},
    {CUDNN_CONVOLUTION_FWD_ALGO_FFT, kFft},
    {CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING, kTiledFft},
    {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, kIndexedGemm},
    {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, kImplicitGemm},
    {CUDNN_CONVOLUTION_FWD_ALGO_GEMM, kExplicitGemm},
}};

constexpr std::array<CudnnAlgorithm, 7> kFilterGradient = {{
    {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD, kNotImplemented},
    {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0, kAtomic},
    {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3, kAtomic},
    {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD_NONFUSED, kUnfusedWinograd},
    {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT, kFft},
    {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT_TILING, kTiledFft},
    {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, kIndexedGemm},
}};

constexpr std::array<CudnnAlgorithm, 6> kInputGradient = {{
    {CUDNN_CONVOLUTION_BWD_DATA_ALGO_0, kAtomic},
    {CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD, kWinograd},
    {CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD_NONFUSED, kUnfusedWinograd},
    {CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT, kFft},
    {CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT_TILING, kTiledFft},
    {CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, kIndexedGemm},
}};

constexpr CudnnProblem::Axes kOnes = {1, 1, 1};

bool UsesTensorCores(cudnnMathType_t math) {
  return math == CUDNN_TENSOR_OP_MATH || math == CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION;
}

bool FitsFft(const CudnnProblem& conv, int max_padded_side, int max_filter_side) {
  for (int i = 0; i < 3; ++i) {
    const int filter = conv.layouts[kW].sizes[i];
    if (conv.layouts[kX].sizes[i] + 2 * conv.pads[i] > max_padded_side ||
        filter > max_filter_side || filter <= conv.pads[i]) {
      return false;
    }
  }
  return true;
}

}  // namespace

std::span<const CudnnAlgorithm> CudnnAlgorithm::AllFor(Operand result) {
  if (result == kY) return kForward;
  if (result == kW) return kFilterGradient;
  return kInputGradient;
}

bool CudnnAlgorithm::Supports(const CudnnProblem& conv, cudnnMathType_t math) const {
  const CudnnProblem::Layout& w = conv.layouts[kW];
  if (conv.layouts[kX].outer == kBatchWithNoAlgorithm) return false;
  if (UsesTensorCores(math) && ((method != kIndexedGemm && method != kUnfusedWinograd) ||
                                w.channels % 4 != 0 || w.outer / conv.groups % 4 != 0)) {
    return false;
  }
  const bool planar = conv.spatial_axes == 2;
  const bool dilated = conv.dilations != kOnes;
  const bool transformable = !w.channels_last && !dilated && conv.strides == kOnes;
  const auto is_square = [&](int side) {
    return planar && w.sizes[0] == side && w.sizes[1] == side;
  };
  switch (method) {  // clang-format off
    case kImplicitGemm:
    case kAtomic: return !w.channels_last || (planar && !dilated);
    case kIndexedGemm: return !dilated;
    case kExplicitGemm: return planar && !w.channels_last && !dilated;
    case kFft: return transformable && planar && FitsFft(conv, 256, 256);
    case kTiledFft: return transformable && FitsFft(conv, INT32_MAX, planar ? 32 : 16);
    case kWinograd: return transformable && is_square(3);
    case kUnfusedWinograd: return transformable && (is_square(3) || is_square(5));
    default: return false;
  }  // clang-format on
}

// The sizes are made up. What matters is that they differ with the method, the shape and the math.
size_t CudnnAlgorithm::WorkspaceBytes(const CudnnProblem& conv) const {
  if (method == kImplicitGemm) return 0;
  const size_t bytes = 100 * static_cast<size_t>(method) + 4 * conv.layouts[kY].area();
  return UsesTensorCores(conv.math) ? 2 * bytes : bytes;
}

void CudnnAlgorithm::AddErrors(const CudnnProblem::Layout& layout, std::span<double> sums) const {
  if (method == kAtomic) {
    static int runs = 0;
    const double drift = 1 + ++runs % 2 * 0x1p-22;
    for (double& sum : sums) sum *= drift;
  }
  const bool fft = method == kFft || method == kTiledFft;
  if (!fft && method != kWinograd && method != kUnfusedWinograd) return;
  // A transform mixes all the elements of a tile, so each gets the rounding errors of the others,
  // and their NaNs. These methods only take channels first.
  const int side = fft ? 32 : 4;
  const auto tile_of = [&](int pixel) {
    const CudnnProblem::Axes at = layout.Point(pixel);
    return (at[0] / side * layout.sizes[1] + at[1] / side) * layout.sizes[2] + at[2] / side;
  };
  for (size_t first = 0; first < sums.size(); first += layout.area()) {
    std::vector<double> noise(layout.area());
    for (int i = 0; i < layout.area(); ++i)
      noise[tile_of(i)] += std::abs(sums[first + i]) * 0x1p-28;
    for (int i = 0; i < layout.area(); ++i) sums[first + i] += noise[tile_of(i)];
  }
}

}  // namespace doppio::simt
