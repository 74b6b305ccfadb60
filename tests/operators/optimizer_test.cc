#include <cmath>
#include <numeric>

#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

using Values = std::vector<double>;
// From one element of each input to one of each output.
using Rule = std::function<Values(const Values&)>;

Values Momentum(const Values& in, bool nesterov) {
  const double moment = 0.75 * in[1] + in[2] * in[0];
  const double step = nesterov ? 1.75 * moment - 0.75 * in[1] : moment;
  return {step, moment, in[3] - step};
}

constexpr const char* kAdagradArgs = " epsilon=0.125 decay=0.75 weight_decay=0.5";
Values Adagrad(const Values& in) {
  const double gradient = in[2] + 0.5 * in[0];
  const double squares = 0.75 * in[1] + gradient * gradient;
  const double rate = in[3] / (std::sqrt(squares) + 0.125);
  return {in[0] + rate * gradient, squares, rate, rate * gradient};
}

constexpr const char* kAdamArgs = " epsilon=0.125 beta1=0.5 beta2=0.75";
Values Adam(const Values& in) {
  const double mean = (in[1] + in[3]) / 2;
  const double squares = 0.75 * in[2] + 0.25 * in[3] * in[3];
  const double direction = std::sqrt(1 - std::pow(0.75, in[5] + 1)) /
                           (1 - std::pow(0.5, in[5] + 1)) * mean / (std::sqrt(squares) + 0.125);
  return {in[0] + in[4] * direction, mean, squares, direction};
}

Values RmsProp(const Values& in) {
  const double squares = 0.75 * in[1] + 0.25 * in[0] * in[0];
  const double moment = 0.5 * in[2] + in[3] * in[0] / std::sqrt(squares + 0.125);
  return {moment, squares, moment};
}

constexpr const char* kAdadeltaArgs = " epsilon=0.125 decay=0.75";
Values Adadelta(const Values& in) {
  const double squares = 0.75 * in[1] + 0.25 * in[3] * in[3];
  const double step = std::sqrt(in[2] + 0.125) / std::sqrt(squares + 0.125) * in[3];
  return {in[0] + in[4] * step, squares, 0.75 * in[2] + 0.25 * step * step};
}

const Array kRate({1}, {-0.25});
const Array kIteration({1}, {2}, DType::kInt64);

TEST(Optimizer, Dense) {
  Random random;
  for (const Shape& shape : {Shape{3, 13}, Shape{0}}) {
    const auto check = [&](const std::string& op, const Arrays& inputs, size_t outputs,
                           const Rule& rule) {
      CheckForward({op, inputs, [&](const Arrays& in) {
                      Arrays out(outputs, Array(shape));
                      ForEachIndex(shape, [&](const Index& i) {
                        Values operands;
                        for (const Array& input : in) operands.push_back(input[i]);
                        for (size_t k = 0; k < outputs; ++k) out[k][i] = rule(operands)[k];
                      });
                      return out;
                    }});
    };
    const auto any = [&] { return random.Values(shape); };
    for (const bool nesterov : {false, true}) {
      check(fmt::format("MomentumSGDUpdate momentum=0.75 nesterov={:d}", nesterov),
            {any(), any(), kRate, any()}, 3,
            [&](const Values& in) { return Momentum(in, nesterov); });
    }
    for (const size_t outputs : {2, 4})
      check(std::string("Adagrad") + kAdagradArgs, {any(), random.Positive(shape), any(), kRate},
            outputs, Adagrad);
    for (const size_t outputs : {3, 4})
      check(std::string("Adam") + kAdamArgs,
            {any(), any(), random.Positive(shape), any(), kRate, kIteration}, outputs, Adam);
    check("MomentumSGD momentum=0.75", {any(), any(), kRate}, 2, [](const Values& in) {
      return Momentum({in[0], in[1], in[2], 0}, false);
    });
    check(std::string("Adadelta") + kAdadeltaArgs,
          {any(), random.Positive(shape), random.Positive(shape), any(), kRate}, 3, Adadelta);
    for (const double norm : {1, 8}) {
      check("ClipTensorByScaling threshold=4", {any(), Array({1}, {norm}), Array({1}, {0.5})}, 1,
            [](const Values& in) { return Values{in[0] * std::min(1.0, 2 / in[1])}; });
    }
    check("EnsureClipped min=-1 max=0.5", {any()}, 1,
          [](const Values& in) { return Values{std::clamp(in[0], -1.0, 0.5)}; });
    check("RmsProp decay=0.75 momentum=0.5 epsilon=0.125",
          {any(), random.Positive(shape), any(), kRate}, 3, RmsProp);
  }
}

