#include <cmath>
#include <numbers>

#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

struct Function {
  std::string op;
  double (*value)(double);
  bool positive = false;
};

double Logistic(double x) { return 1 / (1 + std::exp(-x)); }

const std::vector<Function> kFunctions = {
    {"Abs", [](double x) { return std::abs(x); }},
    {"Atan", [](double x) { return std::atan(x); }},
    {"Cbrt", [](double x) { return std::cbrt(x); }},
    {"Clip min=-0.5 max=1.5", [](double x) { return std::clamp(x, -0.5, 1.5); }},
    {"Cos", [](double x) { return std::cos(x); }},
    {"Cosh", [](double x) { return std::cosh(x); }},
    {"Cube", [](double x) { return x * x * x; }},
    {"Elu alpha=1.5", [](double x) { return x < 0 ? 1.5 * std::expm1(x) : x; }},
    {"Erf", [](double x) { return std::erf(x); }},
    {"Exp", [](double x) { return std::exp(x); }},
    {"Gelu", [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }},
    {"Gelu fast_gelu=1",
     [](double x) {
       return x * Logistic(std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x));
     }},
    {"HardSigmoid alpha=0.5 beta=0.25",
     [](double x) { return std::clamp(x / 2 + 0.25, 0.0, 1.0); }},
    {"HardSwish", [](double x) { return x * std::clamp((x + 3) / 6, 0.0, 1.0); }},
    {"LeakyRelu alpha=0.25", [](double x) { return x < 0 ? x / 4 : x; }},
    {"Log", [](double x) { return std::log(x); }, true},
    {"Log1p", [](double x) { return std::log1p(x); }, true},
    {"Mish", [](double x) { return x * std::tanh(std::log1p(std::exp(x))); }},
    {"Negative", [](double x) { return -x; }},
    {"Pow exponent=3.0", [](double x) { return x * x * x; }},
    {"Pow exponent=-4.0", [](double x) { return std::pow(x, -4); }},
    {"Pow exponent=5.0", [](double x) { return std::pow(x, 5); }},
    {"Pow exponent=0.0", [](double) { return 1.0; }},
    {"Pow exponent=1.75", [](double x) { return std::pow(x, 1.75); }, true},
    {"Reciprocal", [](double x) { return 1 / x; }},
    {"ReluN n=1.5", [](double x) { return std::clamp(x, 0.0, 1.5); }},
    {"Rsqrt", [](double x) { return 1 / std::sqrt(x); }, true},
    {"Scale scale=2", [](double x) { return 2 * x; }},
    {"Selu alpha=1.5 scale=1.125",
     [](double x) { return 1.125 * (x < 0 ? 1.5 * std::expm1(x) : x); }},
    {"Sigmoid", Logistic},
    {"Sin", [](double x) { return std::sin(x); }},
    {"Sinh", [](double x) { return std::sinh(x); }},
    {"Softplus", [](double x) { return x > 50 ? x : std::log1p(std::exp(x)); }},
    {"Softsign", [](double x) { return x / (1 + std::abs(x)); }},
    {"Sqr", [](double x) { return x * x; }},
    {"Sqrt", [](double x) { return std::sqrt(x); }, true},
    {"Swish", [](double x) { return x * Logistic(x); }},
    {"Tanh", [](double x) { return std::tanh(x); }},
    {"ThresholdedRelu alpha=-0.75", [](double x) { return x > -0.75 ? x : 0; }}};

OperatorCase CaseOf(const Function& f, const Array& x) {
  return {f.op, {x}, Giving([f](const Arrays& in) {
            return Tabulate(
                in[0].shape, [&](const Index& i) { return f.value(in[0][i]); }, in[0].dtype);
          })};
}

TEST(Functions, ValuesAndSlopes) {
  Random random;
  for (const Function& f : kFunctions) {
    for (const Shape& shape : {Shape{}, Shape{0, 4}, Shape{5, 13}})
      CheckBoth(CaseOf(f, f.positive ? random.Positive(shape) : random.Values(shape)));
  }
  CheckForward(CaseOf(kFunctions[0], random.Values({3, 20011})));
}

