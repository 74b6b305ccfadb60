// Integer products and convolutions, bit for bit against plain loops.
#include <cmath>
#include <cstring>

#include "doppio/kernels/conv/integer.h"
#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

using ops::Convolution;
using ops::Extent;
using ops::IntegerConfig;
using ops::Requantization;

void ForEachIntegerConfig(const std::function<void(const IntegerConfig&)>& test) {
  ForEachSimdTarget([&] {
    for (const IntegerConfig& config : ops::IntegerConfigs()) {
      SCOPED_TRACE(config.name);
      test(config);
    }
  });
}

Extent Along(int64_t in, int64_t kernel = 1, int64_t stride = 1, int64_t pad = 0,
             int64_t dilation = 1) {
  Extent e = {in, 0, kernel, stride, dilation, pad, pad};
  e.out = (in + 2 * pad - e.span()) / stride + 1;
  return e;
}

Convolution ConvOf(int64_t batch, int64_t channels, int64_t filters, std::vector<Extent> extents,
                   int64_t groups = 1) {
  return {{/*channels_last=*/true, batch, channels, std::move(extents)}, filters, groups};
}

Tensor RandomIntegers(DType dtype, int64_t count, int64_t low, int64_t high, Random& random) {
  Tensor tensor(dtype, {count});
  TypeList<uint8_t, int8_t, int32_t>::Visit(dtype, [&]<class T>(T) {
    for (T& value : tensor.values<T>()) value = static_cast<T>(random.Between(low, high));
  });
  return tensor;
}

Tensor RandomFloats(int64_t count, float unit, int64_t low, Random& random) {
  Tensor tensor(DType::kFloat32, {count});
  for (float& value : tensor.values<float>())
    value = unit * static_cast<float>(random.Between(low, 1000)) / 1000;
  return tensor;
}

// Keeps the compiler from fusing a product with the sum that follows.
float Unfused(float value) {
  const volatile float stored = value;
  return stored;
}

float StepsOf(float y, Quantization q) {
  if (std::isnan(y)) return 0;
  const auto zero = static_cast<float>(q.zero_point);
  return std::clamp(std::nearbyint(y), -zero, 255 - zero);
}

// A layer with its operands. Those that it does not have are undefined.
struct IntegerLayer {
  IntegerLayer(Convolution geometry, int64_t least_weight, int64_t most_weight,
               DType w_type = DType::kInt8)
      : conv(std::move(geometry)),
        x(RandomIntegers(DType::kUInt8, conv.input().elements(), 0, 255, random)),
        w(RandomIntegers(w_type, conv.filters * conv.depth(), least_weight, most_weight, random)) {}

  int32_t Sum(int64_t pixel, int64_t filter) const {
    const std::array<Extent, 3> axes = conv.window.ThreeExtents();
    const int64_t channels = conv.window.channels / conv.groups;
    const int64_t w_zero = zero_points.empty() ? 0 : zero_points[filter % zero_points.size()];
    const auto* const pixels = static_cast<const uint8_t*>(x.data());
    const auto* weight = static_cast<const uint8_t*>(w.data()) + filter * conv.depth();
    const bool is_signed = w.dtype() == DType::kInt8;
    int64_t sum = bias.data() != nullptr ? bias.values<int32_t>()[filter] : 0;
    for (int64_t tap = 0; tap < conv.window.Product(&Extent::kernel); ++tap, weight += channels) {
      int64_t at = 0;
      int64_t stride = 1;
      int64_t out = pixel;
      bool inside = true;
      for (int64_t i = 2, rest = tap; i >= 0; --i) {
        const Extent& e = axes[i];
        const int64_t in = out % e.out * e.stride + rest % e.kernel * e.dilation - e.pad_begin;
        inside &= in >= 0 && in < e.in;
        at += in * stride;
        stride *= e.in;
        out /= e.out;
        rest /= e.kernel;
      }
      at = (out * stride + at) * conv.window.channels +
           filter / (conv.filters / conv.groups) * channels;
      for (int64_t c = 0; inside && c < channels; ++c) {
        sum += (pixels[at + c] - how.a.zero_point) *
               ((is_signed ? static_cast<int8_t>(weight[c]) : weight[c]) - w_zero);
      }
    }
    return static_cast<int32_t>(sum);
  }