TEST(Optimizer, SparseRowsAreUpdatedInOrder) {
  Random random;
  for (const Shape& slice : {Shape{9, 19}, Shape{0, 3}, Shape{300, 131}}) {
    const Shape table = slice.With(0, slice[0] / 2 + 1);
    const Array indices = random.Below(table[0], {slice[0]});
    // `outputs` are the inputs that they replace.
    const auto check = [&](const std::string& op, const Arrays& inputs,
                           const std::vector<size_t>& outputs, const Rule& rule) {
      CheckForward({op, inputs, [&](Arrays in) {
                      ForEachIndex(slice, [&](const Index& i) {
                        const Index row = {static_cast<int64_t>(indices.values[i[0]]), i[1]};
                        const auto element = [&](Array& array) -> double& {
                          return array[array.shape == table ? row : i];
                        };
                        Values operands;
                        for (Array& input : in) {
                          if (input.dtype != indices.dtype) operands.push_back(element(input));
                        }
                        for (size_t k = 0; k < outputs.size(); ++k)
                          element(in[outputs[k]]) = rule(operands)[k];
                      });
                      Arrays out;
                      for (const size_t input : outputs) out.push_back(in[input]);
                      return out;
                    }});
    };
    const Array any = random.Values(table);
    const Array positive = random.Positive(table);
    const Array gradient = random.Values(slice);
    check(std::string("SparseAdagrad") + kAdagradArgs, {any, positive, indices, gradient, kRate},
          {0, 1}, Adagrad);
    check(std::string("SparseAdam") + kAdamArgs,
          {any, random.Values(table), positive, indices, gradient, kRate, kIteration}, {0, 1, 2},
          Adam);
    check(std::string("SparseAdadelta") + kAdadeltaArgs,
          {any, positive, random.Positive(table), indices, gradient, kRate}, {0, 1, 2}, Adadelta);
    check("SparseLpRegularizer p=1 reg_lambda=0.25", {any, indices}, {0}, [](const Values& in) {
      return Values{std::copysign(std::max(std::abs(in[0]) - 0.25, 0.0), in[0])};
    });
    check("SparseMomentumSGDUpdate momentum=0.75", {gradient, positive, kRate, any, indices},
          {0, 1, 3}, [](const Values& in) { return Momentum(in, false); });
    check("ScatterWeightedSum",
          {any, Array({1}, {1}), indices, gradient, kRate, random.Values(slice), kRate}, {0},
          [](const Values& in) { return Values{in[0] + in[2] * in[3] + in[4] * in[5]}; });
  }
  const Tensor half = Floats({1}, {0.5});
  EXPECT_EQ(
      Results("ScatterWeightedSum", {Floats({2}, {8, 8}), half, Tensor::Of<int32_t>({2}, {1, 1}),
                                     Floats({2}, {2, 4}), half})[0],
      Floats({2}, {8, 5}));
}

// A row of each input that is updated or read, or all of one that has a single element.
using Rows = std::vector<std::span<double>>;

double MeanSquare(std::span<const double> row) {
  return std::inner_product(row.begin(), row.end(), row.begin(), 0.0) /
         static_cast<double>(row.size());
}

void FtrlOfRow(const Rows& row, std::span<const double> gradient) {
  for (size_t i = 0; i < gradient.size(); ++i) {
    double& n = row[1][2 * i];
    double& z = row[1][2 * i + 1];
    const double old = std::exchange(n, n + gradient[i] * gradient[i]);
    z += gradient[i] - (std::sqrt(n) - std::sqrt(old)) * 2 * row[0][i];
    row[0][i] = -std::copysign(std::max(std::abs(z) - 1, 0.0), z) / ((1 + std::sqrt(n)) * 2 + 0.25);
  }
}

