// Attention and its gradient against the whole matrix of scores in float64.
#include "doppio/operators/attention/attention.h"

#include "doppio/tests/support/operator_case.h"
#include "doppio/tests/support/plain_entmax.h"

namespace doppio::test {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();
constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();

struct AttentionSizes {
  int64_t batch;
  int64_t heads;
  int64_t key_heads;
  int64_t queries;
  int64_t keys;
  int64_t width;
  int64_t value_width;
};

// The formulas of docs/attention.md and docs/entmax.md, one row at a time.
struct PlainAttention {
  double alpha = 1;
  bool causal = false;
  std::optional<double> scale;
  bool has_mask = false;
  bool has_alpha = false;

  // Y, and then with `dy` the gradient of each input.
  Arrays Run(const Arrays& in, const Array* dy) const {
    const Array& q = in[0];
    Arrays out = {Array(q.shape.With(3, in[2].shape[3]), q.dtype)};
    for (const Array& input : in) {
      if (dy != nullptr)
        out.emplace_back(input.shape, IsFloat(input.dtype) ? input.dtype : q.dtype);
    }
    if (in[1].shape[2] == 0) return out;
    ForEachIndex(q.shape.Before(3), [&](const Index& row) { RunRow(in, dy, row, out); });
    return out;
  }

 private:
  static const double* At(const Array& array, int64_t b, int64_t h, int64_t i) {
    return array.values.data() + ((b * array.shape[1] + h) * array.shape[2] + i) * array.shape[3];
  }
  static double Dot(const double* x, const double* y, int64_t width) {
    return std::inner_product(x, x + width, y, 0.0);
  }
  static void Add(double factor, const double* from, Array& to, int64_t b, int64_t h, int64_t i) {
    const int64_t first = At(to, b, h, i) - to.values.data();
    for (int64_t c = 0; c < to.shape[3]; ++c) to.values[first + c] += factor * from[c];
  }

  void RunRow(const Arrays& in, const Array* dy, const Index& row, Arrays& out) const {
    const auto [b, h, i] = std::array{row[0], row[1], row[2]};
    const int64_t kh = h / (in[0].shape[1] / in[1].shape[1]);
    const int64_t keys = in[1].shape[2];
    const int64_t width = in[0].shape[3];
    const double factor = scale.value_or(1 / std::sqrt(std::max<int64_t>(width, 1)));
    const double own_alpha = has_alpha ? in.back()[{h}] : alpha;
    Row x(keys);
    for (int64_t j = 0; j < keys; ++j) {
      x[j] = factor * Dot(At(in[0], b, h, i), At(in[1], b, kh, j), width);
      if (has_mask && in[3].dtype != DType::kBool) x[j] += in[3][{b, h, i, j}];
      if (has_mask && in[3].dtype == DType::kBool && in[3][{b, h, i, j}] == 0) x[j] = kHidden;
      if (causal && j > i) x[j] = kHidden;
    }
    const bool valid = own_alpha > 0 && std::isfinite(std::ranges::max(x)) &&
                       std::ranges::none_of(x, [](double score) { return std::isnan(score); });
    const Row p = valid ? PlainEntmax(x, own_alpha) : Row(keys, kNotANumber);
    for (int64_t j = 0; j < keys; ++j) Add(p[j], At(in[2], b, kh, j), out[0], b, h, i);
    if (dy == nullptr) return;

    Row g(keys);
    Row s(keys);
    for (int64_t j = 0; j < keys; ++j) {
      g[j] = Dot(At(*dy, b, h, i), At(in[2], b, kh, j), dy->shape[3]);
      s[j] = p[j] == 0 ? 0 : std::pow(p[j], 2 - own_alpha);
    }
    const double mean = Dot(s.data(), g.data(), keys) / Total(s);
    for (int64_t j = 0; j < keys; ++j) {
      if (p[j] == 0) continue;
      const double ds = s[j] * (g[j] - mean);
      Add(factor * ds, At(in[1], b, kh, j), out[1], b, h, i);
      Add(factor * ds, At(in[0], b, h, i), out[2], b, kh, j);
      Add(p[j], At(*dy, b, h, i), out[3], b, kh, j);
      if (has_mask && in[3].dtype != DType::kBool) out[4][{b, h, i, j}] += ds;
      if (!has_alpha) continue;
      const double log = std::log(p[j]);
      const double v = (1 - own_alpha) * log;
      const double fraction = std::abs(v) < 1e-6 ? 0.5 : (std::expm1(v) - v) / (v * v);
      out.back()[{h}] -= p[j] * log * log * fraction * (g[j] - mean);
    }
  }
};

class AttentionCase {
 public:
  // The scores have a standard deviation of about `spread`.
  AttentionCase(const AttentionSizes& s, double alpha, double spread = 2,
                DType dtype = DType::kFloat32)
      : plain_{alpha}, tolerance_(dtype == DType::kFloat64 ? 1e-9 : 2e-5) {
    inputs = {random_.Values({s.batch, s.heads, s.queries, s.width}, dtype),
              random_.Values({s.batch, s.key_heads, s.keys, s.width}, dtype),
              random_.Values({s.batch, s.key_heads, s.keys, s.value_width}, dtype)};
    dy = random_.Values({s.batch, s.heads, s.queries, s.value_width}, dtype);
    for (double& value : inputs[0].values) value *= spread / 2;
  }