  float Real(int32_t sum, int64_t index) const {
    const auto term = [&](const Tensor& terms, float otherwise) {
      return terms.data() != nullptr ? terms.values<float>()[index % conv.filters] : otherwise;
    };
    // In steps of the next rounding.
    const float last = how.c_type == DType::kUInt8 ? 1 / how.c.scale : 1;
    const float first = how.rounded ? 1 / how.rounded->scale : last;
    float y = Unfused(static_cast<float>(sum) * (term(scale, 1) * how.a.scale * first)) +
              Unfused(term(shift, 0) * first);
    if (how.rounded) y = Unfused(StepsOf(y, *how.rounded) * (how.rounded->scale * last));
    if (how.residual) {
      const int steps = residual.values<uint8_t>()[index] - how.residual->zero_point;
      y += Unfused(static_cast<float>(steps) * (how.residual->scale * last));
    } else if (residual.data() != nullptr) {
      y += Unfused(residual.values<float>()[index] * last);
    }
    return std::clamp(y, how.clamp.low * last, how.clamp.high * last);
  }

  Tensor Reference() const {
    Tensor y(how.c_type, {conv.output().elements()});
    for (int64_t i = 0; i < y.shape().elements(); ++i) {
      const int32_t sum = Sum(i / conv.filters, i % conv.filters);
      if (how.c_type == DType::kInt32) y.values<int32_t>()[i] = sum;
      if (how.c_type == DType::kFloat32) y.values<float>()[i] = Real(sum, i);
      if (how.c_type == DType::kUInt8)
        y.values<uint8_t>()[i] = static_cast<int>(StepsOf(Real(sum, i), how.c)) + how.c.zero_point;
    }
    return y;
  }

  // With `dynamic`, A's quantisation is given at the run. A residual like Y is added in place.
  Tensor Run(const IntegerConfig& config, int threads, bool dynamic) {
    const internal::ScopedThreads scope(threads);
    Tensor packed(DType::kUInt8, {PackedIntegerBytes(conv, config)});
    PackIntegerFilters(conv, conv.Filters(),
                       {w.dtype(), w.data(), zero_points, static_cast<const int32_t*>(bias.data())},
                       packed.data(), config);
    Tensor unpacked(w.dtype(), w.shape());
    UnpackIntegerFilters(conv, conv.Filters(), w.dtype(), packed.data(), unpacked.data(), config);
    EXPECT_TRUE(unpacked == w);

    Requantization prepared = how;
    if (dynamic) prepared.a = {};
    const Kernel kernel = PrepareIntegerConv(conv, prepared, {threads}, config);
    algorithm = kernel.name;
    Tensor scratch(DType::kUInt8, {static_cast<int64_t>(kernel.scratch_bytes)});
    std::ranges::fill(scratch.values<uint8_t>(), 0xa5);
    const bool in_place = residual.dtype() == how.c_type;
    Tensor y = in_place ? residual : Tensor(how.c_type, {conv.output().elements()});
    const auto zero_point = static_cast<uint8_t>(how.a.zero_point);
    const std::array<const void*, 7> inputs = {x.data(),
                                               packed.data(),
                                               scale.data(),
                                               shift.data(),
                                               in_place ? y.data() : residual.data(),
                                               &how.a.scale,
                                               &zero_point};
    kernel.run({std::span(inputs).first(dynamic ? 7 : 5), std::array{y.data()},
                static_cast<std::byte*>(scratch.data())});
    return y;
  }

  void Check() {
    const Tensor expected = Reference();
    ForEachIntegerConfig([&](const IntegerConfig& config) {
      EXPECT_TRUE(Run(config, 1, /*dynamic=*/false) == expected) << algorithm;
      EXPECT_TRUE(Run(config, 3, /*dynamic=*/true) == expected) << algorithm;
    });
  }

  // Zero points on both sides, and a bias.
  IntegerLayer& WithOffsets() {
    how.a.zero_point = 77;
    const int64_t least = w.dtype() == DType::kInt8 ? -128 : 0;
    for (int64_t i = 0; i < conv.filters; ++i)
      zero_points.push_back(static_cast<int32_t>(random.Between(least, least + 255)));
    bias = RandomIntegers(DType::kInt32, conv.filters, -50000, 50000, random);
    return *this;
  }

  Random random;
  Convolution conv;
  Tensor x;
  Tensor w;
  std::vector<int32_t> zero_points;
  Tensor bias;
  Tensor scale;
  Tensor shift;
  Tensor residual;
  Requantization how;
  std::string algorithm;
};

Convolution ProductOf(int64_t m, int64_t k, int64_t n) { return ConvOf(1, k, n, {Along(m)}); }

TEST(IntegerLayerTest, SumsDoNotSaturate) {
  for (const auto& [weight, sum] : {std::pair(127, 2'072'640), std::pair(-128, -2'088'960)}) {
    IntegerLayer layer(ProductOf(1, 64, 1), weight, weight);
    std::ranges::fill(layer.x.values<uint8_t>(), 255);
    ForEachIntegerConfig([&, sum = sum](const IntegerConfig& config) {
      EXPECT_EQ(layer.Run(config, 1, false).values<int32_t>()[0], sum);
    });
  }
}

