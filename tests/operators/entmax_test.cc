// The entmax family against plain bisection in float64, and its properties.
#include <cmath>
#include <numeric>

#include "doppio/tests/support/operator_case.h"
#include "doppio/tests/support/plain_entmax.h"

namespace doppio::test {
namespace {

using RowMap = std::function<Row(const Row& x, double parameter)>;

constexpr DType kF32 = DType::kFloat32;
constexpr DType kF64 = DType::kFloat64;
constexpr double kMasked = -std::numeric_limits<double>::infinity();

Row PlainNormmax(const Row& x, double alpha) {
  Row y =
      Bisect(x, -1, 0, 1, [=](double d) { return d > 0 ? std::pow(d, alpha / (alpha - 1)) : 0; });
  for (double& value : y) value = std::pow(value, 1 / alpha);
  const double total = Total(y);
  for (double& value : y) value /= total;
  return y;
}

Row PlainBudget(const Row& x, double budget) {
  return Bisect(x, -20, 0, budget, [](double d) { return std::clamp(d, 0.0, 1.0); });
}

// `map` along an axis of the first input, with the parameter from the second if there is one.
auto AlongAxis(const RowMap& map, int axis, double parameter) {
  return [=](const Arrays& in) {
    Array y = in[0];
    ForEachIndex(y.shape.With(axis, y.shape[axis] > 0 ? 1 : 0), [&](Index index) {
      const double own = in.size() > 1 ? in[1][index] : parameter;
      Row row;
      for (index[axis] = 0; index[axis] < y.shape[axis]; ++index[axis]) row.push_back(y[index]);
      row = map(row, own);
      for (index[axis] = 0; index[axis] < y.shape[axis]; ++index[axis]) y[index] = row[index[axis]];
    });
    return Arrays{y};
  };
}

// The loss by its definition, sum(p x) + H(p) - x[label].
auto PlainLoss(double argument) {
  return [=](const Arrays& in) {
    const Array p = AlongAxis(PlainEntmax, 1,
                              argument)(in.size() > 2 ? Arrays{in[0], in[2]} : Arrays{in[0]})[0];
    Array loss({p.shape[0]}, p.dtype);
    ForEachIndex(p.shape, [&](const Index& i) {
      const auto label = static_cast<int64_t>(in[1].values[i[0]]);
      if (label == -100) return;
      const double alpha = in.size() > 2 ? in[2][i] : argument;
      const double e = alpha - 1;
      double& sum = loss.values[i[0]];
      if (i[1] == label) sum -= in[0][i];
      if (p[i] == 0) return;
      const double log = std::log(p[i]);
      sum += p[i] * (in[0][i] - (e == 0 ? log : std::expm1(e * log) / (alpha * e)));
    });
    return Arrays{loss, p};
  };
}

struct Member {
  std::string op;
  RowMap map;
  double parameter;
};

std::vector<Member> Family() {
  std::vector<Member> family = {{"Sparsemax", PlainEntmax, 2}, {"Entmax15", PlainEntmax, 1.5}};
  for (const double alpha : {0.5, 1.0, 1 + 0x1p-10, 1.25, 1.75, 2.5}) {
    family.push_back({fmt::format("EntmaxBisect alpha={}", alpha), PlainEntmax, alpha});
  }
  family.push_back({"NormmaxBisect", PlainNormmax, 2});
  family.push_back({"NormmaxBisect alpha=1.125", PlainNormmax, 1.125});
  family.push_back({"BudgetBisect budget=2.5", PlainBudget, 2.5});
  return family;
}

// Up to twice `scale` from zero, and most of them near it.
Array Logits(Random& random, const Shape& shape, DType dtype, double scale = 1) {
  Array x(shape, dtype);
  for (double& value : x.values) {
    value =
        scale *
        std::ldexp(random.Between(-(1 << 20), 1 << 20) + random.Between(-(1 << 20), 1 << 20), -20);
  }
  return Array(x.ToTensor());
}

Array Between(Random& random, const Shape& shape, DType dtype, double low, double high) {
  Array values(shape, dtype);
  for (double& value : values.values)
    value = low + (high - low) * std::ldexp(random.Between(0, 1024), -10);
  return Array(values.ToTensor());
}

double Tolerance(DType dtype) { return dtype == kF64 ? 1e-11 : 1e-6; }

// One of each way to fetch rows: whole and part tiles, rows side by side, strided, and long.
std::vector<std::pair<Shape, int>> Layouts() {
  return {{{37, 5}, 1},    {{17, 30}, 1}, {{7}, 0},         {{2, 9, 19}, 1}, {{11, 6, 2}, 1},
          {{13, 3, 4}, 0}, {{3, 301}, 1}, {{1, 290, 2}, 1}, {{1, 1}, 1}};
}

TEST(Entmax, MatchesBisectionInEveryLayout) {
  Random random;
  for (const auto& [op, map, parameter] : Family()) {
    for (const auto& [shape, axis] : Layouts()) {
      for (const DType dtype : {kF32, kF64}) {
        CheckForward({fmt::format("{} axis={}", op, axis - shape.rank()),
                      {Logits(random, shape, dtype)},
                      AlongAxis(map, axis, parameter),
                      Tolerance(dtype)});
      }
    }
  }
}

TEST(Entmax, MatchesBisectionOnFlatPeakedAndMaskedRows) {
  Random random;
  for (const auto& [op, map, parameter] : Family()) {
    for (const Shape& shape : {Shape{19, 12}, Shape{2, 2051}}) {
      for (const double scale : {1.0 / 64, 4.0}) {
        Array x = Logits(random, shape, kF32, scale);
        for (size_t i = 0; i < x.values.size(); i += random.Between(2, 9)) x.values[i] = kMasked;
        CheckForward({op, {x}, AlongAxis(map, 1, parameter)});
      }
    }
  }
}

TEST(Entmax, SplitsManyRowsAmongThreads) {
  Random random;
  for (const Shape& shape : {Shape{1501, 9}, Shape{41, 333}}) {
    const OperatorCase test = {
        "Entmax15", {Logits(random, shape, kF32)}, AlongAxis(PlainEntmax, 1, 1.5)};
    CheckForward(test);
  }
}

TEST(Entmax, GradientsMatchFiniteDifferences) {
  Random random;
  for (const auto& [op, map, parameter] : Family()) {
    for (const auto& [shape, axis] :
         {std::pair<Shape, int>{{9, 4}, 1}, {{3, 9}, 0}, {{1, 270}, 1}, {{270, 2}, 0}}) {
      const double scale = shape[axis] > 100 ? 1.0 / 16 : 0.5;  // So that samples hit the support.
      const OperatorCase test = {fmt::format("{} axis={}", op, axis),
                                 {Logits(random, shape, random.Coin() ? kF32 : kF64, scale)},
                                 AlongAxis(map, axis, parameter)};
      CheckGradient(test);
    }
  }
}

// dX = s (g - q), as it is published.
auto PlainGradient(double alpha) {
  return [=](const Arrays& in) {
    const auto weight = [&](const Index& i) {
      return in[0][i] > 0 ? std::pow(in[0][i], 2 - alpha) : 0;
    };
    Array total(in[0].shape.With(1, 1));
    Array moment = total;
    ForEachIndex(in[0].shape, [&](const Index& i) {
      total[i] += weight(i);
      moment[i] += weight(i) * in[1][i];
    });
    Array dx = in[0];
    ForEachIndex(dx.shape,
                 [&](const Index& i) { dx[i] = weight(i) * (in[1][i] - moment[i] / total[i]); });
    return Arrays{dx};
  };
}

TEST(Entmax, GradientKernelsMatchTheFormula) {
  Random random;
  for (const auto& [op, alpha] : {std::pair{"SparsemaxGradient", 2.0},
                                  {"Entmax15Gradient", 1.5},
                                  {"EntmaxBisectGradient alpha=1", 1},
                                  {"EntmaxBisectGradient alpha=3", 3}}) {
    for (const Shape& shape : {Shape{35, 7}, Shape{2, 6, 21}, Shape{3, 517}, Shape{2, 300, 2}}) {
      for (const DType dtype : {kF32, kF64}) {
        const Array y(
            AlongAxis(PlainEntmax, 1, alpha)({Logits(random, shape, dtype)})[0].ToTensor());
        CheckForward({fmt::format("{} axis=1", op),
                      {y, random.Values(shape, dtype)},
                      PlainGradient(alpha),
                      2 * Tolerance(dtype)});
      }
    }
  }
}

TEST(Entmax, AlphaBroadcastsAndIsLearned) {
  Random random;
  for (const Shape& alpha : {Shape{}, Shape{3, 1, 1}, Shape{2, 3, 5, 1}, Shape{5, 1}}) {
    for (const DType dtype : {kF32, kF64}) {
      const OperatorCase test = {
          "EntmaxBisect alpha=7",
          {Logits(random, {2, 3, 5, 6}, dtype), Between(random, alpha, dtype, 0.5, 2.5)},
          AlongAxis(PlainEntmax, 3, 0),
          Tolerance(dtype)};
      CheckForward(test);
      ForEachSimdTarget([&] { CheckGradient(test); });
    }
  }
  CheckBoth({"EntmaxBisect axis=1",
             {Logits(random, {2, 4, 9}, kF32), Between(random, {2, 1, 9}, kF32, 1, 2)},
             AlongAxis(PlainEntmax, 1, 0)});
  CheckBoth({"EntmaxBisect",
             {Logits(random, {3, 200}, kF32), Between(random, {3, 1}, kF32, 1, 2.5)},
             AlongAxis(PlainEntmax, 1, 0)});
}

TEST(Entmax, BudgetsAndNormsBroadcast) {
  Random random;
  for (const Shape& shape : {Shape{18, 7}, Shape{3, 150}}) {
    const Array x = Logits(random, shape, kF32, 0.5);
    const Shape rows = shape.With(1, 1);
    for (const OperatorCase& test : {OperatorCase{"BudgetBisect",
                                                  {x, Between(random, rows, kF32, 0.1, 6)},
                                                  AlongAxis(PlainBudget, 1, 0),
                                                  1e-6,
                                                  {1}},
                                     OperatorCase{"NormmaxBisect",
                                                  {x, Between(random, rows, kF32, 1.1, 2)},
                                                  AlongAxis(PlainNormmax, 1, 0),
                                                  1e-6,
                                                  {1}}}) {
      CheckForward(test);
      ForEachSimdTarget([&] { CheckGradient(test); });
    }
  }
}

TEST(Entmax, NormmaxKeepsItsDigitsAtAHighAlpha) {
  Random random;
  // The last entry is 1e-7 above the threshold at alpha 8, and gets 0.09 all the same.
  const Array edge(Array({1, 2}, {0, -1 + 0x1p-23}).ToTensor());
  for (const Array& x : {edge, Logits(random, {200, 30}, kF32), Logits(random, {3, 301}, kF32)}) {
    CheckForward({"NormmaxBisect alpha=8", {x}, AlongAxis(PlainNormmax, 1, 8)});
    CheckForward({"NormmaxBisect", {x, Array({1}, {8})}, AlongAxis(PlainNormmax, 1, 0)});
  }
  CheckForward({"NormmaxBisect alpha=8",
                {Logits(random, {5, 30}, DType::kFloat16)},
                AlongAxis(PlainNormmax, 1, 8),
                1e-3});
}

// No threshold in float64 resolves the last entry of the support, so that one takes what is left.
Row PlainSteepEntmax(const Row& x, double alpha) {
  Row p = PlainEntmax(x, alpha);
  const double rest = 1 - Total(p);
  size_t last = std::max_element(x.begin(), x.end()) - x.begin();
  size_t next = std::min_element(x.begin(), x.end()) - x.begin();
  for (size_t i = 0; i < x.size(); ++i) {
    if (p[i] > 0 && x[i] < x[last]) last = i;
    if (p[i] == 0 && x[i] > x[next]) next = i;
  }
  const bool next_is_on_the_threshold = rest > 0 && p[last] > 0.05 && p[next] == 0;
  p[next_is_on_the_threshold ? next : last] += rest;
  return p;
}

TEST(Entmax, SteepAlphasResolveTheirSmallestEntries) {
  Random random;
  for (const double alpha : {2 + 0x1p-10, 4.0, 10.0}) {
    const std::string op = fmt::format("EntmaxBisect alpha={}", alpha);
    CheckForward({op,
                  {Logits(random, {40, 8}, kF32, 1.0 / 16)},
                  AlongAxis(PlainSteepEntmax, 1, alpha),
                  2e-6});
  }
}

TEST(Entmax, SixteenBitTypesAreRoundedOnce) {
  Random random;
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    const double half_step = dtype == DType::kFloat16 ? 0x1.01p-12 : 0x1.01p-9;
    const Array x = Logits(random, {21, 11}, dtype);
    CheckForward({"Entmax15", {x}, AlongAxis(PlainEntmax, 1, 1.5), half_step});
    for (const DType alpha : {dtype, kF32}) {
      CheckForward({"EntmaxBisect",
                    {x, Between(random, {21, 1}, alpha, 1, 2)},
                    AlongAxis(PlainEntmax, 1, 0),
                    half_step});
    }
    const Array y(Results("Entmax15", {x.ToTensor()})[0]);
    CheckForward({"Entmax15Gradient",
                  {y, random.Values(y.shape, dtype)},
                  PlainGradient(1.5),
                  2 * half_step});
  }
}

TEST(EntmaxLoss, MatchesItsDefinitionAndFiniteDifferences) {
  Random random;
  for (const Shape& shape : {Shape{19, 4}, Shape{3, 280}}) {
    for (const DType dtype : {kF32, kF64}) {
      const Array x = Logits(random, shape, dtype, 0.5);
      Array labels({shape[0]}, dtype == kF32 ? DType::kInt32 : DType::kInt64);
      for (double& label : labels.values)
        label = static_cast<double>(random.Between(0, shape[1] - 1));
      labels.values[1] = -100;
      const double tolerance = 2 * Tolerance(dtype);
      CheckBoth({"SparsemaxLoss", {x, labels}, PlainLoss(2), tolerance});
      CheckBoth({"Entmax15Loss", {x, labels}, PlainLoss(1.5), tolerance});
      CheckBoth({"EntmaxBisectLoss alpha=1", {x, labels}, PlainLoss(1), tolerance});
      for (const Shape& alpha : {Shape{}, shape.With(1, 1)}) {
        CheckBoth({"EntmaxBisectLoss",
                   {x, labels, Between(random, alpha, dtype, 0.75, 2.5)},
                   PlainLoss(0),
                   tolerance});
      }
    }
  }
}

TEST(EntmaxLoss, DifferentiatesOnlyWhatIsUsed) {
  NetDef net = Net({"Entmax15Loss x,labels -> loss,p"});
  AddGradientOperators(net, std::vector<GradientSeed>{{"loss", "dloss"}});
  ASSERT_EQ(net.op_size(), 2);
  EXPECT_EQ(net.op(1).type(), "Entmax15LossGradient");
}

TEST(EntmaxProperty, RowsSumToOneAndAShiftChangesNothing) {
  Random random;
  for (int trial = 0; trial < 150; ++trial) {
    const Shape shape = {random.Between(1, 20),
                         int64_t{1} << random.Between(0, 12) | random.Between(0, 7)};
    // On a grid, which makes ties and lets the shift be exact.
    Array x(shape);
    const int grain = static_cast<int>(random.Between(-14, -3));
    for (double& value : x.values) value = std::ldexp(random.Between(-50, 50), grain);
    Array shifted = x;
    for (double& value : shifted.values) value += 100;
    const std::string op =
        fmt::format("{} alpha={}", trial % 5 == 0 ? "NormmaxBisect" : "EntmaxBisect",
                    static_cast<double>(random.Between(trial % 5 == 0 ? 9 : 4, 24)) / 8);
    SCOPED_TRACE(fmt::format("{} {} {}", op, shape, grain));
    ForEachSimdTarget([&] {
      const Array y(Results(op, {x.ToTensor()})[0]);
      ExpectNear(Results(op, {shifted.ToTensor()})[0], y);
      EXPECT_GE(*std::min_element(y.values.begin(), y.values.end()), 0);
      for (auto row = y.values.begin(); row != y.values.end(); row += shape[1]) {
        ASSERT_NEAR(Total({row, row + shape[1]}), 1, 4e-6);
      }
    });
  }
}

TEST(EntmaxProperty, ARowDoesNotDependOnItsNeighbours) {
  Random random;
  const Array x = Logits(random, {33, 10}, kF32);
  const Array alpha = Between(random, {33, 1}, kF32, 0.5, 3);
  const Array together(Results("EntmaxBisect", {x.ToTensor(), alpha.ToTensor()})[0]);
  for (int64_t row = 0; row < 33; ++row) {
    const auto part = [&](const Array& all) {
      const auto first = all.values.begin() + row * all.shape[1];
      return Array({all.shape[1]}, {first, first + all.shape[1]}).ToTensor();
    };
    EXPECT_EQ(Results("EntmaxBisect", {part(x), part(alpha)})[0], part(together));
  }
}

TEST(EntmaxProperty, TooFewStepsStillGiveADistribution) {
  Random random;
  const Tensor x = Logits(random, {1, 50}, kF32, 0.25).ToTensor();
  for (const double alpha : {0.5, 1.3, 1.5, 2.0, 3.0}) {
    const Array y(Results(fmt::format("EntmaxBisect alpha={} n_iter=1", alpha), {x})[0]);
    EXPECT_NEAR(Total(y.values), 1, 1e-6) << alpha;
  }
}

}  // namespace
}  // namespace doppio::test
