#include <cmath>
#include <numeric>

#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

const std::vector<Shape> kMatrices = {{1, 1},    {37, 3},    {19, 30}, {5, 47}, {17, 64},
                                      {2, 2501}, {1201, 33}, {0, 4},   {4, 0}};
const std::vector<Shape> kImages = {{3, 5},          {2, 7, 19},      {2, 3, 5, 21},
                                    {1, 2, 3, 4, 5}, {2, 37, 23, 29}, {0, 3, 2, 2}};

auto SoftmaxOver(int64_t columns) {
  return [=](const Arrays& in) {
    Array y = in[0];
    for (auto row = y.values.begin(); row != y.values.end(); row += columns) {
      const double maximum = *std::max_element(row, row + columns);
      std::for_each(row, row + columns, [&](double& value) { value = std::exp(value - maximum); });
      const double sum = std::accumulate(row, row + columns, 0.0);
      std::for_each(row, row + columns, [&](double& value) { value /= sum; });
    }
    return Arrays{y};
  };
}

TEST(Softmax, Rows) {
  Random random;
  for (const Shape& shape : kMatrices)
    CheckBoth({"Softmax", {random.Values(shape)}, SoftmaxOver(shape[1])});
}

TEST(Softmax, TheTrailingAxesFormOneRow) {
  const Array x = Random().Values({2, 3, 4});
  CheckBoth({"Softmax", {x}, SoftmaxOver(12)});
  CheckBoth({"Softmax axis=-1", {x}, SoftmaxOver(4)});
  CheckBoth({"Softmax axis=0", {x}, SoftmaxOver(24)});
}

TEST(Softmax, ExtremeLogits) {
  const double nan = std::nan("");
  const double inf = HUGE_VAL;
  const Array rows({6, 3}, {1e30, 1e30, -1e30, -500, -501, -700, 0, -inf, 1, -inf, -inf, -inf, 0,
                            nan, 1, inf, 0, 1});
  CheckForward({"Softmax", {rows}, SoftmaxOver(3)});
  Array many({8, 6, 3});  // Enough of them for the kernel that has one in each lane.
  ForEachIndex(many.shape, [&](const Index& i) { many[i] = rows[i]; });
  CheckForward({"Softmax axis=2", {many}, SoftmaxOver(3)});
}

TEST(Softmax, SmallProbabilitiesKeepTheirDigits) {
  Array x({1, 80});
  std::iota(x.values.begin(), x.values.end(), -40);
  const Array expected = SoftmaxOver(80)({x})[0];
  ForEachSimdTarget([&] {
    Workspace workspace;
    workspace.FeedBlob("X", x.ToTensor());
    workspace.RunOperatorOnce(Op("Softmax X -> Y"));
    const Array y(workspace.PeekBlob("Y"));
    for (size_t i = 0; i < y.values.size(); ++i)
      EXPECT_NEAR(y.values[i] / expected.values[i], 1, 1e-6);
  });
}

TEST(Softmax, GradientOperator) {
  Random random;
  for (const Shape& shape : kMatrices) {
    const Array y = SoftmaxOver(shape[1])({random.Values(shape)})[0];
    const Array dy = random.Values(shape);
    Array dots({shape[0], 1});
    Array dx(shape);
    ForEachIndex(shape, [&](const Index& i) { dots[i] += y[i] * dy[i]; });
    ForEachIndex(shape, [&](const Index& i) { dx[i] = y[i] * (dy[i] - dots[i]); });
    CheckForward({"SoftmaxGradient", {y, dy}, [&](const Arrays&) { return Arrays{dx}; }});
  }
}

TEST(SpatialBN, Inference) {
  Random random;
  for (const Shape& shape : kImages) {
    for (const bool last : {false, true}) {
      const int axis = last ? shape.rank() - 1 : 1;
      Arrays inputs = {random.Values(shape)};
      for (int i = 0; i < 4; ++i) inputs.push_back(random.Values({shape[axis]}));
      for (double& variance : inputs[4].values) variance = std::abs(variance);
      CheckBoth({fmt::format("SpatialBN is_test=1 epsilon=0.25 order={}", last ? "NHWC" : "NCHW"),
                 inputs,
                 [&](const Arrays& in) {
                   Array y(shape);
                   ForEachIndex(shape, [&](const Index& i) {
                     const Index c = {i[axis]};
                     y[i] =
                         (in[0][i] - in[3][c]) / std::sqrt(in[4][c] + 0.25) * in[1][c] + in[2][c];
                   });
                   return Arrays{y};
                 },
                 1e-6,
                 {3, 4}});
    }
  }
}

struct LrnArgs {
  int64_t size;
  double alpha;
  double beta;
  double bias;
};

OperatorCase LrnCase(const Array& input, LrnArgs args, bool last, size_t outputs) {
  const auto reference = [=](const Arrays& in) {
    const Array& x = in[0];
    const int axis = last ? x.shape.rank() - 1 : 1;
    Arrays results(2, Array(x.shape));
    ForEachIndex(x.shape, [&](const Index& i) {
      double squares = 0;
      Index j = i;
      for (j[axis] = i[axis] - args.size / 2; j[axis] <= i[axis] + args.size / 2; ++j[axis]) {
        if (j[axis] >= 0 && j[axis] < x.shape[axis]) squares += x[j] * x[j];
      }
      results[1][i] = args.bias + args.alpha / static_cast<double>(args.size) * squares;
      results[0][i] = x[i] * std::pow(results[1][i], -args.beta);
    });
    return outputs == 2 ? results : Arrays{results[0]};
  };
  return {fmt::format("LRN size={} alpha={:f} beta={:f} bias={:f} order={}", args.size, args.alpha,
                      args.beta, args.bias, last ? "NHWC" : "NCHW"),
          {input},
          reference};
}

TEST(LRN, AcrossChannels) {
  Random random;
  for (const Shape& shape : kImages) {
    for (const bool last : {false, true}) {
      CheckForward(LrnCase(random.Values(shape), {5, 0.5, 0.75, 1}, last, 2));
      if (shape.elements() < 2000)
        CheckGradient(LrnCase(random.Values(shape), {3, 0.5, 0.75, 1}, last, 1));
      CheckBoth(LrnCase(random.Values(shape), {9, 2, 1.25, 2}, last, 1));
    }
  }
}

TEST(LRN, ScalesOutsideTheRangeOfTheFastPower) {
  const Array x({1, 1, 1, 4}, {0, 1, HUGE_VAL, std::nan("")});
  CheckForward(LrnCase(x, {1, 1, 0.5, 0}, false, 2));
  CheckForward(LrnCase(x, {1, 1, 0.75, 0}, false, 2));
}

TEST(Norm, Errors) {
  const TensorSpec x = F32({1, 3, 2, 2});
  const TensorSpec c = F32({3});
  EXPECT_TRUE(Rejects("Softmax X -> Y", {c}, {"has no axis 1"}));
  EXPECT_TRUE(Rejects("SpatialBN X,s,b,m,v -> Y", {x, c, c, c, c}, {"1 output with is_test=1"}));
  EXPECT_TRUE(
      Rejects("SpatialBN X,s,b,m,v -> Y is_test=1", {x, c, c, F32({2}), c}, {"'m'", "3 channels"}));
  EXPECT_TRUE(Rejects("LRN X -> Y size=4 alpha=1 beta=1", {x}, {"odd"}));
  EXPECT_TRUE(Rejects("LRN X -> Y size=3", {x}, {"alpha"}));
}

}  // namespace
}  // namespace doppio::test