// Each is the largest weight of which so many can share a 16-bit sum, or one more.
TEST(IntegerLayerTest, WeightsAtTheLimitsOfShortSums) {
  for (const int most : {16, 17, 32, 33, 64, 65, 127}) {
    for (const int weight : {most, -most}) {
      SCOPED_TRACE(weight);
      IntegerLayer layer(ProductOf(17, 68, 3), weight, weight);
      std::ranges::fill(layer.x.values<uint8_t>(), 255);
      layer.Check();
    }
  }
}

TEST(IntegerLayerTest, ProductsOfEverySize) {
  const std::array<std::array<int64_t, 3>, 12> sizes = {{{1, 1, 1},
                                                         {2, 7, 15},
                                                         {3, 64, 16},
                                                         {4, 33, 17},
                                                         {5, 12, 33},
                                                         {6, 128, 49},
                                                         {7, 5, 130},
                                                         {17, 1030, 18},
                                                         {35, 70, 64},
                                                         {200, 16, 81},
                                                         {3, 0, 5},
                                                         {3, 5, 0}}};
  for (const auto& [m, k, n] : sizes) {
    SCOPED_TRACE(fmt::format("{} by {} by {}", m, k, n));
    IntegerLayer(ProductOf(m, k, n), -40, 40).Check();
    IntegerLayer(ProductOf(m, k, n), -70, 70).WithOffsets().Check();
    IntegerLayer(ProductOf(m, k, n), 0, 255, DType::kUInt8).WithOffsets().Check();
  }
}

