// The plugin's products and convolutions with an epilogue, called directly. Each kernel's very
// first run is captured into a graph, on a stream that has no handles until the kernel is prepared.
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "doppio/kernels/conv/layer_cuda.h"
#include "doppio/kernels/gemm/gemm.h"
#include "doppio/runtime/cuda/stream.h"
#include "doppio/runtime/tensor/half.h"
#include "doppio/tests/simt/device_array.h"

namespace doppio::ops {
namespace {

using simt::DeviceArray;
using Floats = std::vector<float>;

constexpr std::array kTypes = {DType::kFloat32, DType::kFloat16, DType::kBFloat16};
constexpr Clamp kClamp = {-1, 2};

uint16_t Bits(float value, DType type) {
  return type == DType::kFloat16 ? RoundTo<Float16>(value).bits : RoundTo<BFloat16>(value).bits;
}

double Rounded(float value, DType type) {
  if (type == DType::kFloat32) return value;
  return type == DType::kFloat16 ? ToFloat(Float16{Bits(value, type)})
                                 : ToFloat(BFloat16{Bits(value, type)});
}

// An operand on the GPU, which starts `shift` elements into its allocation.
struct Operand {
  Operand(const Floats& values, DType type, int shift = 0)
      : array(Stored(values, type, shift)), data(array.data() + shift * SizeOf(type) / 2) {}

  static std::vector<uint16_t> Stored(const Floats& values, DType type, int shift) {
    std::vector<uint16_t> halves(shift * SizeOf(type) / 2);
    for (const float value : values) {
      const auto parts = std::bit_cast<std::array<uint16_t, 2>>(value);
      if (type == DType::kFloat32) halves.insert(halves.end(), parts.begin(), parts.end());
      if (type != DType::kFloat32) halves.push_back(Bits(value, type));
    }
    halves.push_back(0);  // So that it is never empty.
    return halves;
  }

  DeviceArray<uint16_t> array;
  const void* data;
};

class Layers : public testing::Test {
 protected:
  Floats Draw(int64_t count) {
    Floats values(count);
    for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(bits_);
    return values;
  }

  void RunAsGraph(const Kernel& kernel, const std::vector<const void*>& inputs, void* output) {
    const DeviceArray<std::byte> scratch(kernel.scratch_bytes + 64);
    cudaStream_t stream = stream_.queue().stream;
    ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), cudaSuccess);
    kernel.run({.inputs = inputs,
                .outputs = {&output, 1},
                .scratch = scratch.data() + 64,
                .stream = &stream_});
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t runnable = nullptr;
    ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
    cudaGraphInstantiate(&runnable, graph, 0);
    cudaGraphLaunch(runnable, stream);
    cudaStreamSynchronize(stream);
    cudaGraphExecDestroy(runnable);
    cudaGraphDestroy(graph);
  }

  // Far tighter than a sum or a result of 16 bits could be.
  static void ExpectClamped(const Floats& actual, const std::vector<double>& unclamped) {
    for (size_t i = 0; i < actual.size(); ++i) {
      if (std::isnan(unclamped[i])) {
        ASSERT_TRUE(std::isnan(actual[i])) << "at " << i;
      } else {
        ASSERT_NEAR(actual[i], std::clamp<double>(unclamped[i], kClamp.low, kClamp.high), 1e-5)
            << "at " << i;
      }
    }
  }

  // With two spatial axes. Y starts as the residual, or else as the other channels.
  void Check(const Convolution& conv, DType type, int shift_of_x = 0) {
    const int64_t first = conv.other_channels / 2;
    const bool residual = conv.other_channels == 0;
    const Kernel kernel = PrepareConvLayer({conv, type, true, true, residual, kClamp, first}, gpu_);
    SCOPED_TRACE(kernel.name);
    const Window& window = conv.window;
    const Extent& h = window.extents[0];
    const Extent& w = window.extents[1];
    const int64_t channels = window.channels / conv.groups;
    const int64_t all_filters = conv.filters + conv.other_channels;
    const int64_t taps = h.kernel * w.kernel;
    Floats x = Draw(conv.input().elements());
    if (!x.empty()) x[x.size() / 2] = NAN;
    const Floats filters = Draw(conv.filters * conv.depth());
    const Floats scale = Draw(conv.filters);
    const Floats shift = Draw(conv.filters);
    const Floats before = Draw(window.batch * h.out * w.out * all_filters);

    const auto at = [&](int64_t n, int64_t c, int64_t all, int64_t pixel, int64_t area) {
      return window.channels_last ? (n * area + pixel) * all + c : (n * all + c) * area + pixel;
    };
    std::vector<double> expected(before.begin(), before.end());
    for (int64_t i = 0; i < conv.output().elements(); ++i) {
      const int64_t f = i % conv.filters;
      const int64_t pixel = i / conv.filters % (h.out * w.out);
      const int64_t n = i / conv.filters / (h.out * w.out);
      double sum = 0;
      for (int64_t p = 0; p < conv.depth(); ++p) {
        const int64_t tap = p % taps;
        const int64_t row = pixel / w.out * h.stride + tap / w.kernel * h.dilation - h.pad_begin;
        const int64_t column = pixel % w.out * w.stride + tap % w.kernel * w.dilation - w.pad_begin;
        if (row < 0 || row >= h.in || column < 0 || column >= w.in) continue;
        const int64_t c = f / (conv.filters / conv.groups) * channels + p / taps;
        sum += Rounded(x[at(n, c, window.channels, row * w.in + column, h.in * w.in)], type) *
               Rounded(filters[at(f, p / taps, channels, tap, taps)], type);
      }
      double& y = expected[at(n, first + f, all_filters, pixel, h.out * w.out)];
      y = sum * scale[f] + shift[f] + (residual ? y : 0);
    }

    const DeviceArray<float> y(before);
    RunAsGraph(kernel,
               {Operand(x, DType::kFloat32, shift_of_x).data, Operand(filters, type).data,
                DeviceArray<float>(scale).data(), DeviceArray<float>(shift).data(), y.data()},
               y.data());
    ExpectClamped(y.Fetch(), expected);
  }