  AttentionCase& Causal() {
    plain_.causal = true;
    return *this;
  }
  AttentionCase& Scale(double scale) {
    plain_.scale = scale;
    return *this;
  }
  AttentionCase& Tolerance(double tolerance) {
    tolerance_ = tolerance;
    return *this;
  }
  AttentionCase& Mask(Array mask) {
    plain_.has_mask = true;
    inputs.push_back(std::move(mask));
    return *this;
  }
  // It hides a third of the keys, but never the first.
  AttentionCase& RandomMask(const Shape& shape, bool boolean) {
    Array mask = random_.Values(shape, inputs[0].dtype);
    if (boolean) mask.dtype = DType::kBool;
    ForEachIndex(shape, [&](const Index& i) {
      const bool hides = i.back() > 0 && random_.Between(0, 2) == 0;
      if (boolean) mask[i] = hides ? 0 : 1;
      if (!boolean && hides) mask[i] = kHidden;
    });
    return Mask(mask);
  }
  AttentionCase& Alphas(const std::vector<double>& alphas) {
    plain_.has_alpha = true;
    inputs.emplace_back(Shape{std::ssize(alphas)}, alphas, inputs[0].dtype);
    return *this;
  }

  // In dirty memory, in place, and with one thread and several.
  void CheckY() const { CheckForward(AsOperatorCase()); }
  void CheckFiniteDifferences() const { CheckGradient(AsOperatorCase()); }

  // Y and every gradient, on each SIMD target.
  void CheckAll(int threads = 3) const {
    if (testing::Test::HasFailure()) return;
    SCOPED_TRACE(fmt::format("{} Q {} K {}", Arguments(), inputs[0].shape, inputs[1].shape));
    const Arrays expected = plain_.Run(inputs, &dy);
    ForEachSimdTarget([&] {
      std::vector<Tensor> results = Forward(threads);
      const Tensor support = results.back();
      results.pop_back();
      std::ranges::copy(Backward(support, threads), std::back_inserter(results));
      for (size_t i = 0; i < expected.size(); ++i) {
        SCOPED_TRACE(fmt::format("result {}", i));
        ExpectNear(results[i], expected[i], tolerance_);
      }
    });
  }

  // Y and Support.
  std::vector<Tensor> Forward(int threads = 3) const {
    return Results("Attention" + Arguments(), Tensors(), 2, threads);
  }

