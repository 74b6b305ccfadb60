#include <cmath>

#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

constexpr std::array kTypes = {DType::kFloat32, DType::kFloat64, DType::kInt32, DType::kInt64};
constexpr std::array kNames = {"Add", "Sub", "Mul", "Div"};

struct Operands {
  Shape a;
  Shape b;
  Shape c;
};

bool IsInteger(DType dtype) { return dtype == DType::kInt32 || dtype == DType::kInt64; }

Array Combine(const std::string& name, const Array& a, const Array& b, const Shape& shape) {
  Array c(shape, a.dtype);
  ForEachIndex(shape, [&](const Index& i) {
    if (name == "Add") c[i] = a[i] + b[i];
    if (name == "Sub") c[i] = a[i] - b[i];
    if (name == "Mul") c[i] = a[i] * b[i];
    if (name == "Div") c[i] = IsInteger(a.dtype) ? std::trunc(a[i] / b[i]) : a[i] / b[i];
  });
  return c;
}

Arrays Gradients(const std::string& name, const Array& dc, const Array& a, const Array& b) {
  Array da(a.shape, a.dtype);
  Array db(b.shape, b.dtype);
  ForEachIndex(dc.shape, [&](const Index& i) {
    da[i] += dc[i] * (name == "Mul" ? b[i] : name == "Div" ? 1 / b[i] : 1);
    db[i] += dc[i] * (name == "Mul"   ? a[i]
                      : name == "Div" ? -a[i] / (b[i] * b[i])
                      : name == "Sub" ? -1
                                      : 1);
  });
  return {da, db};
}

OperatorCase ForwardCase(const std::string& name, const Operands& shapes, DType dtype,
                         Random& random) {
  return {name,
          {random.Values(shapes.a, dtype), random.Values(shapes.b, dtype)},
          [=](const Arrays& in) { return Arrays{Combine(name, in[0], in[1], shapes.c)}; }};
}

void CheckGradientOperator(const std::string& name, const Operands& shapes, DType dtype,
                           Random& random) {
  if (name == "Div" && IsInteger(dtype)) return;
  Arrays inputs = {random.Values(shapes.c, dtype), random.Values(shapes.a, dtype),
                   random.Values(shapes.b, dtype)};
  if (name == "Div") inputs.push_back(Combine(name, inputs[1], inputs[2], shapes.c));
  const Arrays expected = Gradients(name, inputs[0], inputs[1], inputs[2]);
  const auto reference = [&](const Arrays&) { return Arrays(expected); };
  // Long sums of terms of either sign are small beside their rounding errors.
  const double tolerance = dtype == DType::kFloat64 ? 1e-12 : 2e-5;
  CheckForward({name + "Gradient", inputs, reference, tolerance});
  if (name == "Mul" || name == "Div") {
    CheckForward({name + "Gradient allow_broadcast_fastpath=0", inputs, reference, tolerance});
  }
  if (name == "Div" && shapes.a == shapes.c) {
    CheckForward({"DivGradient", {inputs[2], inputs[3], inputs[0]}, reference, tolerance});
  }
}

Operands DrawShapes(Random& random) {
  Operands shapes;
  const int64_t rank = random.Between(0, 5);
  const int64_t a_starts = random.Coin() ? 0 : random.Between(0, rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t size = random.Between(1, axis == rank - 1 ? 70 : 4);
    const bool in_a = axis >= a_starts && random.Between(0, 3) > 0;
    shapes.c = shapes.c.Append({size});
    if (axis >= a_starts) shapes.a = shapes.a.Append({in_a ? size : 1});
    shapes.b = shapes.b.Append({!in_a || random.Coin() ? size : 1});
  }
  if (random.Coin()) std::swap(shapes.a, shapes.b);
  return shapes;
}

TEST(Binary, RandomBroadcasts) {
  Random random;
  for (int round = 0; round < 160; ++round) {
    const std::string name = kNames[round % 4];
    const DType dtype = kTypes[round / 4 % 4];
    const Operands shapes = DrawShapes(random);
    const OperatorCase forward = ForwardCase(name, shapes, dtype, random);
    CheckForward(forward);
    if (!IsInteger(dtype)) CheckGradient(forward);
    CheckGradientOperator(name, shapes, dtype, random);
  }
}

