// Operators that run along any axis: running totals, products and softmax.
#include <cmath>
#include <numeric>

#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

// `value` is given the row along `axis` that an element lies in, and its position there.
auto AlongRows(int axis, const std::function<double(std::span<const double>, int64_t)>& value) {
  return Giving([=](const Arrays& in) {
    const auto element = [&](const Index& at) {
      std::vector<double> row;
      Index i = at;
      for (i[axis] = 0; i[axis] < in[0].shape[axis]; ++i[axis]) row.push_back(in[0][i]);
      return value(row, at[axis]);
    };
    return Tabulate(in[0].shape, element, in[0].dtype);
  });
}

double SumOfRow(std::span<const double> row) { return std::reduce(row.begin(), row.end()); }

double ProductOfRow(std::span<const double> row) {
  return std::reduce(row.begin(), row.end(), 1.0, std::multiplies());
}

double LogSumExpOfRow(std::span<const double> row) {
  double sum = 0;
  for (const double x : row) sum += std::exp(x);
  return std::log(sum);
}

TEST(ReduceRows, RunningTotals) {
  using Total = double (*)(std::span<const double>);
  const std::vector<std::tuple<std::string, Total, DType>> totals = {
      {"CumSum", SumOfRow, DType::kFloat32},
      {"CumSum", SumOfRow, DType::kInt64},
      {"CumProd", ProductOfRow, DType::kFloat64},
      {"CumProd", ProductOfRow, DType::kInt32},
      {"LogCumSumExp", LogSumExpOfRow, DType::kFloat32}};
  Random random;
  for (const auto& [type, total, dtype] : totals) {
    for (int form = 0; form < 12; ++form) {
      const int axis = form % 3;
      const int exclusive = form / 3 % 2;
      const int reverse = form / 6;
      const auto value = [=, total = total](std::span<const double> row, int64_t i) {
        return total(reverse != 0 ? row.subspan(i + exclusive) : row.first(i + 1 - exclusive));
      };
      CheckForward(
          {fmt::format("{} axis={} exclusive={} reverse={}", type, axis, exclusive, reverse),
           {random.Values({3, form == 0 ? 0 : 5, 7}, dtype)},
           AlongRows(axis, value)});
    }
  }
}

TEST(ReduceRows, LogCumSumExpDoesNotOverflow) {
  ExpectNear(
      Results("LogCumSumExp", {Floats({6}, {-INFINITY, 1000, 1000, INFINITY, INFINITY, NAN})})[0],
      {{6}, {-INFINITY, 1000, 1000 + std::log(2), INFINITY, INFINITY, NAN}});
}

TEST(ReduceRows, Products) {
  Random random;
  const auto check = [&](const std::string& axes, const Shape& from, const Shape& to, DType dtype) {
    CheckForward({"ReduceProd " + axes, {random.Values(from, dtype)}, Giving([=](const Arrays& in) {
                    Array y(to, std::vector<double>(to.elements(), 1), dtype);
                    ForEachIndex(from, [&](const Index& i) { y[i] *= in[0][i]; });
                    return y;
                  })});
  };
  for (const DType dtype : {DType::kFloat32, DType::kInt64}) {
    check("axes=[0,2]", {2, 5, 3, 7}, {1, 5, 1, 7}, dtype);
    check("axes=[1]", {20011, 3}, {20011, 1}, dtype);
    check("axes=[1]", {2, 0, 3}, {2, 1, 3}, dtype);
    check("keepdims=0", {5}, {}, dtype);
    check("noop_with_empty_axes=1", {5}, {5}, dtype);
  }
}

TEST(ReduceRows, AxesAsAnInputAndEmptyExtremes) {
  const Tensor x = Floats({2, 2}, {1, 2, 3, 4});
  EXPECT_EQ(Results("ReduceSum", {x, Tensor::Of<int64_t>({1}, {-1})})[0], Floats({2, 1}, {3, 7}));
  EXPECT_EQ(Results("ReduceSum noop_with_empty_axes=1", {x, Tensor(DType::kInt32, {0})})[0], x);
  EXPECT_EQ(Results("ReduceMax infinite_if_empty=1", {Zeros({0})})[0], Floats({1}, {-INFINITY}));
  EXPECT_EQ(Results("ReduceMin infinite_if_empty=1", {Zeros({0})})[0], Floats({1}, {INFINITY}));
}

TEST(ReduceRows, LastPositionOfAnExtreme) {
  const Tensor x = Floats({3, 2}, {5, NAN, 5, NAN, 1, 9});
  EXPECT_EQ(Results("ArgMax axis=0 select_last_index=1", {x})[0],
            Tensor::Of<int64_t>({1, 2}, {1, 1}));
}

TEST(SoftmaxRows, AlongEachAxis) {
  const auto logarithm = [](std::span<const double> row, int64_t i) {
    return row[i] - LogSumExpOfRow(row);
  };
  const auto share = [=](std::span<const double> row, int64_t i) {
    return std::exp(logarithm(row, i));
  };
  Random random;
  for (const Shape& shape : {Shape{3, 5, 19}, Shape{2, 0, 3}}) {
    for (int axis = 0; axis < 3; ++axis) {
      Array x = random.Values(shape);
      if (shape[0] == 3) {
        x.values[7] = NAN;
        x.values[200] = -INFINITY;
      }
      const std::string args = fmt::format(" single_axis=1 axis={}", axis);
      CheckForward({"Softmax" + args, {x}, AlongRows(axis, share)});
      CheckForward({"LogSoftmax" + args, {x}, AlongRows(axis, logarithm)});
    }
  }
  CheckForward({"Softmax single_axis=1", {random.Values({61, 3, 331})}, AlongRows(1, share)});
  CheckGradient({"Softmax single_axis=1", {random.Values({3, 5})}, AlongRows(1, share)});
  EXPECT_TRUE(Rejects("SoftmaxGradient Y,dY -> dX single_axis=1 axis=0", {F32({2, 3}), F32({2, 3})},
                      {"only the last axis"}));
}

TEST(SoftmaxRows, LargeLogitsKeepTheirDigits) {
  ExpectNear(Results("LogSoftmax", {Floats({1, 3}, {1e6F, 1e6F, 1e6F - 4})})[0],
             Tabulate({1, 3}, [](const Index& i) {
               return (i[1] == 2 ? -4 : 0) - std::log(2 + std::exp(-4));
             }));
}

}  // namespace
}  // namespace doppio::test