  std::vector<Tensor> Backward(const Tensor& support, int threads = 3) const {
    std::vector<Tensor> tensors = Tensors();
    tensors.insert(tensors.begin() + 3, {support, dy.ToTensor()});
    return Results("AttentionGradient" + Arguments(), tensors, static_cast<int>(inputs.size()),
                   threads);
  }

  Arrays inputs;
  Array dy = Array(Shape());

 private:
  std::string Arguments() const {
    return fmt::format(" alpha={:#} causal={:d}{}", plain_.alpha, plain_.causal,
                       plain_.scale ? fmt::format(" scale={:#}", *plain_.scale) : "");
  }

  std::vector<Tensor> Tensors() const {
    std::vector<Tensor> tensors;
    for (const Array& input : inputs) tensors.push_back(input.ToTensor());
    return tensors;
  }

  OperatorCase AsOperatorCase() const {
    const bool boolean = plain_.has_mask && inputs[3].dtype == DType::kBool;
    return {"Attention" + Arguments() + (boolean ? " mask_gradient=0" : ""), inputs,
            [plain = plain_](const Arrays& in) { return plain.Run(in, nullptr); }, tolerance_};
  }

  Random random_;
  PlainAttention plain_;
  double tolerance_;
};

// Rows that are long enough to be worth selecting candidates, in two blocks.
constexpr AttentionSizes kLongRows = {1, 2, 1, 75, 131, 19, 9};
constexpr AttentionSizes kShortRows = {2, 2, 2, 21, 13, 7, 5};
constexpr std::array kAttentionAlphas = {0.75, 1.0, 1.25, 1.5, 2.0, 2.5};

TEST(Attention, MatchesTheWholeMatrixAtAnyAlpha) {
  for (const double alpha : kAttentionAlphas) {
    for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
      // Above 2, the slope of p is unbounded at the threshold.
      const double tolerance = (dtype == DType::kFloat32 ? 2e-5 : 1e-9) * (alpha > 2 ? 100 : 1);
      AttentionCase(kShortRows, alpha, 2, dtype).Tolerance(tolerance).CheckAll();
      AttentionCase({1, 1, 1, 21, 131, 19, 9}, alpha, 4, dtype).Tolerance(tolerance).CheckAll();
    }
  }
}

TEST(Attention, TakesOddSizes) {
  for (const AttentionSizes& sizes : std::vector<AttentionSizes>{{1, 1, 1, 1, 1, 1, 1},
                                                                 {2, 3, 1, 1, 150, 33, 17},
                                                                 {1, 4, 2, 3, 70, 4, 80},
                                                                 {1, 1, 1, 66, 65, 3, 2},
                                                                 {1, 1, 1, 17, 90, 113, 48},
                                                                 {1, 1, 1, 70, 2, 16, 16},
                                                                 {1, 2, 2, 9, 5, 0, 3}}) {
    for (const double alpha : {1.0, 1.5}) {
      AttentionCase test(sizes, alpha, 4);
      test.CheckAll();
      test.CheckY();
    }
  }
}

// Without Support, softmax in float32 has a kernel of its own.
TEST(Attention, SoftmaxForInference) {
  for (const AttentionSizes& s : std::vector<AttentionSizes>{{1, 3, 1, 1, 8300, 3, 2},
                                                             {1, 1, 1, 5, 8300, 2, 3},
                                                             {2, 4, 2, 2, 67, 19, 33},
                                                             {1, 6, 2, 29, 75, 9, 17},
                                                             {2, 2, 2, 31, 7, 40, 5}}) {
    AttentionCase(s, 1).CheckY();
    AttentionCase(s, 1).Causal().RandomMask({s.batch, 1, s.queries, s.keys}, true).CheckY();
    AttentionCase odd(s, 1);
    odd.RandomMask({s.heads, s.queries, s.keys}, false);
    odd.inputs[0].values[0] = kNotANumber;
    std::fill_n(odd.inputs[3].values.rbegin(), s.keys, kHidden);
    odd.CheckY();
  }
}