TEST(IntegerLayerTest, SumsWrapAround) {
  IntegerLayer layer(ProductOf(1, 40'000, 1), 255, 255, DType::kUInt8);
  std::ranges::fill(layer.x.values<uint8_t>(), 255);
  layer.Check();
}

TEST(IntegerLayerTest, EveryEpilogue) {
  for (const DType result : {DType::kFloat32, DType::kUInt8}) {
    for (const DType residual : {DType::kUndefined, DType::kFloat32, DType::kUInt8}) {
      for (const bool rounded : {false, true}) {
        SCOPED_TRACE(fmt::format("{} with {}, rounded {}", result, residual, rounded));
        IntegerLayer layer(ProductOf(9, 20, 107), -127, 127);
        layer.WithOffsets().how.a.scale = 0.03F;
        layer.scale = RandomFloats(107, 0.002F, 1, layer.random);
        layer.shift = RandomFloats(107, 2, -1000, layer.random);
        layer.how.c_type = result;
        layer.how.c = {0.05F, 101};
        if (rounded) layer.how.rounded = {0.025F, 130};  // Half a step of Y, which makes ties.
        if (rounded) layer.how.clamp = {-1.3F, 6};
        if (residual == DType::kUInt8) {
          layer.residual = RandomIntegers(residual, 9 * 107, 0, 255, layer.random);
          layer.how.residual = {0.025F, 3};
        } else if (residual == DType::kFloat32) {
          layer.residual = RandomFloats(9 * 107, 3, -1000, layer.random);
          layer.residual.values<float>()[5] = std::numeric_limits<float>::quiet_NaN();
          layer.residual.values<float>()[106] = std::numeric_limits<float>::infinity();
        }
        layer.Check();
      }
    }
  }
}

TEST(IntegerLayerTest, RefusesAResultWithoutAScale) {
  for (const float scale : {0.0F, -1.0F, std::numeric_limits<float>::quiet_NaN()}) {
    EXPECT_THROW(
        PrepareIntegerConv(ProductOf(1, 1, 1), {.c_type = DType::kUInt8, .c = {scale}}, {}), Error);
  }
}

TEST(IntegerLayerTest, Convolutions) {
  const std::vector<Convolution> convs = {
      ConvOf(2, 3, 17, {Along(11, 7, 2, 3), Along(13, 7, 2, 3)}),
      ConvOf(1, 20, 5, {Along(6, 3, 1, 1), Along(7, 3, 1, 1)}),
      ConvOf(3, 9, 8, {Along(5, 1, 2), Along(5, 1, 2)}),
      ConvOf(1, 5, 4, {Along(2, 1, 1, 2), Along(3)}), ConvOf(2, 6, 9, {Along(19, 3, 1, 2, 2)}, 3),
      ConvOf(1, 8, 34, {Along(4), Along(5)}, 2), ConvOf(1, 4, 8, {Along(5, 3), Along(5, 2)}, 4),
      ConvOf(2, 2, 3, {Along(4, 2, 1, 1), Along(5, 3, 2, 1), Along(4, 2)}),
      ConvOf(0, 3, 4, {Along(5, 3)}), ConvOf(1, 3, 4, {Along(0, 3, 1, 2)}),
      // Depthwise.
      ConvOf(2, 107, 107, {Along(7, 3, 1, 1), Along(6, 3, 1, 1)}, 107),
      ConvOf(1, 3, 3, {Along(9, 5, 2, 2), Along(9, 3, 1, 2, 2)}, 3),
      ConvOf(1, 16, 16, {Along(3, 2), Along(3, 2), Along(3, 2, 1, 1)}, 16),
      ConvOf(0, 4, 4, {Along(5, 3)}, 4)};
  for (const Convolution& conv : convs) {
    SCOPED_TRACE(fmt::format("{} to {}", conv.window.InputShape(), conv.filters));
    IntegerLayer(conv, -128, 127).Check();
    IntegerLayer(conv, 0, 255, DType::kUInt8).WithOffsets().Check();
  }
}

TEST(IntegerLayerTest, WinogradIsExact) {
  for (const Convolution& conv : {ConvOf(1, 33, 35, {Along(11, 3, 1, 1), Along(14, 3)}),
                                  ConvOf(4, 32, 32, {Along(10, 3, 1, 1), Along(12, 3, 1, 1)})}) {
    IntegerLayer layer(conv, 0, 255, DType::kUInt8);
    layer.WithOffsets().Check();
    ForEachIntegerConfig([&](const IntegerConfig& config) {
      layer.Run(config, 1, false);
      EXPECT_EQ(layer.algorithm.starts_with("Winograd"), config.multiply_int16 != nullptr);
    });
  }
}

// With 114 channels the sums just fit into Winograd's 26 bits, and with 115 they do not.
TEST(IntegerLayerTest, WinogradAtTheExtremes) {
  for (const int64_t channels : {114, 115}) {
    IntegerLayer layer(ConvOf(9, channels, 32, {Along(5, 3), Along(5, 3)}), 255, 255,
                       DType::kUInt8);
    const std::span<uint8_t> x = layer.x.values<uint8_t>();
    for (int64_t i = 0; i < std::ssize(x); ++i) {
      const int64_t image = i / channels / 25;
      x[i] = (image < 2 ? image : i / channels % 25 >> image % 3 & 1) * 255;
    }
    layer.Check();
  }
}

TEST(IntegerLayerTest, BatchesOfProductsWithStrides) {
  constexpr int64_t kM = 5;
  constexpr int64_t kK = 6;
  constexpr int64_t kN = 3;
  Random random;
  const Tensor a = RandomIntegers(DType::kUInt8, 2 * kM * 8, 0, 255, random);
  const Tensor b = RandomIntegers(DType::kInt8, 3 * kK * kN, -128, 127, random);
  std::vector<int32_t> expected(6 * kM * kN);
  for (int64_t i = 0; i < 6 * kM * kN * kK; ++i) {
    const int64_t at = i / kK;
    const int64_t product = at / kN / kM;
    expected[at] += a.values<uint8_t>()[1 + (product / 3 * kM + at / kN % kM) * 8 + i % kK] *
                    b.values<int8_t>()[(product % 3 * kK + i % kK) * kN + at % kN];
  }
  ForEachIntegerConfig([&](const IntegerConfig& config) {
    const ops::FilterLayout layout = {1, kN, kK, 1, 1, kN};
    const int64_t bytes = PackedIntegerBytes(layout, config);
    Tensor packed(DType::kUInt8, {3, bytes});
    for (int64_t i = 0; i < 3; ++i) {
      PackIntegerWeights(layout, {DType::kInt8, &b.values<int8_t>()[i * kK * kN]},
                         &packed.values<uint8_t>()[i * bytes], config);
    }
    const ops::GemmParams gemm = {kM, kK, kN, {8, false, 1}, {}, {{2, kM * 8, 0}, {3, 0, bytes}}};
    const Kernel kernel = PrepareGemm(gemm, Requantization(), {}, config);
    Tensor scratch(DType::kUInt8, {static_cast<int64_t>(kernel.scratch_bytes)});
    std::vector<int32_t> c(expected.size());
    kernel.run({std::array<const void*, 2>{a.data(), packed.data()}, std::array<void*, 1>{c.data()},
                static_cast<std::byte*>(scratch.data())});
    EXPECT_EQ(c, expected);
  });
}

}  // namespace
}  // namespace doppio::test
