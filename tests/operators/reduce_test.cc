#include <cmath>

#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

constexpr std::array kReductions = {"Sum", "Mean", "Max", "Min"};
constexpr double kInfinity = std::numeric_limits<double>::infinity();

Shape Kept(Shape shape, const Index& axes) {
  for (const int64_t axis : axes) shape = shape.With(shape.Axis(axis), 1);
  return shape;
}

double Share(const std::string& kind, const Array& x, const Array& y) {
  return kind == "Mean"
             ? static_cast<double>(y.values.size()) / static_cast<double>(x.values.size())
             : 1;
}

Array Reduced(const std::string& kind, const Array& x, const Index& axes) {
  Array y(Kept(x.shape, axes), x.dtype);
  std::fill(y.values.begin(), y.values.end(),
            kind == "Max"   ? -kInfinity
            : kind == "Min" ? kInfinity
                            : 0);
  ForEachIndex(x.shape, [&](const Index& i) {
    if (kind == "Sum" || kind == "Mean") {
      y[i] += x[i] * Share(kind, x, y);
    } else if (std::isnan(x[i]) || (kind == "Max" ? x[i] > y[i] : x[i] < y[i])) {
      y[i] = x[i];
    }
  });
  return y;
}

OperatorCase Case(const std::string& kind, const Array& x, const Index& axes) {
  return {fmt::format("Reduce{} axes={}", kind, List(axes)),
          {x},
          [=](const Arrays& in) { return Arrays{Reduced(kind, in[0], axes)}; },
          1e-5};
}

void CheckGradientOperator(const std::string& kind, const Array& x, const Index& axes,
                           Random& random) {
  const Array y = Reduced(kind, x, axes);
  const Array dy = random.Values(y.shape, y.dtype);
  Array dx(x.shape, x.dtype);
  ForEachIndex(x.shape, [&](const Index& i) {
    if (kind == "Sum" || kind == "Mean" || x[i] == y[i]) dx[i] = dy[i] * Share(kind, x, y);
  });
  CheckForward({fmt::format("Reduce{}Gradient axes={}", kind, List(axes)),
                {dy, x, y},
                [&](const Arrays&) { return Arrays{dx}; }});
}

TEST(Reduce, RandomAxes) {
  Random random;
  for (int round = 0; round < 160; ++round) {
    const std::string kind = kReductions[round % 4];
    Shape shape;
    Index axes;
    const int64_t rank = random.Between(1, 6);
    for (int64_t axis = 0; axis < rank; ++axis) {
      shape = shape.Append({random.Between(1, axis == rank - 1 ? 80 : 4)});
      if (random.Coin() || (axis == rank - 1 && axes.empty())) {
        axes.insert(axes.begin(), random.Coin() ? axis : axis - rank);
      }
    }
    const DType dtype = std::array{DType::kFloat32, DType::kFloat64, DType::kInt32,
                                   DType::kInt64}[random.Between(0, kind == "Mean" ? 1 : 3)];
    const Array x = random.Values(shape, dtype);
    CheckForward(Case(kind, x, axes));
    if (dtype == DType::kInt32 || dtype == DType::kInt64) continue;
    CheckGradientOperator(kind, x, axes, random);
    CheckGradient(Case(kind, random.Distinct(shape), axes));
  }
}

// Each shape is cut into tasks in another way.
TEST(Reduce, LargeEnoughToBeSplit) {
  Random random;
  for (const auto& [shape, axes] :
       std::vector<std::pair<Shape, Index>>{{{70001}, {0}},
                                            {{3, 30011}, {1}},
                                            {{30011, 3}, {0}},
                                            {{2, 35003}, {0}},
                                            {{35003, 2}, {1}},
                                            {{43, 3, 601}, {0, 2}},
                                            {{3, 601, 43}, {1}},
                                            {{2, 2, 20011}, {0, 2}},
                                            {{5, 7, 9, 3, 11, 7}, {0, 2, 4}}}) {
    const Array x = random.Values(shape);
    CheckForward(Case("Sum", x, axes));
    CheckForward(Case("Min", x, axes));
    CheckForward(Case("Sum", random.Values(shape, DType::kInt32), axes));
    CheckGradientOperator("Max", x, axes, random);
  }
}

