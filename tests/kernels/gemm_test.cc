#include "doppio/kernels/gemm/gemm.h"

#include <cmath>
#include <cstring>
#include <set>

#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

using ops::GemmConfig;
using ops::GemmOperand;
using ops::GemmParams;
using ops::kPanelWidth;

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

// Where an element of one matrix of a batch lies.
int64_t IndexOf(const GemmOperand& x, int64_t matrix, int64_t row, int64_t column) {
  return x.offset + matrix + (x.transposed ? column * x.stride + row : row * x.stride + column);
}

// Random operands for some GemmParams. Every element that the product must not read is a NaN.
struct Operands {
  explicit Operands(const GemmParams& params) : g(params), starts(1) {
    for (const ops::WalkAxis& axis : g.batch) {
      std::vector<Starts> longer;
      for (const Starts& outer : starts) {
        for (int64_t i = 0; i < axis.size; ++i)
          longer.push_back({outer.a + i * axis.stride_a, outer.b + i * axis.stride_b});
      }
      starts = longer;
    }
    Random random;
    // Multiples of 1/8, which bfloat16 holds too.
    const auto draw = [&] { return static_cast<float>(random.Between(-16, 16)) / 8; };
    const auto fill = [&](std::vector<float>& to, const GemmOperand& x, int64_t matrix,
                          int64_t rows, int64_t columns) {
      for (int64_t i = 0; i < rows * columns; ++i) {
        const size_t index = IndexOf(x, matrix, i / columns, i % columns);
        if (index >= to.size()) to.resize(index + 1, kNan);
        to[index] = draw();
      }
    };
    for (const Starts& start : starts) {
      fill(a, g.a, start.a, g.m, g.k);
      fill(b, g.b, start.b, g.k, g.n);
    }
    for (int64_t j = 0; j < g.n; ++j) scale.push_back(draw());
    for (int64_t j = 0; j < g.n; ++j) bias.push_back(draw());
    for (int64_t i = 0; i < std::ssize(starts) * g.m * g.n; ++i) residual.push_back(draw());
  }

  Array Reference() const {
    Array c({std::ssize(residual)});
    for (int64_t at = 0; at < std::ssize(residual); ++at) {
      const Starts& start = starts[at / g.n / g.m];
      const int64_t i = at / g.n % g.m;
      const int64_t j = at % g.n;
      double sum = 0;
      for (int64_t p = 0; p < g.k; ++p)
        sum += double{a[IndexOf(g.a, start.a, i, p)]} * b[IndexOf(g.b, start.b, p, j)];
      sum =
          sum * (g.scale ? scale[j] : 1) + (g.bias ? bias[j] : 0) + (g.residual ? residual[at] : 0);
      c.values[at] = std::clamp<double>(sum, g.clamp.low, g.clamp.high);
    }
    return c;
  }

  struct Starts {
    int64_t a = 0;
    int64_t b = 0;
  };

  GemmParams g;
  std::vector<Starts> starts;  // Of each product's matrices.
  std::vector<float> a, b, scale, bias, residual;
};

std::vector<std::byte> Stored(const std::vector<float>& values, DType dtype) {
  const size_t size = SizeOf(dtype);
  std::vector<std::byte> bytes(values.size() * size);
  for (size_t i = 0; i < values.size(); ++i) {
    const BFloat16 half = {static_cast<uint16_t>(std::bit_cast<uint32_t>(values[i]) >> 16)};
    std::memcpy(&bytes[i * size],
                dtype == DType::kBFloat16 ? static_cast<const void*>(&half) : &values[i], size);
  }
  return bytes;
}