TEST(Binary, LargeEnoughToBeSplit) {
  Random random;
  const Shape full = {37, 41, 45};
  for (const Shape& small :
       {Shape{45}, Shape{37, 41, 1}, Shape{41, 1}, Shape{}, Shape{37, 1, 45}, full}) {
    CheckForward(ForwardCase("Sub", {small, full, full}, DType::kFloat32, random));
    for (const char* name : {"Mul", "Div"}) {
      CheckGradientOperator(name, {full, small, full}, DType::kFloat32, random);
      CheckGradientOperator(name, {small, full, full}, DType::kFloat32, random);
    }
  }
}

TEST(Binary, EmptyTensors) {
  Random random;
  for (const Operands& shapes : {Operands{{0, 3}, {3}, {0, 3}}, Operands{{1, 3}, {0, 1}, {0, 3}},
                                 Operands{{}, {2, 0}, {2, 0}}, Operands{{0}, {0}, {0}}}) {
    for (const char* name : kNames) {
      CheckForward(ForwardCase(name, shapes, DType::kFloat32, random));
      CheckGradientOperator(name, shapes, DType::kFloat32, random);
    }
  }
}

TEST(Binary, LegacyBroadcastLinesBUpWithAnAxis) {
  struct Alignment {
    const char* args;
    Shape b;
    Shape as_numpy;
  };
  Random random;
  const Shape a = {2, 3, 4, 5};
  for (const Alignment& test :
       {Alignment{"", {4, 5}, {4, 5}}, Alignment{"axis=1", {3, 4}, {3, 4, 1}},
        Alignment{"axis=0", {1, 3, 1}, {3, 1, 1}}, Alignment{"axis_str=C", {3}, {3, 1, 1}},
        Alignment{"axis_str=C order=NHWC", {5}, {5}}, Alignment{"", {1, 1, 1, 1, 1}, {}}}) {
    CheckBoth({std::string("Mul broadcast=1 ") + test.args,
               {random.Values(a), random.Values(test.b)},
               [&](const Arrays& in) {
                 return Arrays{Combine("Mul", in[0], Array(test.as_numpy, in[1].values), a)};
               }});
  }
}

// Y, dA and dB for a gradient of ones.
std::vector<Tensor> WithGradients(const std::string& line, const Tensor& a, const Tensor& b) {
  Workspace workspace;
  workspace.FeedBlob("A", a);
  workspace.FeedBlob("B", b);
  NetDef net = Net({line});
  const GradientMap gradients = AddGradientOperators(net, {"Y"});
  workspace.RunNetOnce(net);
  return {workspace.FetchBlob("Y"), workspace.FetchBlob(gradients.at("A")),
          workspace.FetchBlob(gradients.at("B"))};
}

TEST(Binary, LegacyDivHasBothGradients) {
  EXPECT_EQ(
      WithGradients("Div A,B -> Y broadcast=1", Floats({2, 2}, {2, 4, 6, 8}), Floats({2}, {2, 4})),
      (std::vector{Floats({2, 2}, {1, 1, 3, 2}), Floats({2, 2}, {.5, .25, .5, .25}),
                   Floats({2}, {-2, -.75})}));
}

TEST(Binary, OneElementBroadcastsWithoutTheArgument) {
  EXPECT_EQ(WithGradients("Mul A,B -> Y", Floats({2, 3}, {1, 2, 3, 4, 5, 6}), Floats({1}, {.5})),
            (std::vector{Floats({2, 3}, {.5, 1, 1.5, 2, 2.5, 3}),
                         Floats({2, 3}, std::vector(6, .5F)), Floats({1}, {21})}));
}

TEST(Binary, LegacyAxisIsNotTheLast) {
  const std::vector<Tensor> results =
      WithGradients("Mul A,B -> Y broadcast=1 axis=1", Floats({2, 2, 2}, {0, 1, 2, 3, 4, 5, 6, 7}),
                    Floats({2}, {10, 100}));
  EXPECT_EQ(results[0], Floats({2, 2, 2}, {0, 10, 200, 300, 40, 50, 600, 700}));
  EXPECT_EQ(results[2], Floats({2}, {10, 18}));
}

TEST(Binary, MulGradientOverDcOnBothPaths) {
  for (const int fast : {0, 1}) {
    Workspace workspace;
    workspace.FeedBlob("dC", Floats({2, 2}, {1, 2, 3, 4}));
    workspace.FeedBlob("A", Floats({2, 2}, {5, 6, 7, 8}));
    workspace.FeedBlob("B", Floats({2}, {10, 100}));
    workspace.RunOperatorOnce(Op(fmt::format(
        "MulGradient dC,A,B -> dC,dB broadcast=1 axis=1 allow_broadcast_fastpath={}", fast)));
    EXPECT_EQ(workspace.FetchBlob("dC"), Floats({2, 2}, {10, 200, 30, 400}));
    EXPECT_EQ(workspace.FetchBlob("dB"), Floats({2}, {26, 44}));
  }
}

