#include <cmath>
#include <cstring>

#include "doppio/tests/support/operator_case.h"
#include "doppio/workspace/function.h"

namespace doppio::test {
namespace {

using Tensors = std::vector<Tensor>;
using Bytes = std::vector<uint8_t>;
using Longs = std::vector<int64_t>;

Tensor Int64s(const Longs& values) { return Tensor::Of<int64_t>({std::ssize(values)}, values); }

// The layout, element by element.
Arrays PlainCompress(const Array& x) {
  const auto [rows, columns] = x.shape.AsMatrix(-1);
  const int64_t row_bytes = (columns + 7) / 8;
  Array values({0}, x.dtype);
  Array bitmask(x.shape.With(x.shape.rank() - 1, row_bytes), DType::kUInt8);
  Array offsets({rows}, DType::kInt64);
  for (int64_t row = 0; row < rows; ++row) {
    offsets.values[row] = static_cast<double>(values.values.size());
    for (int64_t column = 0; column < columns; ++column) {
      const double value = x.values[row * columns + column];
      if (value == 0) continue;
      values.values.push_back(value);
      bitmask.values[row * row_bytes + column / 8] += 1 << column % 8;
    }
  }
  values.shape = {std::ssize(values.values)};
  return {values,
          bitmask,
          offsets,
          {{x.shape.rank()}, {x.shape.begin(), x.shape.end()}, DType::kInt64}};
}

Tensors TensorsOf(const Arrays& arrays) {
  Tensors tensors;
  for (const Array& array : arrays) tensors.push_back(array.ToTensor());
  return tensors;
}

Array Pruned(Random& random, const Shape& shape, DType dtype, int64_t percent_kept) {
  Array x = random.Values(shape, dtype);
  for (double& value : x.values) {
    if (!IsFloat(dtype)) value = dtype == DType::kBool ? 1 : std::abs(value);
    if (random.Between(0, 99) >= percent_kept) value = 0;
  }
  return x;
}

void CheckRoundTrip(const Array& x) {
  SCOPED_TRACE(fmt::format("{}{}", x.dtype, x.shape));
  const Arrays parts = PlainCompress(x);
  const Tensors expected = TensorsOf(parts);
  const Tensor dense = x.ToTensor();
  ForEachSimdTarget([&] {
    for (const int threads : {1, 3})
      ASSERT_TRUE(Results("BitmaskCompress", {dense}, 4, threads) == expected);
  });
  CheckForward({"BitmaskDecompress", parts, [&](const Arrays&) { return Arrays{x}; }, 0});
}

Tensors Example() {
  return {Floats({5}, {1.5, 2, 3, 4, 5}), Tensor::Of<uint8_t>({3, 2}, {2, 3, 0, 0, 129, 0}),
          Int64s({0, 3, 3}), Int64s({3, 10})};
}

Tensor ExampleDense() {
  Array x({3, 10});
  x[{0, 1}] = 1.5;
  x[{0, 8}] = 2;
  x[{0, 9}] = 3;
  x[{2, 0}] = 4;
  x[{2, 7}] = 5;
  return x.ToTensor();
}

TEST(Bitmask, HasTheDocumentedLayout) {
  EXPECT_EQ(Results("BitmaskCompress", {ExampleDense()}, 4), Example());
  EXPECT_EQ(Results("BitmaskDecompress", Example())[0], ExampleDense());
  const Tensor ones = Floats({2, 2, 3}, std::vector<float>(12, 1));
  EXPECT_EQ(Results("BitmaskCompress", {ones}, 4)[2], Int64s({0, 3, 6, 9}));
}

TEST(Bitmask, RoundTripsEveryTypeShapeAndDensity) {
  Random random;
  for (const DType dtype :
       {DType::kFloat32, DType::kFloat64, DType::kFloat16, DType::kBFloat16, DType::kInt8,
        DType::kUInt16, DType::kInt32, DType::kInt64, DType::kBool}) {
    for (const Shape& shape :
         {Shape{1}, Shape{77}, Shape{50, 3}, Shape{2, 3, 64}, Shape{5, 1100}}) {
      CheckRoundTrip(Pruned(random, shape, dtype, std::array{0, 3, 50, 100}[random.Between(0, 3)]));
    }
  }
}

TEST(Bitmask, SplitsManyRowsAndLongRowsIntoBlocks) {
  Random random;
  for (const Shape& shape : {Shape{9001, 11}, Shape{100003}, Shape{2, 40001}}) {
    CheckRoundTrip(Pruned(random, shape, DType::kFloat32, 40));
  }
}

TEST(Bitmask, KeepsEveryBitButTheSignOfZero) {
  const float nan = std::numeric_limits<float>::quiet_NaN();
  const float inf = std::numeric_limits<float>::infinity();
  Random random;
  ForEachSimdTarget([&] {
    const Tensors parts =
        Results("BitmaskCompress", {Floats({1, 5}, {-0.0F, nan, inf, 1e-45F, 0})}, 4);
    EXPECT_EQ(parts[1], Tensor::Of<uint8_t>({1, 1}, {14}));
    EXPECT_EQ(Results("BitmaskDecompress", parts)[0], Floats({1, 5}, {0, nan, inf, 1e-45F, 0}));

    // Bytes that make many zeros, negative zeros, lowest integers, denormals and odd NaNs.
    for (const DType dtype : {DType::kFloat16, DType::kBFloat16, DType::kFloat32, DType::kFloat64,
                              DType::kInt8, DType::kInt16, DType::kInt32}) {
      Tensor x(dtype, {7, 301});
      const size_t size = SizeOf(dtype);
      const std::span bytes(static_cast<uint8_t*>(x.data()), x.spec().bytes());
      for (uint8_t& byte : bytes) byte = Bytes{0, 0, 0, 0, 0x80, 0xff, 1}[random.Between(0, 6)];
      const Tensor back = Results("BitmaskDecompress", Results("BitmaskCompress", {x}, 4))[0];
      for (size_t i = 0; IsFloat(dtype) && i < bytes.size(); i += size) {
        if (std::count(&bytes[i], &bytes[i + size - 1], 0) + 1 == static_cast<int64_t>(size) &&
            bytes[i + size - 1] == 0x80) {
          bytes[i + size - 1] = 0;
        }
      }
      EXPECT_TRUE(back == x) << ToString(dtype);
    }
  });
}

TEST(Bitmask, StreamsLargeResultsToAnyAlignment) {
  Tensor x(DType::kInt64, {1031, 4099});
  const std::span values = x.values<int64_t>();
  for (size_t i = 0; i < values.size(); ++i) values[i] = i % 7 < 4 ? static_cast<int64_t>(i) : 0;
  EXPECT_TRUE(Results("BitmaskDecompress", Results("BitmaskCompress", {x}, 4))[0] == x);
}

TEST(Bitmask, EmptyTensorsButNoScalars) {
  const Tensors no_rows = Results("BitmaskCompress", {Zeros({0, 9})}, 4);
  EXPECT_EQ(no_rows, (Tensors{Zeros({0}), {DType::kUInt8, {0, 2}}, Int64s({}), Int64s({0, 9})}));
  EXPECT_EQ(Results("BitmaskDecompress", no_rows)[0], Zeros({0, 9}));
  const Tensors no_columns = Results("BitmaskCompress", {Zeros({2, 0})}, 4);
  EXPECT_EQ(no_columns,
            (Tensors{Zeros({0}), {DType::kUInt8, {2, 0}}, Int64s({0, 0}), Int64s({2, 0})}));
  EXPECT_EQ(Results("BitmaskDecompress", no_columns)[0], Zeros({2, 0}));
  EXPECT_TRUE(Rejects("BitmaskCompress x -> v,b,o,s", {F32({})}, {"'x'", "scalar"}));
}

TEST(Bitmask, ValuesFollowTheDataFromRunToRun) {
  Random random;
  Workspace workspace;
  workspace.CreateBlob("x");
  const NetDef net =
      Net({"BitmaskCompress x -> v,b,o,s", "Relu v -> r", "BitmaskDecompress v,b,o,s -> y"});
  workspace.CreateNet(net);
  for (const int64_t percent : {30, 10, 11, 90, 0, 50}) {
    const Array x = Pruned(random, {3, 40000}, DType::kFloat32, percent);
    workspace.FeedBlob("x", x.ToTensor());
    workspace.RunNet("net");
    EXPECT_TRUE(workspace.PeekBlob("y") == x.ToTensor());
    EXPECT_EQ(workspace.PeekBlob("r").shape(), PlainCompress(x)[0].shape);
  }
  const auto shapes = workspace.InferShapes(net);
  EXPECT_FALSE(shapes.contains("v"));
  EXPECT_EQ(shapes.at("b").shape, (Shape{3, 5000}));

  const OperatorProfile profile = workspace.BenchmarkNet("net", {0, 1}).operators[0];
  const TensorSpec values = workspace.PeekBlob("v").spec();
  EXPECT_TRUE(profile.outputs[0].spec == values);
  EXPECT_EQ(profile.bytes, 480000 + values.bytes() + 15000 + 24 + 16);
}

TEST(Bitmask, CompressesInPlaceAndAllocatesOnlyItsResult) {
  Workspace workspace;
  workspace.FeedBlob("x", ExampleDense());
  workspace.RunOperatorOnce(Op("BitmaskCompress x -> v,b,o,s"));
  EXPECT_EQ(workspace.PeekBlob("v", TestDevice()).capacity(), 5 * sizeof(float));
  workspace.RunOperatorOnce(Op("BitmaskCompress x -> x,b,o,s"));
  EXPECT_EQ(workspace.FetchBlob("x"), Example()[0]);
}

TEST(Bitmask, PaddingBitsAreIgnored) {
  Tensors parts = Example();
  parts[1] = Tensor::Of<uint8_t>({3, 2}, {2, 0xff, 0, 0xfc, 129, 0x84});
  ForEachSimdTarget([&] {
    EXPECT_EQ(Results("BitmaskDecompress", parts)[0], ExampleDense());
    Tensors inputs = parts;
    inputs.insert(inputs.begin(), Floats({1, 10}, std::vector<float>(10, 1)));
    EXPECT_EQ(Results("BitmaskFC", inputs)[0], Floats({1, 3}, {6.5, 0, 9}));
  });
}

TEST(Bitmask, PartsThatDisagreeAreAnError) {
  const int64_t huge = std::numeric_limits<int64_t>::max();
  const std::vector<std::tuple<int, Tensor, std::string>> faults = {
      {0, Floats({1}, {1}), "values has 1 elements, but bitmask has 5 bits"},
      {0, Zeros({6}), "values has 6"},
      {0, Zeros({31}), "values is"},
      {0, Zeros({5, 1}), "one axis"},
      {1, Tensor::Of<uint8_t>({3, 2}, {2, 3, 0, 0, 255, 3}), "bitmask has 13 bits"},
      {1, Tensor(DType::kUInt8, {3, 1}), "bitmask is"},
      {2, Int64s({0, 2, 3}), "row_offsets[1] is 2"},
      {2, Int64s({-3, 0, 0}), "row_offsets[0] is -3"},
      {2, Int64s({0, huge, -huge}), "row_offsets[1]"},
      {2, Int64s({0, 3, 3, 5}), "row_offsets is"},
      {3, Int64s({3, 17}), "bitmask is"},
      {3, Int64s({3, -10}), "size -10"},
      {3, Int64s({}), "shape is"}};
  for (const auto& [index, tensor, words] : faults) {
    Tensors parts = Example();
    parts[index] = tensor;
    EXPECT_TRUE(Throws([&] { Results("BitmaskDecompress", parts); }, {words}));
    for (const int64_t batch : {1, 40}) {
      Tensors inputs = parts;
      inputs.insert(inputs.begin(), Zeros({batch, 10}));
      EXPECT_TRUE(Throws([&] { Results("BitmaskFC", inputs); }, {words}));
      inputs.push_back(Zeros({batch, 3}));
      EXPECT_TRUE(Throws([&] { Results("BitmaskFCGradient", inputs); }, {words}));
    }
  }
}

OperatorCase PrunedLayer(Random& random, const Shape& x_shape, const Array& w, bool bias,
                         int axis = 1) {
  Arrays inputs = PlainCompress(w);
  inputs.insert(inputs.begin(), random.Values(x_shape));
  if (bias) inputs.push_back(random.Values({w.shape[0]}));
  const auto reference = [=](const Arrays& in) {
    const auto [m, k] = x_shape.AsMatrix(axis);
    const int64_t n = w.shape[0];
    Array y(x_shape.Before(axis).Append({n}));
    for (int64_t i = 0; i < m * n; ++i) {
      y.values[i] = bias ? in[5].values[i % n] : 0;
      for (int64_t c = 0; c < k; ++c)
        y.values[i] += in[0].values[i / n * k + c] * w.values[i % n * k + c];
    }
    return Arrays{y};
  };
  return {fmt::format("BitmaskFC axis={}", axis), inputs, reference, 2e-6, /*constant_inputs=*/{1}};
}

TEST(BitmaskFC, EqualsTheDenseLayerForEveryBatch) {
  Random random;
  for (int64_t m = 0; m <= 20; ++m) {
    const DType dtype = std::array{DType::kFloat32, DType::kFloat16, DType::kBFloat16}[m % 3];
    const Shape w = {random.Between(1, 20), random.Between(1, 150)};
    const OperatorCase test = PrunedLayer(
        random, {m, w[1]}, Pruned(random, w, dtype, random.Between(0, 100)), m % 2 == 0);
    CheckForward(test);
    ForEachSimdTarget([&] { CheckGradient(test); });
  }
  CheckBoth(
      PrunedLayer(random, {2, 3, 4, 5}, Pruned(random, {6, 20}, DType::kFloat32, 50), true, 2));
}

TEST(BitmaskFC, CrossesPanelsAndThreads) {
  Random random;
  const Array w = Pruned(random, {601, 1100}, DType::kFloat32, 30);
  CheckForward(PrunedLayer(random, {1, 1100}, w, true));
  CheckForward(PrunedLayer(random, {17, 1100}, w, false));
  CheckForward(
      PrunedLayer(random, {65, 530}, Pruned(random, {601, 530}, DType::kFloat16, 30), true));

  CheckForward(
      PrunedLayer(random, {9, 1030}, Pruned(random, {263, 1030}, DType::kFloat32, 95), true));

  const Tensor x = Zeros({3, 1100});
  const Tensor dy = random.Values({3, 601}).ToTensor();
  Tensors inputs = TensorsOf(PlainCompress(w));
  inputs.insert(inputs.begin(), x);
  inputs.push_back(dy);
  const Tensors dense = Results("FCGradient", {x, w.ToTensor(), dy}, 3);
  ForEachSimdTarget([&] {
    const Tensors sparse = Results("BitmaskFCGradient", inputs, 2);
    ExpectNear(sparse[0], Array(dense[2]), 4e-6);
    ExpectNear(sparse[1], Array(dense[1]));
  });
}

// A layer and its gradient in one workspace, whose weights can be replaced.
class BitmaskLayer {
 public:
  explicit BitmaskLayer(const Array& w) {
    SetWeights(w);
    for (const char* name : {"x", "dy"}) workspace.CreateBlob(name);
    workspace.CreateNet(Net({"BitmaskFC x,v,m,o,s -> y", "BitmaskFCGradient x,v,m,o,s,dy -> dx"}));
  }