// Returns the kernel's name. With packed_b, the operands' B must be dense: it is packed here.
std::string CheckOnce(const Operands& in, const Array& expected, const GemmConfig* own,
                      int threads) {
  GemmParams g = in.g;
  const std::vector<std::byte> a = Stored(in.a, g.a.dtype);
  std::vector<std::byte> b = Stored(in.b, g.b.dtype);
  if (g.packed_b && !b.empty()) {
    const GemmConfig config = own != nullptr ? *own : ops::Float32GemmConfig();
    const int64_t panel = config.PackedDepth(g.k) * kPanelWidth;
    const int64_t packed_size = ops::PanelsOf(g.n) * panel;
    const int64_t matrices = std::ssize(in.b) / (g.k * g.n);
    std::vector<std::byte> packed(matrices * packed_size * SizeOf(g.b.dtype), std::byte{0xff});
    for (int64_t i = 0; i < matrices; ++i) {
      config.pack_b(g.b.In(b.data()).From(0, 0, i * g.k * g.n), g.k, g.n,
                    &packed[i * packed_size * SizeOf(g.b.dtype)], panel);
    }
    for (ops::WalkAxis& axis : g.batch) axis.stride_b = axis.stride_b / (g.k * g.n) * packed_size;
    b = packed;
  }

  const internal::ScopedThreads scope(threads);
  const Kernel kernel = own != nullptr ? PrepareGemm(g, *own, CpuDevice{threads})
                                       : PrepareGemm(g, CpuDevice{threads});
  Tensor scratch(DType::kUInt8, {static_cast<int64_t>(kernel.scratch_bytes)});
  std::ranges::fill(scratch.values<uint8_t>(), 0xff);
  // With several threads, the residual is overwritten in place. A guard element follows C.
  const bool in_place = g.residual && threads > 1;
  std::vector<float> c = in_place ? in.residual : std::vector(in.residual.size(), kNan);
  c.push_back(7);
  std::vector<const void*> inputs = {a.data(), b.data()};
  if (g.scale) inputs.push_back(in.scale.data());
  if (g.bias) inputs.push_back(in.bias.data());
  if (g.residual) inputs.push_back(in_place ? c.data() : in.residual.data());
  if (!in.residual.empty()) {
    kernel.run({inputs, std::array<void*, 1>{c.data()},
                reinterpret_cast<std::byte*>(scratch.values<uint8_t>().data())});
  }
  EXPECT_EQ(c.back(), 7);
  c.pop_back();
  ExpectNear(Tensor::Of(expected.shape, c), expected);
  return kernel.name;
}

std::string Check(const Operands& in, const GemmConfig* own = nullptr) {
  const GemmParams& g = in.g;
  SCOPED_TRACE(fmt::format("m={} k={} n={} transposed={},{} packed={} scale={} bias={} residual={}",
                           g.m, g.k, g.n, g.a.transposed, g.b.transposed, g.packed_b, g.scale,
                           g.bias, g.residual));
  const Array expected = in.Reference();
  std::string name;
  ForEachSimdTarget([&] {
    for (const int threads : {1, 3}) name = CheckOnce(in, expected, own, threads);
  });
  return name;
}

// Sizes that reach each algorithm, with all four combinations of transposes.
std::vector<GemmParams> DenseProducts() {
  std::vector<GemmParams> all;
  for (const auto& [m, k, n] : std::vector<std::array<int64_t, 3>>{{1, 1, 1},
                                                                   {9, 31, 17},
                                                                   {2, 700, 37},
                                                                   {90, 70, 1},
                                                                   {33, 35, 67},
                                                                   {131, 9, 19},
                                                                   {5, 2100, 3}}) {
    for (int i = 0; i < 4; ++i) all.push_back(GemmParams::Dense(m, k, n, i % 2 == 1, i / 2 == 1));
  }
  return all;
}

TEST(Gemm, DenseOperandsReachEveryAlgorithm) {
  std::set<std::string> names;
  for (GemmParams g : DenseProducts()) {
    for (const bool packed : {false, true}) {
      g.packed_b = packed;
      names.insert(Check(Operands(g)));
    }
  }
  EXPECT_EQ(names, (std::set<std::string>{"oneDNN sgemm", "packed", "packing", "small"}));
}

TEST(Gemm, SizesAroundTheTile) {
  const GemmConfig config = ops::Float32GemmConfig();
  for (int64_t m = 1; m <= config.mr + 1; ++m) {
    for (const int64_t n : {config.nr - 1, config.nr, config.nr + 1, 2 * config.nr + kPanelWidth}) {
      GemmParams g = GemmParams::Dense(m, 257, n);
      g.packed_b = true;
      Check(Operands(g));
    }
  }
}

TEST(Gemm, ReadsSlicesThroughTheirStrides) {
  for (GemmParams g : DenseProducts()) {
    g.a.stride += 3;
    g.a.offset = 2;
    g.b.stride += 5;
    g.b.offset = 7;
    g.bias = true;
    Check(Operands(g));
  }
}

// Q * transpose(K) for each head, where Q and K are parts of one [batch, time, 3, heads, size].
TEST(Gemm, BatchAxesMayLieInsideTheRows) {
  for (const int64_t time : {5, 40}) {
    constexpr int64_t kHeads = 3;
    constexpr int64_t kSize = 8;
    constexpr int64_t kRow = 3 * kHeads * kSize;
    Check(Operands({time,
                    kSize,
                    time,
                    {kRow},
                    {kRow, true, kHeads * kSize},
                    {{2, time * kRow, time * kRow}, {kHeads, kSize, kSize}}}));
  }
}

