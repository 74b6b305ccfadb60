#include <cmath>

#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

int64_t LabelOf(const Array& labels, const Index& i) {
  return static_cast<int64_t>(labels.values[i[0]]);
}

TEST(Loss, SoftmaxWithLoss) {
  Random random;
  for (const Shape& shape : {Shape{5, 19}, Shape{1, 1}, Shape{0, 3}}) {
    const Shape column = shape.With(1, 1);
    for (const bool soft : {false, true}) {
      for (const bool weighted : {false, true}) {
        const Array sizes = random.Positive(shape);
        const Array totals = SumTo(shape, column, [&](const Index& i) { return sizes[i]; });
        Arrays inputs = {
            random.Values(shape),
            soft ? Tabulate(shape, [&](const Index& i) { return sizes[i] / totals[i]; })
                 : random.Below(shape[1], {shape[0]}, weighted ? DType::kInt64 : DType::kInt32)};
        if (weighted) inputs.push_back(random.Positive({shape[0]}));
        CheckBoth({fmt::format("SoftmaxWithLoss scale=2 label_prob={:d}", soft),
                   inputs,
                   [&](const Arrays& in) {
                     const Array sums =
                         SumTo(shape, column, [&](const Index& i) { return std::exp(in[0][i]); });
                     const Array p = Tabulate(
                         shape, [&](const Index& i) { return std::exp(in[0][i]) / sums[i]; });
                     const auto weight = [&](const Index& i) {
                       return weighted ? in[2].values[i[0]] : 1;
                     };
                     const double total = SumTo(column, {}, weight).values[0];
                     return Arrays{p, SumTo(shape, {}, [&](const Index& i) {
                                     return -2 * weight(i) / total * std::log(p[i]) *
                                            (soft ? in[1][i] : LabelOf(in[1], i) == i[1]);
                                   })};
                   },
                   1e-6,
                   {1, 2}});
      }
    }
  }
  EXPECT_EQ(Results("SoftmaxWithLoss", {Floats({1, 2}, {500, -500}), Tensor::Of<int32_t>({1}, {1})},
                    2)[1],
            Floats({}, {1000}));
  const auto with_labels = [](const std::vector<float>& labels) {
    return [=] {
      Results("SoftmaxWithLoss label_prob=1", {Zeros({1, 2}), Floats({1, 2}, labels)}, 2);
    };
  };
  EXPECT_TRUE(Throws(with_labels({1, 1}), {"row 0", "sum to 2"}));
  EXPECT_TRUE(Throws(with_labels({2, -1}), {"one is -1"}));
  EXPECT_TRUE(
      Rejects("SoftmaxWithLoss X,L -> P,Y", {F32({2, 3}), F32({2})}, {"'L'", "label_prob"}));
}

TEST(Loss, LabelCrossEntropy) {
  Random random;
  for (const int64_t rows : {7, 0}) {
    CheckBoth({"LabelCrossEntropy",
               {random.Positive({rows, 3}), random.Below(3, {rows, 1})},
               Giving([&](const Arrays& in) {
                 return Tabulate({rows}, [&](const Index& i) {
                   return -std::log(in[0][{i[0], LabelOf(in[1], i)}]);
                 });
               })});
  }
}

TEST(Loss, Accuracy) {
  const Tensor scores = Floats({4, 3}, {3, 2, 1, 1, 1, 1, 0, 1, 2, std::nanf(""), 0, 0});
  const Tensor labels = Tensor::Of<int32_t>({4}, {0, 1, 0, 0});
  for (const int k : {1, 2, 3})
    EXPECT_EQ(Results(fmt::format("Accuracy top_k={}", k), {scores, labels})[0],
              Floats({}, {0.25F * k}));
  EXPECT_EQ(Results("Accuracy", {Zeros({0, 3}), Tensor(DType::kInt32, {0})})[0], Zeros({}));
  EXPECT_TRUE(Throws(
      [&] {
        Results("Accuracy", {Zeros({1, 3}), Tensor::Of<int32_t>({1}, {3})});
      },
      {"label 3", "3 classes"}));
}

TEST(Loss, OfPairs) {
  Random random;
  for (const Shape& shape : {Shape{5, 37}, Shape{19, 1}, Shape{0, 3}}) {
    const auto check = [&](const std::string& op, const std::vector<size_t>& constant,
                           const std::function<double(double, double)>& term) {
      CheckBoth({op,
                 {random.Values(shape), random.Values(shape)},
                 Giving([&](const Arrays& in) {
                   return Reshaped(SumTo(shape, shape.With(1, 1),
                                         [&](const Index& i) { return term(in[0][i], in[1][i]); }),
                                   {shape[0]});
                 }),
                 1e-6,
                 constant});
    };
    check("DotProduct", {}, std::multiplies());
    check("SquaredL2Distance", {}, [](double a, double b) { return (a - b) * (a - b) / 2; });
    const auto log_p = [n = static_cast<double>(shape[1])](double x) {
      return -std::log1p(std::exp(-x)) / n;
    };
    const std::string op = "SigmoidCrossEntropyWithLogits";
    check(op, {1}, [&](double x, double t) { return -t * log_p(x) - (1 - t) * log_p(-x); });
    check(op + " log_D_trick=1", {1}, [&](double x, double t) { return (1 - 2 * t) * log_p(x); });
    check(op + " unjoined_lr_loss=1", {1}, [&](double x, double t) {
      return (t - 1) * log_p(-x) - t * x / static_cast<double>(shape[1]);
    });
  }
  CheckBoth({"AveragedLoss", {random.Values({10})}, Giving([](const Arrays& in) {
               return SumTo({10}, {}, [&](const Index& i) { return in[0][i] / 10; });
             })});
}

TEST(Loss, SumsAndMeansOfTheFirstOrLastAxes) {
  Random random;
  const Shape shape = {2, 3, 19};
  for (const bool front : {false, true}) {
    for (const bool mean : {false, true}) {
      for (const bool limited : {false, true}) {
        const Shape kept = front ? Shape{1, 1, 19} : Shape{2, 1, 1};
        const int64_t length = front ? 6 : 57;
        Arrays inputs = {random.Values(shape)};
        if (limited) inputs.push_back(random.Below(length + 1, {kept.elements()}));
        CheckBoth({fmt::format("Reduce{}{} num_reduce_dim=2", front ? "Front" : "Back",
                               mean ? "Mean" : "Sum"),
                   inputs, Giving([&](const Arrays& in) {
                     return Reshaped(SumTo(shape, kept,
                                           [&](const Index& i) {
                                             const double count = limited
                                                                      ? Reshaped(in[1], kept)[i]
                                                                      : static_cast<double>(length);
                                             const int64_t position =
                                                 front ? i[0] * 3 + i[1] : i[1] * 19 + i[2];
                                             return static_cast<double>(position) < count
                                                        ? in[0][i] / (mean ? count : 1)
                                                        : 0;
                                           }),
                                     {kept.elements()});
                   })});
      }
    }
  }
}

}  // namespace
}  // namespace doppio::test
