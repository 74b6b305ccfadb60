// The inputs on which implementations of entmax go wrong, with the values worked out in float64.
#include <cmath>

#include "doppio/tests/support/operator_case.h"
#include "doppio/tests/support/plain_entmax.h"

namespace doppio::test {
namespace {

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
const Row kX0 = {0, 0.5, 1};

Array Vector(const Row& row) { return {{std::ssize(row)}, row}; }
Array Matrix(const Row& row) { return {{1, std::ssize(row)}, row}; }
Array Scalar(double value) { return {{}, Row{value}}; }
Array Labels(const Row& labels) { return {{std::ssize(labels)}, labels, DType::kInt64}; }

void Expect(const std::string& op, const Arrays& inputs, const Arrays& outputs,
            double tolerance = 5e-7) {
  CheckForward({op, inputs, [&](const Arrays&) { return outputs; }, tolerance});
}

// As it is, and among enough masked entries to take the path for long rows.
void ExpectRow(const std::string& op, const Row& x, const Row& y) {
  Expect(op, {Vector(x)}, {Vector(y)});
  Row long_x(1001, -kInf);
  Row long_y(1001, std::isnan(y[0]) ? kNaN : 0);
  for (size_t i = 0; i < x.size(); ++i) {
    long_x[1000 - 123 * i] = x[i];
    long_y[1000 - 123 * i] = y[i];
  }
  Expect(op, {Vector(long_x)}, {Vector(long_y)});
}

// Through the kernel for any alpha, and through the one that the argument selects.
void ExpectEntmax(double alpha, const Row& x, const Row& y) {
  ExpectRow(fmt::format("EntmaxBisect alpha={}", alpha), x, y);
  Expect("EntmaxBisect", {Vector(x), Scalar(alpha)}, {Vector(y)});
  if (alpha == 2) ExpectRow("Sparsemax", x, y);
  if (alpha == 1.5) ExpectRow("Entmax15", x, y);
}

Array Forward(const std::string& op, const Arrays& inputs, int outputs = 1) {
  std::vector<Tensor> tensors;
  for (const Array& input : inputs) tensors.push_back(input.ToTensor());
  return Array(Results(op, tensors, outputs).back());
}

TEST(EntmaxEdge, KnownValuesFromDenseToSparse) {
  ExpectEntmax(2, kX0, {0, .25, .75});
  ExpectEntmax(1.5, kX0, {.0841358, .2916667, .6241975});
  ExpectEntmax(1.25, kX0, {.1425546, .2989953, .5584501});
  ExpectEntmax(1, kX0, {.1863237, .3071959, .5064804});
  ExpectEntmax(0.5, kX0, {.2456753, .3200871, .4342376});
  ExpectEntmax(2, {.25, .5, .75, -1}, {1.0 / 12, 1.0 / 3, 7.0 / 12, 0});
}

TEST(EntmaxEdge, KnownGradients) {
  Expect("EntmaxBisectGradient",
         {Forward("Entmax15", {Vector(kX0)}), Vector({1, 0, 0}), Scalar(1.5)},
         {Vector({.238132, -.0966872, -.1414447}), Scalar(-.2716318)});
}

TEST(EntmaxEdge, TheAlphaGradientKeepsItsDigitsNearOne) {
  for (const auto& [alpha, expected] :
       {std::pair{1.001, -.1524766}, {1 + 0x1p-13, -.1523339}, {1, -.1523140}}) {
    ForEachSimdTarget([alpha = Scalar(alpha), expected = expected] {
      const Array y = Forward("EntmaxBisect", {Vector(kX0), alpha});
      EXPECT_NEAR(Forward("EntmaxBisectGradient", {y, Vector({1, 0, 0}), alpha}, 2).values[0],
                  expected, 5e-7);
    });
  }
}

TEST(EntmaxEdge, AlphaDoesNotMoveATiedRow) {
  Random random;
  for (const int64_t length : {8, 512}) {
    for (const double alpha : {1.5, 3.0, 10.0}) {
      const Arrays inputs = {Vector(Row(length, 1 / static_cast<double>(length))),
                             random.Values({length}), Scalar(alpha)};
      ForEachSimdTarget(
          [&] { EXPECT_NEAR(Forward("EntmaxBisectGradient", inputs, 2).values[0], 0, 2e-5); });
    }
  }
}

TEST(EntmaxEdge, TheFirstAxis) {
  for (const char* op : {"Sparsemax axis=0", "Sparsemax axis=-2"}) {
    Expect(op, {{{2, 2}, {1, 0, .5, 3}}}, {{{2, 2}, {.75, 0, .25, 1}}});
  }
}

TEST(EntmaxEdge, TiesShareAndTheThresholdIsOutside) {
  for (const double alpha : {0.5, 1.0, 1.5, 2.0, 5.0, 100.0})
    ExpectEntmax(alpha, {3, 3, 3, 3}, Row(4, .25));
  Expect("Sparsemax", {Vector({1, 0, 0})}, {Vector({1, 0, 0})}, 0);
  Expect("SparsemaxGradient", {Vector({1, 0, 0}), Vector({1, 2, 3})}, {Vector({0, 0, 0})}, 0);
}

TEST(EntmaxEdge, AMaskGetsNothing) {
  ExpectEntmax(2, {.5, -kInf, 0}, {.75, 0, .25});
  ExpectEntmax(1.5, {.5, -kInf, 0}, {.6739926, 0, .3260074});
  for (const double alpha : {0.5, 1.0, 1.5, 2.0, 2.5}) {
    const std::string argument = fmt::format(" alpha={}", alpha);
    const Array y = Forward("EntmaxBisect" + argument, {Vector({.5, -kInf, 0})});
    const Array dx = Forward("EntmaxBisectGradient" + argument, {y, Vector({1, kNaN, 2})});
    EXPECT_EQ(y.values[1], 0);
    EXPECT_EQ(dx.values[1], 0);
    EXPECT_LT(dx.values[0], 0);
    EXPECT_NEAR(dx.values[0], -dx.values[2], 1e-6);
  }
}

TEST(EntmaxEdge, ABadRowIsNaNAndLeavesTheOthersAlone) {
  for (const std::string op :
       {"Sparsemax", "Entmax15", "EntmaxBisect alpha=1", "EntmaxBisect alpha=0.5",
        "EntmaxBisect alpha=3", "NormmaxBisect", "BudgetBisect budget=1"}) {
    const size_t space = std::min(op.find(' '), op.size());
    const std::string gradient = op.substr(0, space) + "Gradient" + op.substr(space);
    for (const Row& bad : {Row(2, -kInf), Row{kNaN, 1}, Row{1, kNaN}, Row{kInf, 1}}) {
      ExpectRow(op, bad, Row(2, kNaN));
      const Array y({3, 2}, {.5, .5, kNaN, kNaN, 0, 1});
      const bool dense = op.find("alpha=0.5") != std::string::npos;
      Expect(op, {{{3, 2}, {7, 7, bad[0], bad[1], dense ? -kInf : -1000, 0}}}, {y});
      Expect(gradient, {y, {{3, 2}, Row(6, 1)}}, {{{3, 2}, {0, 0, kNaN, kNaN, 0, 0}}});
    }
    Expect(gradient, {Vector(Row(500, kNaN)), Vector(Row(500, 1))}, {Vector(Row(500, kNaN))});
  }
}

TEST(EntmaxEdge, HugeLogits) {
  for (const double alpha : {1.0, 1.001, 1.25, 1.5, 2.0, 4.0}) {
    ExpectEntmax(alpha, {2e8, 3e8}, {0, 1});
    ExpectEntmax(alpha, {3e38, -3e38}, {1, 0});
    ExpectEntmax(alpha, {-1e9, -1e9, -1e9}, Row(3, 1.0 / 3));
  }
}

TEST(EntmaxEdge, ManyFloat16ZerosAreRoundedOnce) {
  const Array expected(Array({70000}, Row(70000, 1.0 / 70000), DType::kFloat16).ToTensor());
  for (const char* op : {"Sparsemax", "Entmax15", "EntmaxBisect alpha=1.9"}) {
    Expect(op, {Array({70000}, DType::kFloat16)}, {expected}, 0);
  }
}

TEST(EntmaxEdge, ABadAlphaIsAnErrorOrANaNRow) {
  for (const char* alpha : {"0", "-1.5"}) {
    EXPECT_TRUE(Rejects(fmt::format("EntmaxBisect x -> y alpha={}", alpha), {F32({3})},
                        {"'alpha'", "above 0"}));
  }
  OperatorDef op = Op("EntmaxBisect x -> y alpha=1.5");
  op.mutable_arg(0)->set_f(static_cast<float>(kNaN));
  Workspace workspace;
  workspace.FeedBlob("x", Zeros({3}));
  EXPECT_TRUE(Throws([&] { workspace.RunOperatorOnce(op); }, {"'alpha' is nan"}));
  EXPECT_TRUE(Rejects("EntmaxBisect x -> y n_iter=0", {F32({3})}, {"'n_iter'", "at least 1"}));
  EXPECT_TRUE(Rejects("NormmaxBisect x -> y alpha=1", {F32({3})}, {"'alpha'", "above 1"}));

  const Array y({5, 1}, {kNaN, kNaN, kNaN, kNaN, 1});
  const Array alpha({5, 1}, {0, -1, kNaN, kInf, 1.5});
  const Array zero_or_nan({5, 1}, {kNaN, kNaN, kNaN, kNaN, 0});
  for (const std::string op_type : {"EntmaxBisect", "NormmaxBisect"}) {
    Expect(op_type, {Array({5, 1}), alpha}, {y});
    Expect(op_type + "Gradient", {{{5, 1}, Row(5, 1)}, Array({5, 1}), alpha}, {zero_or_nan});
  }
}

TEST(EntmaxEdge, EmptyTensorsAndRowsOfOne) {
  for (const char* op : {"Sparsemax", "Entmax15", "EntmaxBisect alpha=1.2", "NormmaxBisect"}) {
    for (const Shape& shape : {Shape{0, 4}, Shape{4, 0}})
      Expect(op, {Array(shape)}, {Array(shape)});
    Expect(op, {{{2, 1}, {-5, 1e30}}}, {{{2, 1}, {1, 1}}}, 0);
  }
  for (const Shape& shape : {Shape{0, 4}, Shape{4, 0}}) {
    Expect("EntmaxBisectGradient", {Array(shape), Array(shape), Scalar(1.5)},
           {Array(shape), Scalar(0)});
  }
  Expect("SparsemaxLoss", {Array({1, 0}), Labels({-100})}, {Vector({0}), Array({1, 0})});
  Expect("EntmaxBisectLossGradient", {Array({0, 3}), Labels({}), Vector({}), Scalar(1.5)},
         {Array({0, 3}), Scalar(0)});
}

void ExpectLoss(const std::string& op, const Row& x, double label, double loss) {
  const Array p = Forward(op, {Matrix(x), Labels({label})}, 2);
  Expect(op, {Matrix(x), Labels({label})}, {Vector({loss}), p});
}

TEST(EntmaxEdge, KnownLosses) {
  ExpectLoss("SparsemaxLoss", kX0, 1, .5625);
  ExpectLoss("Entmax15Loss", kX0, 1, .7032613);
  ExpectLoss("EntmaxBisectLoss alpha=1", kX0, 1, 1.1802697);
  const Array p = Forward("Entmax15", {Matrix(kX0)});
  Expect("EntmaxBisectLossGradient", {p, Labels({1}), Vector({1}), Scalar(1.5)},
         {Matrix({.0841358, .2916667 - 1, .6241975}), Scalar(-.5060651)});
}

TEST(EntmaxEdge, LossesOfShiftedAndMaskedLogits) {
  ExpectLoss("Entmax15Loss", {0x1p20, 0x1p20 + .5, 0x1p20 + 1}, 1, .7032613);
  ExpectLoss("Entmax15Loss", {.5, -kInf, 0}, 0, .1843714);
  ExpectLoss("Entmax15Loss", {.5, -kInf, 0}, 1, kInf);
  ExpectLoss("Entmax15Loss", {.5, kNaN, 0}, 0, kNaN);
}

TEST(EntmaxEdge, AnIgnoredLabelHasNoLossAndAnyOtherOutOfRangeIsAnError) {
  const Array x({2, 3}, {0, .5, 1, 0, .5, 1});
  const Array p({2, 3}, {0, .25, .75, 0, .25, .75});
  Expect("SparsemaxLoss ignore_index=-1", {x, Labels({1, -1})}, {Vector({.5625, 0}), p});
  Expect("SparsemaxLossGradient ignore_index=-1", {p, Labels({1, -1}), Vector({2, kNaN})},
         {{{2, 3}, {0, -1.5, 1.5, 0, 0, 0}}});
  EXPECT_TRUE(Throws(
      [&] {
        Forward("SparsemaxLoss", {x, Labels({1, -1})}, 2);
      },
      {"row 1 is -1", "3 classes"}));
  EXPECT_TRUE(Throws(
      [&] {
        Forward("SparsemaxLossGradient", {p, Labels({3, 0}), Vector({1, 1})});
      },
      {"row 0 is 3"}));
}

TEST(EntmaxEdge, BudgetsWithMasks) {
  for (const double mask : {-kInf, -1e9})
    ExpectRow("BudgetBisect", {.2, .5, .9, 2, mask}, {0, .3, .7, 1, 0});
  for (const char* op :
       {"BudgetBisect budget=3", "BudgetBisect budget=3.5", "BudgetBisect budget=100"}) {
    ExpectRow(op, {1e9, -kInf, 0, -1e9}, {1, 0, 1, 1});
  }
  ExpectRow("BudgetBisect budget=0", {1, 2, 2}, {0, 0, 0});
  Expect("BudgetBisect", {Vector({9, 5, 0})}, {Vector({1, 1, 0})}, 0);
  Expect("BudgetBisectGradient", {Vector({1, 1, 0}), Vector({1, 2, 3})}, {Vector({0, 0, 0})}, 0);
  EXPECT_TRUE(Rejects("BudgetBisect x -> y budget=-1", {F32({3})}, {"'budget'", "at least 0"}));
  EXPECT_TRUE(Throws([] { Forward("BudgetBisect", {Vector(kX0), Scalar(-1)}); }, {"budget is -1"}));
}

TEST(EntmaxEdge, KnownNormmax) {
  ExpectRow("NormmaxBisect", kX0, {0, .3110178, .6889822});
  ExpectRow("NormmaxBisect alpha=5", kX0, {0, .4402725, .5597275});
}

TEST(EntmaxEdge, ManyTinyEntriesKeepTheirDigits) {
  Row x(32000, 0);
  x[0] = .9;
  ForEachSimdTarget([&] {
    for (const Array& y :
         {Forward("Sparsemax", {Vector(x)}), Forward("EntmaxBisect", {Vector(x), Scalar(2)})}) {
      EXPECT_NEAR(y.values[0], .9000031, 3e-7);
      EXPECT_NEAR(y.values[31999], 3.125e-6, 1e-10);
    }
  });
  // Each tiny entry is less than the rounding of the threshold, 0.5.
  Row tied(100002, 0x1p-10);
  tied[0] = tied[1] = .5;
  const double tiny = 0x1p-9 / 100002;
  Row expected(100002, tiny);
  expected[0] = expected[1] = .5 - 0x1p-10 + tiny;
  Expect("Sparsemax", {Vector(tied)}, {Vector(expected)});
}

TEST(EntmaxEdge, ShapesAndTypesMustFit) {
  EXPECT_TRUE(Rejects("Sparsemax x -> y axis=2", {F32({3, 4})}, {"'x'", "no axis 2"}));
  EXPECT_TRUE(Rejects("Sparsemax x -> y", {F32({})}, {"'x'", "no axis"}));
  EXPECT_TRUE(Rejects("EntmaxBisect x,a -> y", {F32({3, 4}), F32({3})}, {"'a'", "[3, 1]"}));
  EXPECT_TRUE(Rejects("EntmaxBisect x,a -> y", {F32({3}), {DType::kFloat64, {}}}, {"'a'", "type"}));
  EXPECT_TRUE(Rejects("Entmax15Gradient y,dy -> dx", {F32({3}), F32({4})}, {"'dy'"}));
  EXPECT_TRUE(
      Rejects("EntmaxBisectGradient y,dy -> dx,da", {F32({3}), F32({3})}, {"alpha as an input"}));
  EXPECT_TRUE(Rejects("Entmax15Loss x,l -> loss,p", {F32({3}), {DType::kInt32, {3}}}, {"[N, C]"}));
  EXPECT_TRUE(
      Rejects("Entmax15Loss x,l -> loss,p", {F32({2, 3}), {DType::kInt32, {3}}}, {"'l'", "[2]"}));
}

}  // namespace
}  // namespace doppio::test