// Each result is held to its own size, which CheckForward does not do.
TEST(Functions, KeepTheirDigitsOverTheWholeRange) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  std::vector<float> x = {0, kInfinity, -kInfinity, std::nanf(""), 88.5F, 89, -100, 1e-42F, 3e38F};
  for (float size = 1e-30F; size < 1e9F; size *= 1.37F) x.insert(x.end(), {size, -size});
  for (const Function& f : kFunctions) {
    ForEachSimdTarget([&] {
      const Tensor y = Results(f.op, {Floats({std::ssize(x)}, x)})[0];
      for (size_t i = 0; i < x.size(); ++i) {
        const double exact = f.value(x[i]);
        const float got = y.values<float>()[i];
        const bool wave = f.op == "Sin" || f.op == "Cos";
        if (wave && x[i] == 3e38F && OnGpu()) continue;
        // The rounding of x * x is an error of the exponent.
        const double digits = f.op.starts_with("Gelu") && x[i] < -1 ? 3e-5 : 1e-6;
        const double tolerance =
            digits * std::abs(exact) + (wave && std::abs(x[i]) > 1 ? 2e-7 : 1e-35);
        const bool right = std::isnan(exact) ? std::isnan(got)
                           : std::abs(exact) > std::numeric_limits<float>::max()
                               ? got == std::copysign(kInfinity, exact)
                               : std::abs(got - exact) <= tolerance;
        ASSERT_TRUE(right) << f.op << " of " << x[i] << " is " << exact << ", not " << got;
      }
    });
  }
}

// These have poles or ends near 1.
TEST(Functions, OfSmallNumbers) {
  Random random;
  const auto logit = [](double x) {
    const double p = std::clamp(x, 0.25, 0.75);
    return std::log(p / (1 - p));
  };
  for (const Function& f : {Function{"Acos", std::acos},
                            {"Asin", std::asin},
                            {"Tan", std::tan},
                            {"Log1p", std::log1p},
                            {"Logit eps=0.25", logit}}) {
    Array x = random.Values({5, 13});
    for (double& value : x.values) value = static_cast<float>(value * 0.45);
    CheckBoth(CaseOf(f, x));
    CheckForward(CaseOf(f, Array({5}, {-1, 1, -3, 1000, NAN})));
  }
}

TEST(Functions, AtTheirKinks) {
  const auto slopes = [](const std::string& op, const std::vector<float>& at) {
    return Results(op, {Floats({2}, at), Floats({2}, {1, 1})})[0];
  };
  EXPECT_EQ(slopes("AbsGradient", {0, -1}), Floats({2}, {0, -1}));
  EXPECT_EQ(slopes("ClipGradient min=0 max=6", {0, 6}), Floats({2}, {0, 0}));
  EXPECT_EQ(slopes("LeakyReluGradient alpha=0.5", {0, -1}), Floats({2}, {1, 0.5}));
}

TEST(Functions, Rounding) {
  const Array x({11}, {-2.5, -1.5, -0.5, -0.25, 0.5, 1.5, 2.75, 8388609, -0x1p100, INFINITY, NAN});
  for (const Function& f :
       {Function{"Floor", std::floor}, {"Ceil", std::ceil}, {"Round", std::rint}}) {
    OperatorCase exact = CaseOf(f, x);
    exact.tolerance = 0;
    CheckForward(exact);
  }
}

TEST(Functions, OfTheMathLibrary) {
  Random random;
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    for (const Shape& shape : {Shape{0}, Shape{3, 2011}})
      CheckForward(CaseOf({"MathFunction function=asin", std::asin}, random.Values(shape, dtype)));
  }
  EXPECT_TRUE(Rejects("MathFunction X -> Y function=gamma", {F32({2})}, {"gamma", "log1p"}));
}

TEST(Functions, OfOtherNumbers) {
  Random random;
  const Function sign = {"Sign", [](double x) -> double { return (x > 0) - (x < 0); }};
  const Function negative = {"Negative", [](double x) { return -x; }};
  for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kInt32, DType::kInt64}) {
    Array x = random.Values({37}, dtype);
    x.values[3] = 0;
    for (const Function& f : {sign, negative}) CheckForward(CaseOf(f, x));
  }
}

}  // namespace
}  // namespace doppio::test