  // Streams are never destroyed.
  static internal::CudaStream& NewStream() {
    static auto* const streams = new std::vector<internal::CudaStream*>;
    return *streams->emplace_back(new internal::CudaStream(internal::Gpu::At(0)));
  }

  std::mt19937 bits_;
  internal::CudaStream& stream_ = NewStream();
  internal::EnteredStream entered_{stream_};
  CudaDevice gpu_ = {stream_, /*allow_tf32=*/false};
};

TEST_F(Layers, Products) {
  constexpr int64_t kBatch = 2, kM = 3, kN = 6, kOffset = 5;
  for (int variant = 0; variant < 24; ++variant) {
    SCOPED_TRACE(variant);
    const int64_t k = variant == 0 ? 0 : 19;
    GemmParams g = GemmParams::Dense(kM, k, kN, (variant & 1) != 0, (variant & 2) != 0);
    g.b.dtype = kTypes[variant % 3];
    if (variant % 5 == 0) g.a.dtype = g.b.dtype;
    g.a.offset = kOffset;
    g.batch = {{kBatch, kM * k, 0}};
    g.residual = (variant & 4) == 0;
    g.bias = variant < 16;
    g.scale = variant < 8;
    g.clamp = kClamp;
    Floats a = Draw(kOffset + kBatch * kM * k);
    a.back() = NAN;
    const Floats b = Draw(k * kN), scale = Draw(kN), bias = Draw(kN),
                 before = Draw(kBatch * kM * kN);

    std::vector<double> expected(before.size());
    for (int64_t i = 0; i < std::ssize(expected); ++i) {
      const int64_t row = i / kN % kM, column = i % kN, first = kOffset + i / kN / kM * kM * k;
      double sum = 0;
      for (int64_t p = 0; p < k; ++p) {
        sum += Rounded(a[first + (g.a.transposed ? p * kM + row : row * k + p)], g.b.dtype) *
               Rounded(b[g.b.transposed ? column * k + p : p * kN + column], g.b.dtype);
      }
      expected[i] = sum * (g.scale ? scale[column] : 1) + (g.bias ? bias[column] : 0) +
                    (g.residual ? before[i] : 0);
    }

    const Operand a_there(a, g.a.dtype), b_there(b, g.b.dtype);
    const DeviceArray<float> scale_there(scale), bias_there(bias), c(before);
    std::vector<const void*> inputs = {a_there.data, b_there.data};
    if (g.scale) inputs.push_back(scale_there.data());
    if (g.bias) inputs.push_back(bias_there.data());
    if (g.residual) inputs.push_back(c.data());
    RunAsGraph(PrepareGemm(g, gpu_), inputs, c.data());
    ExpectClamped(c.Fetch(), expected);
  }
}

constexpr Extent kPointwise = {.in = 3, .out = 3};
constexpr Extent kSame = {.in = 5, .out = 5, .kernel = 3, .pad_begin = 1, .pad_end = 1};
constexpr Extent kUneven = {.in = 6, .out = 3, .kernel = 3, .stride = 2, .pad_end = 1};
constexpr Extent kDilated = {.in = 7, .out = 5, .kernel = 2, .dilation = 2};
constexpr Extent kOnlyPadding = {.in = 0, .out = 2, .pad_begin = 1, .pad_end = 1};

TEST_F(Layers, Convolutions) {
  for (const DType type : kTypes) {
    for (const bool last : {false, true}) {
      Check({{last, 2, 5, {kSame, kUneven}}, 7, 1}, type);
      Check({{last, 2, 16, {kDilated, kSame}}, 8, 2}, type);
      Check({{last, 2, 9, {kPointwise, kPointwise}}, 4, 1}, type);
      Check({{last, 2, 37, {kSame, kUneven}}, 37, 37}, type);
      Check({{last, 2, 3, {kSame, kOnlyPadding}}, 3, 3}, type);
    }
  }
}

TEST_F(Layers, ConvolutionsLeaveOtherChannelsAlone) {
  for (const DType type : {DType::kFloat32, DType::kFloat16}) {
    for (const int64_t groups : {1, 8})
      Check({.window = {true, 2, 8, {kSame, kSame}},
             .filters = 8,
             .groups = groups,
             .other_channels = 7},
            type);
  }
}

TEST_F(Layers, AConvolutionTakesAnArrayThatIsNotAlignedForCudnn) {
  for (const bool last : {false, true})
    Check({{last, 2, 4, {kSame, kSame}}, 4, 1}, DType::kFloat32, /*shift_of_x=*/1);
}

}  // namespace
}  // namespace doppio::ops