  void SetWeights(const Array& w) {
    w_ = w.ToTensor();
    const Tensors parts = TensorsOf(PlainCompress(w));
    for (size_t i = 0; i < parts.size(); ++i)
      workspace.FeedBlob(std::string(1, "vmos"[i]), parts[i]);
  }

  // Compares both with the dense operators. The first row of X and of dY ends with `last`.
  void Check(int64_t rows, double last = 1) {
    Array x = random_.Values({rows, w_.shape()[1]});
    Array dy = random_.Values({rows, w_.shape()[0]});
    x[{0, x.shape[1] - 1}] = dy[{0, dy.shape[1] - 1}] = last;
    workspace.FeedBlob("x", x.ToTensor());
    workspace.FeedBlob("dy", dy.ToTensor());
    workspace.RunNet("net");
    ExpectNear(workspace.FetchBlob("y"), Array(Results("FC", {x.ToTensor(), w_})[0]), 1e-5);
    ExpectNear(workspace.FetchBlob("dx"), Array(Results("MatMul", {dy.ToTensor(), w_})[0]), 1e-5);
  }

  Workspace workspace;

 private:
  Random random_;
  Tensor w_;
};

TEST(BitmaskFC, EveryKernelSpreadsInfinitiesAndNansAsTheDenseLayerDoes) {
  Random random;
  for (const int64_t percent : {3, 95}) {
    for (const Shape& shape : {Shape{80, 272}, Shape{67, 261}, Shape{257, 35}}) {
      const Array w = Pruned(random, shape, DType::kFloat32, percent);
      ForEachSimdTarget([&] {
        BitmaskLayer layer(w);
        for (const int64_t rows : {1, 9}) {
          layer.Check(rows, -std::numeric_limits<double>::infinity());
          layer.Check(rows, std::numeric_limits<double>::quiet_NaN());
        }
      });
    }
  }
}

TEST(BitmaskFC, PacksAndChecksAgainWhenAnyPartIsWritten) {
  Random random;
  for (const int64_t percent : {3, 95}) {
    Array w = Pruned(random, {80, 272}, DType::kFloat32, percent);
    BitmaskLayer layer(w);
    for (const int64_t rows : {16, 1, 40, 16}) layer.Check(rows);
    for (int64_t row = 0; row < w.shape[0]; ++row)
      std::reverse(&w[{row, 0}], &w[{row, 0}] + w.shape[1]);
    layer.SetWeights(w);
    layer.Check(16);

    for (const std::string part : {"m", "o"}) {
      const Tensor right = layer.workspace.FetchBlob(part);
      Tensor wrong = right;
      static_cast<uint8_t*>(wrong.data())[8] ^= 1;
      layer.workspace.FeedBlob(part, wrong);
      for (int run = 0; run < 2; ++run)
        EXPECT_TRUE(Throws([&] { layer.workspace.RunNet("net"); }, {"row_offsets["}));
      layer.workspace.FeedBlob(part, right);
      layer.Check(16);
    }
  }
}

TEST(BitmaskFC, TakesTheSparseKernelOnlyForSparseWeights) {
  if (TestDevice().is_cuda()) GTEST_SKIP();
  Random random;
  for (const auto& [percent, kernel] : {std::pair(3, "sparse"), {95, "dense"}}) {
    BitmaskLayer layer(Pruned(random, {256, 272}, DType::kFloat32, percent));
    layer.Check(32);
    for (const OperatorProfile& op : layer.workspace.BenchmarkNet("net", {0, 1}).operators)
      EXPECT_EQ(op.kernel, kernel);
  }
}

TEST(BitmaskFC, AnEagerCallCrossesPanelsWithoutPacking) {
  if (TestDevice().is_cuda()) GTEST_SKIP();
  Random random;
  const Array w = Pruned(random, {290, 1100}, DType::kBFloat16, 80);
  const Tensor dense = Array(w.shape, w.values).ToTensor();
  Tensors inputs = TensorsOf(PlainCompress(w));
  const Tensor x = inputs.emplace_back(random.Values({7, 1100}).ToTensor());
  const Tensor b = inputs.emplace_back(random.Values({290}).ToTensor());
  const Array y(Results("FC", {x, dense, b})[0]);
  const Array dx(Results("MatMul", {y.ToTensor(), dense})[0]);
  ForEachSimdTarget([&] {
    internal::Function function(
        Net({"BitmaskFC x,v,m,o,s,b -> y", "BitmaskFCGradient x,v,m,o,s,y -> dx"}),
        {"v", "m", "o", "s", "x", "b"}, {"y", "dx"});
    const Tensors results = function.Call(std::vector<TensorView>(inputs.begin(), inputs.end()));
    ExpectNear(results[0], y, 1e-5);
    ExpectNear(results[1], dx, 1e-5);
  });
}

TEST(BitmaskFC, AnEagerCallOnSmallWeightsGivesTheBitsOfANet) {
  if (TestDevice().is_cuda()) GTEST_SKIP();
  Random random;
  Tensors inputs = TensorsOf(PlainCompress(Pruned(random, {48, 300}, DType::kFloat32, 50)));
  inputs.insert(inputs.begin(), random.Values({1, 300}).ToTensor());
  internal::Function function(Net({"BitmaskFC x,v,m,o,s -> y"}), {"x", "v", "m", "o", "s"}, {"y"});
  EXPECT_EQ(function.Call(std::vector<TensorView>(inputs.begin(), inputs.end())),
            Results("BitmaskFC", inputs));
}

TEST(BitmaskFC, NoWeightsGiveTheBias) {
  Random random;
  for (const int64_t m : {2, 30, 70}) {
    for (const Shape& w : {Shape{3, 40}, Shape{3, 0}, Shape{0, 40}}) {
      for (const bool bias : {false, true})
        CheckBoth(PrunedLayer(random, {m, w[1]}, Array(w), bias));
    }
  }
}

TEST(BitmaskFC, ShapesMustFit) {
  Tensors inputs = Example();
  inputs.insert(inputs.begin(), Zeros({2, 9}));
  EXPECT_TRUE(Throws([&] { Results("BitmaskFC", inputs); }, {"9 features", "take 10"}));
  inputs[0] = Zeros({2, 10});
  inputs.push_back(Zeros({4}));
  EXPECT_TRUE(Throws([&] { Results("BitmaskFC", inputs); }, {"b is", "3 features"}));
}

}  // namespace
}  // namespace doppio::test