TEST(Attention, IsCausalFromTheFirstKeyOn) {
  for (const double alpha : {1.0, 1.5}) {
    AttentionCase({1, 1, 1, 131, 131, 5, 3}, alpha, 4).Causal().CheckAll();
    AttentionCase({1, 1, 1, 90, 70, 5, 3}, alpha, 4).Causal().CheckAll();
    AttentionCase({1, 2, 1, 18, 100, 5, 3}, alpha).Causal().Scale(-0.5).CheckAll();
  }
}

TEST(Attention, BroadcastsItsMask) {
  for (const AttentionSizes& s :
       {kShortRows, AttentionSizes{2, 2, 1, 18, 70, 4, 3}, AttentionSizes{2, 2, 1, 2, 20, 4, 3}}) {
    for (const Shape& shape : {Shape{s.queries, s.keys}, Shape{s.batch, 1, 1, s.keys},
                               Shape{s.batch, s.heads, s.queries, s.keys}}) {
      AttentionCase(s, 1).RandomMask(shape, /*boolean=*/false).CheckAll();
      AttentionCase(s, 2, 4).RandomMask(shape, /*boolean=*/false).CheckAll();
      AttentionCase(s, 2, 4).RandomMask(shape, /*boolean=*/true).CheckAll();
    }
    AttentionCase(s, 1).RandomMask({s.keys}, /*boolean=*/true).Causal().CheckY();
    AttentionCase(s, 1).RandomMask({s.queries, 1}, /*boolean=*/false).Alphas({1.5}).CheckAll();
  }
}

TEST(Attention, LearnsAnAlphaForEachHead) {
  for (const int64_t keys : {11, 80}) {
    AttentionCase({2, 5, 1, 10, keys, 6, 4}, 1, 4).Alphas({1, 1.125, 1.5, 1.875, 2}).CheckAll();
    AttentionCase({2, 2, 2, 10, keys, 6, 4}, 1, 4).Alphas({1.75}).CheckAll();
  }
}

TEST(Attention, GradientsMatchFiniteDifferences) {
  for (const AttentionSizes& s : {AttentionSizes{2, 2, 1, 5, 6, 3, 2}, {1, 2, 2, 5, 70, 3, 2}}) {
    for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
      AttentionCase(s, 1, 2, dtype).Causal().CheckFiniteDifferences();
      AttentionCase(s, 1.5, 4, dtype).RandomMask({1, s.keys}, true).CheckFiniteDifferences();
      AttentionCase(s, 1, 4, dtype).Alphas({1.25, 1.75}).CheckFiniteDifferences();
      AttentionCase(s, 1, 4, dtype)
          .RandomMask({s.queries, s.keys}, /*boolean=*/false)
          .Alphas({1.5, 1})
          .CheckFiniteDifferences();
    }
  }
}

TEST(Attention, NoGradientFlowsThroughAComparedMask) {
  NetDef net = Net({"GT lengths,positions -> sees", "Attention Q,K,V,sees -> Y"});
  const GradientMap gradients = AddGradientOperators(net, {{"Y"}});
  EXPECT_TRUE(gradients.contains("Q"));
  EXPECT_FALSE(gradients.contains("lengths"));
}

TEST(Attention, FlatScoresKeepTheWholeRow) {
  for (const double spread : {0.0, 0x1p-7, 0.25}) AttentionCase(kLongRows, 1.5, spread).CheckAll();
  // One flat row among peaked ones is listed, but does not fit into Support.
  AttentionCase mixed(kLongRows, 1.5, 8);
  std::fill_n(mixed.inputs[0].values.begin(), kLongRows.width, 0);
  mixed.CheckAll();
}

