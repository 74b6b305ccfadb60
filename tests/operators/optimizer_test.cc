#include <cmath>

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
