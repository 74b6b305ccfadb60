#include "doppio/kernels/gemm/bfloat16.h"

#include <cmath>

#include "doppio/kernels/conv/bfloat16.h"
#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

// To 8 significant bits, with ties to even.
double NearestBFloat16(double value) {
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return std::ldexp(std::nearbyint(std::ldexp(fraction, 8)), exponent - 8);
}

// With up to 11 significant bits, so that many are ties.
std::vector<float> UnroundedValues(int64_t count) {
  Random random;
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random.Between(-2047, 2047)) / 1024;
  return values;
}

// A layer's operands. Its result overwrites the residual.
struct BFloat16Layer {
  BFloat16Layer(int64_t inputs, const ops::FilterLayout& layout, int64_t results)
      : layout(layout),
        x(UnroundedValues(inputs)),
        w(UnroundedValues(layout.groups * layout.filters * layout.depth())),
        scale(UnroundedValues(layout.groups * layout.filters)),
        shift(scale.rbegin(), scale.rend()),
        residual(UnroundedValues(results)) {}

  double Finish(double sum, int64_t result) const {
    const int64_t filter = result % std::ssize(scale);
    return std::max(sum * scale[filter] + shift[filter] + residual[result], double{kClamp.low});
  }

  // Filters of one tap are packed in one step, and the others by way of float32.
  std::vector<BFloat16> Packed() const {
    const int64_t panels = layout.groups * ops::PanelsOf(layout.filters);
    std::vector packed(panels * ops::PairedPanelSize(layout.depth()), BFloat16{0xffff});
    if (layout.taps == 1) {
      PackFilters(layout, w.data(), packed.data());
    } else {
      std::vector<float> exact(layout.packed_elements());
      PackFilters(layout, w.data(), exact.data());
      ops::RoundPanels(exact.data(), panels, layout.depth(), packed.data());
    }
    return packed;
  }

  void Check(const std::function<Kernel(const CpuDevice&)>& prepare, const Array& expected) const {
    const std::vector<BFloat16> packed = Packed();
    std::vector<float> unpacked(w.size());
    UnpackFilters(layout, packed.data(), unpacked.data());
    const Shape all = {std::ssize(w)};
    ExpectNear(Tensor::Of(all, unpacked),
               Tabulate(all, [&](const Index& i) { return NearestBFloat16(w[i[0]]); }), 0);
    for (const int threads : {1, 3}) {
      const internal::ScopedThreads scope(threads);
      const Kernel kernel = prepare({threads});
      Tensor scratch(DType::kUInt8, {static_cast<int64_t>(kernel.scratch_bytes)});
      std::ranges::fill(scratch.values<uint8_t>(), 0xff);
      std::vector<float> y = residual;
      y.push_back(7);
      kernel.run({std::array<const void*, 5>{x.data(), packed.data(), scale.data(), shift.data(),
                                             y.data()},
                  std::array<void*, 1>{y.data()}, static_cast<std::byte*>(scratch.data())});
      EXPECT_EQ(y.back(), 7);
      y.pop_back();
      ExpectNear(Tensor::Of(expected.shape, y), expected, 5e-6);
    }
  }

  static constexpr ops::Clamp kClamp = {.low = -20};
  ops::FilterLayout layout;
  std::vector<float> x, w, scale, shift, residual;
};

void CheckBFloat16Product(int64_t m, int64_t k, int64_t n,
                          const std::function<void(BFloat16Layer&)>& change = nullptr) {
  SCOPED_TRACE(fmt::format("m={} k={} n={}", m, k, n));
  const bool by_rows = m % 2 == 0;
  BFloat16Layer in(m * k, {1, n, k, 1, by_rows ? k : 1, by_rows ? 1 : n}, m * n);
  if (change) change(in);
  const Array expected = Tabulate({m, n}, [&](const Index& at) {
    double sum = 0;
    for (int64_t p = 0; p < k; ++p) {
      sum += NearestBFloat16(in.x[at[0] * k + p]) *
             NearestBFloat16(in.w[at[1] * in.layout.filter_stride + p * in.layout.channel_stride]);
    }
    return in.Finish(sum, at[0] * n + at[1]);
  });
  ops::GemmParams g = ops::GemmParams::Dense(m, k, n);
  g.b.dtype = DType::kBFloat16;
  g.packed_b = g.scale = g.bias = g.residual = true;
  g.clamp = BFloat16Layer::kClamp;
  ForEachSimdTarget([&] {
    for (const ops::BFloat16GemmConfig& config : ops::BFloat16GemmConfigs()) {
      SCOPED_TRACE(config.name);
      in.Check([&](const CpuDevice& cpu) { return PrepareGemm(g, config, cpu); }, expected);
    }
  });
}