// Every query adds the same to one key, and every key the same to one query.
TEST(Attention, LongSumsOfEqualTermsStayAccurate) {
  if (OnGpu()) GTEST_SKIP() << "too slow for the emulator";
  AttentionCase many_queries({1, 1, 1, 9000, 64, 1, 1}, 2);
  std::ranges::fill(many_queries.inputs[0].values, 1);
  std::ranges::fill(many_queries.dy.values, 0.1F);
  many_queries.inputs[1].values[7] = 9;
  many_queries.Tolerance(1e-5).CheckAll(/*threads=*/1);

  AttentionCase many_keys({1, 1, 1, 5, 20000, 1, 1}, 1, 0);
  std::ranges::fill(many_keys.inputs[2].values, 1.1F);
  many_keys.Tolerance(1e-5).CheckAll();
}

TEST(Attention, SupportListsTheKeysOfEachQuery) {
  AttentionCase test({1, 1, 1, 16, 64, 1, 1}, 2, 0);
  Array mask({1, 64});
  mask.values[3] = mask.values[40] = 5;
  const Array support(test.Mask(mask).Forward()[1]);
  ASSERT_EQ(support.shape, Shape({1, 1, 16, 17}));
  EXPECT_EQ(Row(support.values.end() - 17, support.values.end() - 13), Row({2, 3, 40, 0}));
}

TEST(Attention, AnInvalidSupportIsFoundAgain) {
  const AttentionCase test(kLongRows, 1.5, 8);
  const Tensor support = test.Forward()[1];
  const std::vector<Tensor> expected = test.Backward(support);
  for (const auto& [count, key] : {std::pair(1, 131), {1, -1}, {33, 0}, {0, 0}, {-1, 0}}) {
    Array damaged(support);
    ForEachIndex(damaged.shape, [&, count = count, key = key](const Index& i) {
      damaged[i] = i[3] == 0 ? count : key;
    });
    const std::vector<Tensor> results = test.Backward(damaged.ToTensor());
    for (size_t i = 0; i < results.size(); ++i) ExpectNear(results[i], Array(expected[i]), 2e-5);
  }
}

TEST(Attention, AnInvalidRowIsNaNAndLeavesTheOthersAlone) {
  for (const AttentionSizes& s :
       {kShortRows, AttentionSizes{1, 1, 1, 40, 80, 3, 2}, AttentionSizes{1, 1, 1, 4, 20, 3, 2}}) {
    for (const double alpha : {1.0, 1.25, 2.0}) {
      Array mask({s.queries, s.keys});
      std::fill_n(mask.values.begin(), s.keys, kHidden);
      mask[{1, 5}] = kNotANumber;
      mask[{2, 7}] = -kHidden;
      AttentionCase test(s, alpha, 8);
      test.Mask(mask).CheckY();
      const Array dq(test.Backward(test.Forward()[1])[0]);
      ForEachIndex(dq.shape, [&](const Index& i) { EXPECT_EQ(std::isnan(dq[i]), i[2] < 3); });
    }
  }
  AttentionCase({1, 3, 1, 9, 70, 3, 2}, 1).Alphas({-1, 1.5, kNotANumber}).CheckY();
}

TEST(Attention, AHiddenKeyMayHoldAnything) {
  for (const double alpha : {1.0, 1.5}) {
    AttentionCase test({1, 1, 1, 20, 70, 3, 2}, alpha, 4);
    test.inputs[1].values.back() = kNotANumber;
    AttentionCase(test).Causal().CheckY();
    test.Mask(Tabulate(
        {70}, [](const Index& i) { return i[0] < 69 ? 1 : 0; }, DType::kBool));
    test.CheckY();
  }
}

TEST(Attention, HugeScoresDoNotOverflow) {
  for (const double alpha : {1.0, 1.5, 1.75, 3.0}) {
    AttentionCase({1, 1, 1, 20, 70, 1, 2}, alpha).Scale(0x1p100).CheckY();
    Array mask({20, 70});
    std::ranges::fill(mask.values, -0x1p127);
    AttentionCase({1, 1, 1, 20, 70, 1, 2}, alpha, 0).Mask(mask).CheckY();
  }
}