TEST(Gemm, BroadcastsBatches) {
  for (GemmParams g : DenseProducts()) {
    if (g.a.transposed != g.b.transposed) continue;
    g.batch = {{2, g.m * g.k, 0}, {3, 0, g.k * g.n}};
    g.packed_b = g.b.transposed;
    g.residual = g.packed_b;
    Check(Operands(g));
  }
}

TEST(Gemm, AppliesEachEpilogue) {
  for (GemmParams g : {GemmParams::Dense(3, 5, 7), GemmParams::Dense(2, 700, 37),
                       GemmParams::Dense(13, 40, 80, false, true), GemmParams::Dense(4, 0, 19)}) {
    for (int i = 0; i < 36; ++i) {
      g.packed_b = i % 2 == 1;
      g.residual = i / 2 % 2 == 1;
      g.bias = i / 4 % 3 > 0;
      g.scale = i / 4 % 3 > 1;
      g.clamp = std::array<ops::Clamp, 3>{{{}, {.low = 0}, {-1, 6}}}[i / 12];
      Check(Operands(g));
    }
  }
}

TEST(Gemm, EmptySizes) {
  for (int i = 0; i < 8; ++i) {
    GemmParams g = GemmParams::Dense(i % 4 == 0 ? 0 : 3, i % 4 == 1 ? 0 : 40, i % 4 == 2 ? 0 : 5);
    g.batch = {{i % 4 == 3 ? 0 : 2, g.m * g.k, g.k * g.n}};
    g.packed_b = i >= 4;
    Check(Operands(g));
  }
}

TEST(Gemm, ANanStaysInItsRowOrColumnAndPassesTheClamp) {
  for (GemmParams g : DenseProducts()) {
    g.packed_b = g.a.transposed;
    g.clamp = {0, 6};
    Operands in(g);
    in.a[IndexOf(g.a, 0, g.m / 2, g.k - 1)] = kNan;
    in.b[IndexOf(g.b, 0, 0, g.n - 1)] = kNan;
    Check(in);
  }
}

// Plain loops for float32 times bfloat16, with pairs of rows interleaved as dot-product
// instructions want them.
GemmConfig MixedConfig() {
  static constexpr auto kPlace = [](int64_t row, int64_t column, int64_t panel_stride) {
    return column / kPanelWidth * panel_stride +
           (row / 2 * kPanelWidth + column % kPanelWidth) * 2 + row % 2;
  };
  const auto pack = [](const ops::MatrixView& from, int64_t depth, int64_t columns, void* to,
                       int64_t panel_stride) {
    for (int64_t p = 0; p < depth + depth % 2; ++p) {
      for (int64_t j = 0; j < ops::PadToPanels(columns); ++j) {
        static_cast<BFloat16*>(to)[kPlace(p, j, panel_stride)] =
            p < depth && j < columns ? *from.From(p, j).first.as<BFloat16>() : BFloat16{0};
      }
    }
  };
  const auto gemm = [](const ops::PackedGemmArgs& args) {
    const int64_t depth = args.a.depth();
    for (int64_t i = 0; i < args.rows; ++i) {
      std::vector<float> sums(args.columns);
      for (int64_t j = 0; j < args.columns; ++j) {
        for (int64_t p = 0; p < depth; ++p) {
          sums[j] +=
              args.a.first.as<float>()[args.a.RowOffset(i) + p * args.a.step] *
              ToFloat(args.b.as<BFloat16>()[kPlace(p, j, (depth + depth % 2) * kPanelWidth)]);
        }
      }
      ops::ChooseEpilogue()(sums.data(), args.columns, args.epilogue.From(0, i * args.c_stride),
                            args.c + i * args.c_stride);
    }
  };
  return {DType::kFloat32, DType::kBFloat16, 1, kPanelWidth, 2, pack, gemm};
}

TEST(Gemm, OtherTypesNeedOnlyAConfig) {
  const GemmConfig config = MixedConfig();
  for (GemmParams g : DenseProducts()) {
    g.b.dtype = DType::kBFloat16;
    g.batch = {{2, g.m * g.k, g.k * g.n}};
    g.packed_b = g.a.transposed == g.b.transposed;
    g.bias = true;
    Check(Operands(g), &config);
  }
}

TEST(Gemm, Errors) {
  const auto error = [](const GemmParams& g) -> std::string {
    try {
      return PrepareGemm(g, CpuDevice()).name;
    } catch (const Error& thrown) {
      return thrown.what();
    }
  };
  GemmParams g = GemmParams::Dense(2, 3, 4);
  g.scale = true;
  EXPECT_EQ(error(g), "a matrix product with a scale must have a bias too");
  g.b.dtype = DType::kInt8;
  EXPECT_EQ(error(g), "there is no CPU kernel that multiplies float32 by int8 matrices");
}

}  // namespace
}  // namespace doppio::test