TEST(Optimizer, RulesForWholeRows) {
  Random random;
  for (const Shape& slice : {Shape{9, 1}, Shape{0, 3}, Shape{300, 131}}) {
    const Shape table = slice.With(0, slice[0] / 2 + 2);
    const Array indices = random.Below(table[0], {slice[0]});
    const auto check = [&](const std::string& op, const Arrays& inputs, size_t outputs,
                           const std::function<void(const Rows&)>& rule) {
      const auto reference = [&](Arrays in) {
        for (int64_t position = 0; position < slice[0]; ++position) {
          Rows rows;
          for (Array& input : in) {
            const size_t width = input.shape.From(1).elements();
            const auto row = input.shape[0] == table[0]
                                 ? static_cast<size_t>(indices.values[position])
                             : input.shape[0] == slice[0] ? position
                                                          : 0;
            rows.push_back(std::span(input.values).subspan(row * width, width));
          }
          rule(rows);
        }
        in.erase(in.begin() + static_cast<int64_t>(outputs), in.end());
        return in;
      };
      CheckForward({op, inputs, reference, 4e-6});
    };
    const Array any = random.Values(table);
    const Array per_row = random.Positive({table[0]});
    const Array counts = random.Below(3, {table[0]}, DType::kFloat64);
    const Array seen = random.Below(3, {table[0]}, DType::kInt64);
    const Array gradient = random.Values(slice);
    check("RowWiseSparseAdagrad epsilon=0.125 weight_decay=0.5 counter_halflife=4",
          {any, per_row, indices, gradient, kRate, counts}, 2, [](const Rows& r) {
            for (size_t i = 0; i < r[0].size(); ++i)
              r[3][i] += r[0][i] * (r[5][0] > 0 ? 2 / r[5][0] : 0.5);
            r[1][0] += MeanSquare(r[3]);
            for (size_t i = 0; i < r[0].size(); ++i)
              r[0][i] -= 0.25 * r[3][i] / (std::sqrt(r[1][0]) + 0.125);
          });
    check(std::string("RowWiseSparseAdam") + kAdamArgs,
          {any, random.Values(table), per_row, indices, gradient, kRate, kIteration}, 3,
          [](const Rows& r) {
            r[2][0] = 0.75 * r[2][0] + 0.25 * MeanSquare(r[4]);
            for (size_t i = 0; i < r[0].size(); ++i) {
              r[1][i] = (r[1][i] + r[4][i]) / 2;
              r[0][i] -=
                  0.25 * std::sqrt(37.0 / 64) / 0.875 * r[1][i] / (std::sqrt(r[2][0]) + 0.125);
            }
          });
    check(std::string("SmartDecaySparseAdam") + kAdamArgs,
          {any, random.Values(table), random.Positive(table), seen, indices, gradient, kRate,
           kIteration},
          4, [](const Rows& r) {
            const auto steps = static_cast<int>(3 - std::exchange(r[3][0], 3));
            for (size_t i = 0; i < r[0].size(); ++i) {
              double missed = 0;
              for (int step = 1; step < steps; ++step) missed += r[1][i] * std::pow(0.5, step);
              r[1][i] = r[1][i] * std::pow(0.5, steps) + r[5][i] / 2;
              r[2][i] = r[2][i] * std::pow(0.75, steps) + r[5][i] * r[5][i] / 4;
              r[0][i] -= 0.25 * (r[1][i] + missed) / (std::sqrt(r[2][i]) + 0.125);
            }
          });
    check("RowWiseCounter counter_halflife=4", {seen, counts, indices, kIteration}, 2,
          [](const Rows& r) {
            r[1][0] = 1 + r[1][0] * std::pow(0.5, (2 - std::exchange(r[0][0], 2)) / 4);
          });
    check("SparseNormalize norm=1.5", {any, indices}, 1, [](const Rows& r) {
      const double norm = std::sqrt(MeanSquare(r[0]) * static_cast<double>(r[0].size()));
      for (double& x : r[0]) x *= std::min(1.0, 1.5 / norm);
    });
    const std::string ftrl = "Ftrl alpha=0.5 lambda1=1 lambda2=0.25";
    const Array pairs = random.Positive(table.Append({2}));
    check("Sparse" + ftrl, {any, pairs, indices, gradient}, 2,
          [](const Rows& r) { FtrlOfRow(r, r[3]); });
    CheckForward({ftrl, {any, pairs, random.Values(table)}, [](Arrays in) {
                    FtrlOfRow({in[0].values, in[1].values}, in[2].values);
                    return Arrays{in[0], in[1]};
                  }});
  }
}