TEST(BFloat16Gemm, EverySizeOfTile) {
  for (int64_t m = 1; m <= 7; ++m) {
    for (const int64_t n : {1, 32, 47, 64, 81}) CheckBFloat16Product(m, 35, n);
  }
}

TEST(BFloat16Gemm, SeveralBlocksAndSlices) {
  for (const auto& [m, k, n] : std::vector<std::array<int64_t, 3>>{{1, 1101, 130},
                                                                   {26, 771, 17},
                                                                   {33, 64, 144},
                                                                   {101, 130, 70},
                                                                   {200, 1, 3},
                                                                   {3, 8301, 18},
                                                                   {1, 70001, 2}})
    CheckBFloat16Product(m, k, n);
}

TEST(BFloat16Gemm, EmptySizes) {
  CheckBFloat16Product(0, 5, 3);
  CheckBFloat16Product(2, 0, 3);
}

// These NaNs would become an infinity if they were cut short, and 0 if they were rounded up.
TEST(BFloat16Gemm, NansAndInfinitiesStayInTheirRowOrColumn) {
  for (const int64_t m : {4, 40}) {
    CheckBFloat16Product(m, 37, 19, [](BFloat16Layer& in) {
      in.x[36] = in.w[0] = std::bit_cast<float>(0x7f800001);
      in.x[37] = in.w.back() = std::bit_cast<float>(0xffffffff);
      in.x[2 * 37 + 36] = INFINITY;
    });
  }
}

void CheckBFloat16Conv(const ops::Convolution& conv) {
  const ops::FilterLayout layout = conv.Filters();
  const ops::Extent& down = conv.window.extents[0];
  const ops::Extent& across = conv.window.extents[1];
  BFloat16Layer in(conv.input().elements(), layout, conv.output().elements());
  int64_t result = 0;
  const Array expected = Tabulate(conv.window.OutputShape(conv.filters), [&](const Index& at) {
    double sum = 0;
    for (int64_t tap = 0; tap < layout.taps; ++tap) {
      const int64_t y = at[1] * down.stride + tap / across.kernel * down.dilation - down.pad_begin;
      const int64_t x =
          at[2] * across.stride + tap % across.kernel * across.dilation - across.pad_begin;
      if (y < 0 || y >= down.in || x < 0 || x >= across.in) continue;
      const float* pixel = &in.x[((at[0] * down.in + y) * across.in + x) * conv.window.channels +
                                 at[3] / layout.filters * layout.channels];
      for (int64_t c = 0; c < layout.channels; ++c) {
        sum += NearestBFloat16(pixel[c]) *
               NearestBFloat16(in.w[(at[3] * layout.taps + tap) * layout.channels + c]);
      }
    }
    return in.Finish(sum, result++);
  });
  ForEachSimdTarget([&] {
    in.Check(
        [&](const CpuDevice& cpu) { return PrepareBFloat16Conv(conv, BFloat16Layer::kClamp, cpu); },
        expected);
  });
}

TEST(BFloat16Conv, ReadsItsWindows) {
  const ops::Extent pointwise = {.in = 8, .out = 8};
  const ops::Extent strided = {
      .in = 9, .out = 5, .kernel = 3, .stride = 2, .pad_begin = 1, .pad_end = 1};
  const ops::Extent dilated = {.in = 7, .out = 3, .kernel = 3, .dilation = 2};
  CheckBFloat16Conv({{true, 2, 24, {pointwise, pointwise}}, 33, 1});
  CheckBFloat16Conv({{true, 2, 9, {strided, strided}}, 20, 1});
  CheckBFloat16Conv({{true, 1, 22, {strided, dilated}}, 38, 2});
}

}  // namespace
}  // namespace doppio::test