TEST(Attention, ComputesHalvesInFloat32) {
  AttentionCase(kShortRows, 1.5, 2, DType::kFloat16).Tolerance(1e-3).Alphas({1.25}).CheckAll();
  AttentionCase(kLongRows, 1, 2, DType::kBFloat16)
      .Tolerance(8e-3)
      .RandomMask({1, 131}, true)
      .CheckAll();
}

TEST(Attention, TakesEmptyTensors) {
  for (const AttentionSizes& sizes : std::vector<AttentionSizes>{{0, 2, 1, 3, 4, 5, 6},
                                                                 {1, 0, 1, 3, 4, 5, 6},
                                                                 {1, 2, 1, 0, 4, 5, 6},
                                                                 {1, 2, 1, 3, 0, 5, 6},
                                                                 {1, 2, 1, 3, 4, 5, 0}}) {
    AttentionCase(sizes, 1.5).CheckY();
    AttentionCase(sizes, 1).Alphas({1.5}).CheckAll();
  }
}

TEST(Attention, RepeatsItsBits) {
  AttentionCase test({1, 3, 1, 75, 70, 8, 8}, 1, 4);
  test.RandomMask({1, 70}, /*boolean=*/false).Alphas({1, 1.5, 1.75});
  const std::vector<Tensor> forward = test.Forward();
  const std::vector<Tensor> backward = test.Backward(forward[1]);
  for (int run = 0; run < 3; ++run) {
    EXPECT_EQ(test.Forward(1 + run), forward);
    EXPECT_EQ(test.Backward(forward[1]), backward);
  }
}

TEST(Attention, ALongHeadNeedsUnder64MiB) {
  constexpr int64_t kLength = 16384;
  const ops::AttentionParams params = {DType::kFloat32, 1, 1, 1, kLength, kLength, 64, 64};
  constexpr size_t kSupportBytes = kLength * 128 * sizeof(int32_t);
  for (const int threads : {1, 2, 64}) {
    const CpuDevice cpu = {threads};
    for (const Kernel& kernel :
         {PrepareAttention(params, cpu), PrepareAttentionGradient(params, cpu)})
      EXPECT_LT(kernel.scratch_bytes + kSupportBytes, 64 << 20);
  }
}

TEST(Attention, SaysWhatIsWrong) {
  const TensorSpec q = F32({2, 4, 5, 8});
  const TensorSpec k = F32({2, 2, 7, 8});
  const auto rejects = [](const std::vector<TensorSpec>& inputs, const std::string& words) {
    const std::string names = std::string("Q,K,V,a,b").substr(0, 2 * inputs.size() - 1);
    return Rejects("Attention " + names + " -> Y", inputs, {words});
  };
  EXPECT_TRUE(rejects({F32({4, 5, 8}), k, k}, "must have 4 dimensions"));
  EXPECT_TRUE(rejects({q, k, F32({2, 2, 6, 8})}, "same batch, heads and length"));
  EXPECT_TRUE(rejects({F32({2, 4, 5, 9}), k, k}, "same batch and width"));
  EXPECT_TRUE(rejects({F32({2, 3, 5, 8}), k, k}, "must be a multiple of the 2"));
  EXPECT_TRUE(rejects({q, k, {DType::kFloat64, k.shape}}, "must have the type of Q"));
  EXPECT_TRUE(rejects({q, k, k, F32({7, 5})}, "must broadcast to [2, 4, 5, 7]"));
  EXPECT_TRUE(rejects({q, k, k, F32({3})}, "each of the 4 heads"));
  EXPECT_TRUE(rejects({q, k, k, F32({4, 1, 1})}, "neither a mask"));
  EXPECT_TRUE(rejects({q, k, k, F32({4}), F32({5, 7})}, "must broadcast"));
  EXPECT_TRUE(Rejects("Attention Q,K,V -> Y alpha=0.0", {q, k, k}, {"finite number above 0"}));
}

}  // namespace
}  // namespace doppio::test