TEST(Optimizer, LearningRates) {
  const auto rate = [](const std::string& policy, int64_t iteration) {
    return Results("LearningRate base_lr=-2.0 policy=" + policy,
                   {Tensor::Of<int64_t>({1}, {iteration})})[0]
               .values<float>()[0] /
           -2;
  };
  EXPECT_FLOAT_EQ(rate("fixed", 9), 1);
  EXPECT_FLOAT_EQ(rate("step stepsize=4 gamma=0.5", 11), 0.25);
  EXPECT_FLOAT_EQ(rate("exp gamma=0.5", 3), 0.125);
  EXPECT_FLOAT_EQ(rate("inv gamma=0.5 power=2", 6), 1.0 / 16);
  EXPECT_FLOAT_EQ(rate("poly max_iter=8 power=2", 6), 1.0 / 16);
  EXPECT_FLOAT_EQ(rate("poly max_iter=8 power=2", 16), 0);
  EXPECT_FLOAT_EQ(rate("linearWarmup num_iter=4 start_multiplier=0.5", 1), 0.625);
  EXPECT_FLOAT_EQ(rate("constantWarmup num_iter=4", 3), 0.5);
  EXPECT_FLOAT_EQ(rate("constantWarmup num_iter=4", 4), 1);
  EXPECT_FLOAT_EQ(rate("hill num_iter=4 gamma=0.5 power=1", 6), 0.5);
  EXPECT_FLOAT_EQ(rate("gate num_iter=4 multiplier_2=3", 4), 3);
  EXPECT_FLOAT_EQ(rate("slope num_iter_1=2 num_iter_2=6 multiplier_1=1", 3), 0.75);
  EXPECT_FLOAT_EQ(rate("pieceWarmup n1=2 n2=6 m2=3", 5), 3);
  EXPECT_FLOAT_EQ(rate("alter active_period=2 inactive_period=3", 7), 0);
  EXPECT_FLOAT_EQ(rate("cyclical max_lr=6 stepsize=4 decay=0.5", 14), 1.5);
  EXPECT_FLOAT_EQ(rate("cosine min_lr=0 period=2 t_mult=2 lr_shrink=0.5", 4), 0.125);
  const std::string warm_up = " constant_warmup_num_iter=2 linear_warmup_num_iter=2";
  EXPECT_FLOAT_EQ(rate("constantThenLinearWarmup" + warm_up, 3), 0.55);
  EXPECT_FLOAT_EQ(rate("compositeCosine" + warm_up, 29), 0.3);
  EXPECT_FLOAT_EQ(rate("compositeCyclical cyclical_max_lr=6 cyclical_step_size=4" + warm_up, 8), 3);
  const std::string parts =
      "composite sub_policy_num_iters=[2,1] sub_policy_0_policy=fixed sub_policy_1_policy=exp "
      "sub_policy_1_gamma=0.5 sub_policy_1_lr_scale=3";
  EXPECT_FLOAT_EQ(rate(parts, 2), 1);
  EXPECT_FLOAT_EQ(rate(parts, 4), 3.0 / 16);
  EXPECT_TRUE(Throws([&] { rate("step gamma=0.5", 0); }, {"positive stepsize"}));
}

TEST(Optimizer, Counts) {
  Workspace workspace;
  workspace.RunNetOnce(Net({"CreateMutex -> mutex", "ConstantFill -> i shape=[1] value=5",
                            "Iter i -> i", "AtomicIter mutex,i -> i"}));
  EXPECT_EQ(workspace.FetchBlob("i"), Tensor::Of<int64_t>({1}, {7}));
  EXPECT_TRUE(
      Throws([] { Results("Iter", {Tensor::Of<int64_t>({1}, {INT64_MAX})}); }, {"must be from 0"}));
}

}  // namespace
}  // namespace doppio::test