TEST(Binary, GradientMayOverwriteDcWithAnotherShape) {
  Workspace workspace;
  workspace.FeedBlob("dC", Floats({2, 2}, {1, 2, 3, 4}));
  workspace.FeedBlob("B", Floats({2}, {10, 100}));
  workspace.RunOperatorOnce(Op("MulGradient dC,dC,B -> dA,dC"));
  EXPECT_EQ(workspace.FetchBlob("dA"), Floats({2, 2}, {10, 200, 30, 400}));
  EXPECT_EQ(workspace.FetchBlob("dC"), Floats({2}, {10, 20}));
}

TEST(Binary, TheProfileNamesThePath) {
  const auto kernel = [](const std::string& args, const Shape& a, const Shape& b) {
    Workspace workspace;
    workspace.FeedBlob("dC", Zeros({4, 5, 6}));
    workspace.FeedBlob("A", Zeros(a));
    workspace.FeedBlob("B", Zeros(b));
    workspace.CreateNet(Net({"MulGradient dC,A,B -> dA,dB " + args}));
    return workspace.BenchmarkNet("net", {.warmup = 0, .iterations = 1}).operators[0].kernel;
  };
  const Shape full = {4, 5, 6};
  EXPECT_EQ(kernel("", full, {6}), OnGpu() ? "fused columns" : "fused per-column");
  EXPECT_EQ(kernel("", {4, 5, 1}, full), OnGpu() ? "fused rows" : "fused per-row");
  EXPECT_EQ(kernel("", full, {5, 1}), OnGpu() ? "fused rows" : "fused per-channel");
  EXPECT_EQ(kernel("", {1}, full), OnGpu() ? "fused rows" : "fused scalar");
  EXPECT_EQ(kernel("allow_broadcast_fastpath=0", full, {6}), "general");
  EXPECT_EQ(kernel("", {4, 5, 1}, {6}), "general");
}

TEST(Binary, IntegersWrapAndNeverTrap) {
  constexpr int32_t kLowest = std::numeric_limits<int32_t>::min();
  ForEachSimdTarget([&] {
    Workspace workspace;
    workspace.FeedBlob("A", Tensor::Of<int32_t>({2}, {kLowest, -7}));
    workspace.FeedBlob("B", Tensor::Of<int32_t>({2}, {-1, 2}));
    workspace.RunNetOnce(Net({"Div A,B -> quotient", "Add A,B -> sum"}));
    EXPECT_EQ(workspace.FetchBlob("quotient"), Tensor::Of<int32_t>({2}, {kLowest, -3}));
    EXPECT_EQ(workspace.FetchBlob("sum"), Tensor::Of<int32_t>({2}, {-(kLowest + 1), -5}));
  });
}

TEST(Binary, Errors) {
  const TensorSpec ints(DType::kInt32, {3});
  EXPECT_TRUE(Rejects("Div A,B -> C", {ints, ints}, {"op 0 (Div -> C)", "division by zero"}));
  EXPECT_TRUE(Rejects("Add A,B -> C", {F32({3}), ints}, {"differ in type"}));
  EXPECT_TRUE(
      Rejects("Add A,B -> C", {F32({2, 3}), F32({2})}, {"'A' float32[2, 3]", "'B' float32[2]"}));
  EXPECT_TRUE(Rejects("Add A,B -> A", {F32({3}), F32({2, 3})}, {"in place"}));
  EXPECT_TRUE(Rejects("Add A,B -> C broadcast=1", {F32({3}), F32({2, 3})}, {"more axes"}));
  EXPECT_TRUE(
      Rejects("Add A,B -> C broadcast=1", {F32({2, 3, 4}), F32({2, 1, 4})}, {"does not match"}));
  EXPECT_TRUE(Rejects("Add A,B -> C broadcast=1 axis=9", {F32({2, 3}), F32({3})}, {"axis 9"}));
  EXPECT_TRUE(
      Rejects("Add A,B -> C broadcast=1 axis=1 axis_str=C", {F32({2, 3}), F32({3})}, {"both"}));
  EXPECT_TRUE(Rejects("MulGradient dC,A,B -> dA,dB", {F32({3}), F32({2, 3}), F32({3})},
                      {"'dC'", "[2, 3]"}));
}

}  // namespace
}  // namespace doppio::test