TEST(Reduce, DefaultsToAllAxesAndKeepsThem) {
  const Array x({2, 1, 2}, {1, 2, 3, 4});
  const auto gives = [](const Array& y) { return [=](const Arrays&) { return Arrays{y}; }; };
  CheckForward({"ReduceSum", {x}, gives(Array({1, 1, 1}, std::vector{10.0}))});
  CheckForward({"ReduceSum keepdims=0", {x}, gives(Array({}, std::vector{10.0}))});
  CheckForward({"ReduceMax axes=[0] keepdims=0", {x}, gives(Array({1, 2}, {3, 4}))});
  CheckForward({"ReduceMean", {Array({}, std::vector{7.0})}, gives(Array({}, std::vector{7.0}))});
}

TEST(Reduce, EmptyTensors) {
  Random random;
  CheckBoth(Case("Sum", Array({3, 0}), {1}));
  CheckBoth(Case("Mean", Array({3, 0}), {1}));
  CheckBoth(Case("Max", Array({3, 0}), {0}));
  CheckForward({"ReduceMax", {Array({0})}, [](const Arrays&) {
                  return Arrays{
                      Array({1}, std::vector<double>{std::numeric_limits<float>::lowest()})};
                }});
}

TEST(Reduce, NanAndInfinityReachTheResult) {
  Random random;
  Array x = random.Values({5, 70});
  x[{1, 3}] = x[{2, 69}] = std::nan("");
  for (int64_t i = 0; i < 70; ++i) x[{4, i}] = -kInfinity;
  for (const char* kind : kReductions) {
    for (const int64_t axis : {0, 1}) CheckForward(Case(kind, x, {axis}));
  }
}

TEST(Reduce, EveryTieGetsTheWholeGradient) {
  Random random;
  CheckGradientOperator("Max", Array({2, 3}, {5, 1, 5, 2, 2, 2}), {1}, random);
  CheckGradientOperator("Min", Array({2, 3}, {5, 1, 5, 5, 2, 2}), {0}, random);
}

TEST(Reduce, MeansStayAccurateAtAnyLengthAndAlongAnyAxis) {
  constexpr int64_t kLong = 4194304;
  for (const auto& [shape, axes] : std::vector<std::pair<Index, Index>>{
           {{1, 1, 2, kLong}, {3}}, {{kLong, 2}, {0}}, {{kLong / 4, 2, 3}, {0, 2}}}) {
    Workspace workspace;
    workspace.RunOperatorOnce(Op("ConstantFill -> X value=0.1 shape=" + List(shape)));
    const OperatorDef mean = Op("ReduceMean X -> Y axes=" + List(axes));
    ForEachSimdTarget([&] {
      workspace.RunOperatorOnce(mean);
      ASSERT_EQ(workspace.PeekBlob("Y").shape().elements(), 2);
      for (const float y : workspace.PeekBlob("Y").values<float>()) EXPECT_NEAR(y, 0.1, 1e-7);
    });
  }
}

TEST(Reduce, TheThreadCountChangesNoBit) {
  Workspace workspace;
  workspace.FeedBlob("X", Random().Values({301, 7, 101}).ToTensor());
  for (const char* axes : {"[0]", "[0,2]", "[0,1,2]"}) {
    std::vector<Tensor> results;
    for (const int threads : {1, 2, 5}) {
      workspace.SetThreads(threads);
      workspace.RunOperatorOnce(Op(std::string("ReduceSum X -> Y axes=") + axes));
      results.push_back(workspace.FetchBlob("Y"));
    }
    EXPECT_EQ(results, std::vector(3, results[0]));
  }
}

TEST(Reduce, SumElements) {
  Random random;
  for (const Shape& shape : {Shape{3, 37}, Shape{1, 1}, Shape{0, 2}}) {
    for (const bool average : {false, true}) {
      CheckBoth(
          {fmt::format("SumElements average={:d}", average),
           {random.Values(shape)},
           [=](const Arrays& in) {
             return Arrays{Array({}, Reduced(average ? "Mean" : "Sum", in[0], {0, 1}).values)};
           },
           1e-5});
    }
  }
}

TEST(Reduce, Errors) {
  EXPECT_TRUE(
      Rejects("ReduceSum X -> Y axes=[2]", {F32({2, 3})}, {"'X' float32[2, 3] has no axis 2"}));
  EXPECT_TRUE(Rejects("ReduceSum X -> Y axes=[1,-1]", {F32({2, 3})}, {"axis 1 twice"}));
  EXPECT_TRUE(Rejects("ReduceMean X -> Y", {{DType::kInt32, {2}}}, {"int32", "float32, float64"}));
  EXPECT_TRUE(Rejects("ReduceMaxGradient dY,X,Y -> dX axes=[0]", {F32({2}), F32({2, 3}), F32({3})},
                      {"'dY'"}));
}

}  // namespace
}  // namespace doppio::test
