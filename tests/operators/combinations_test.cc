#include <cmath>

#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

const std::vector<Shape> kShapes = {{}, {0, 3}, {5, 13}};

TEST(Combinations, MaxMinAndMean) {
  Random random;
  for (const Shape& shape : kShapes) {
    for (const int count : {1, 2, 11}) {
      Arrays inputs;
      for (int i = 0; i < count; ++i) inputs.push_back(random.Values(shape));
      const auto check = [&](const std::string& op, double start,
                             const std::function<double(double, double)>& fold) {
        CheckBoth({op, inputs, Giving([&](const Arrays& in) {
                     return Tabulate(shape, [&](const Index& i) {
                       double result = start;
                       for (const Array& x : in) result = fold(result, x[i]);
                       return result;
                     });
                   })});
      };
      check("Max", -HUGE_VAL, [](double a, double b) { return std::max(a, b); });
      check("Min", HUGE_VAL, [](double a, double b) { return std::min(a, b); });
      check("Mean", 0, [&](double a, double b) { return a + b / count; });
    }
  }
  const float nan = std::nanf("");
  for (const float value :
       Array(Results("Max", {Floats({2}, {nan, 1}), Floats({2}, {1, nan})})[0]).values)
    EXPECT_TRUE(std::isnan(value));
}

TEST(Combinations, WeightedSum) {
  Random random;
  for (const Shape& shape : kShapes) {
    OperatorCase test = {
        "WeightedSum grad_on_w=1", {}, Giving([&](const Arrays& in) {
          Array y(shape);
          for (size_t k = 0; k < in.size(); k += 2)
            ForEachIndex(shape, [&](const Index& i) { y[i] += in[k][i] * in[k + 1].values[0]; });
          return y;
        })};
    for (int pairs = 1; pairs <= 3; ++pairs) {
      test.inputs.insert(test.inputs.end(), {random.Values(shape), random.Values({1})});
      CheckBoth(test);
    }
    CheckGradient({"WeightedSum", test.inputs, test.reference, 1e-6, {1, 3, 5}});
  }
  EXPECT_TRUE(Rejects("WeightedSum A,w,B -> Y", {F32({2}), F32({1}), F32({2})},
                      {"followed by its weight"}));
}

TEST(Combinations, PowBroadcasts) {
  Random random;
  for (const auto& [a, b, c] : std::vector<std::array<Shape, 3>>{{{{3, 19}, {3, 19}, {3, 19}}},
                                                                 {{{3, 1}, {19}, {3, 19}}},
                                                                 {{{2, 5}, {}, {2, 5}}},
                                                                 {{{0, 5}, {5}, {0, 5}}}}) {
    CheckBoth({"Pow", {random.Positive(a), random.Values(b)}, Giving([shape = c](const Arrays& in) {
                 return Tabulate(shape,
                                 [&](const Index& i) { return std::pow(in[0][i], in[1][i]); });
               })});
  }
  ForEachSimdTarget([] {
    ExpectNear(
        Results("Pow", {Floats({6}, {0, 0, 0, -2, -2, -2}), Floats({6}, {0, 2, -2, 3, 2, 0.5})})[0],
        Array({6}, {1, 0, HUGE_VAL, -8, 4, std::nan("")}));
  });
}

TEST(Combinations, PerChannel) {
  Random random;
  for (const Shape& shape : {Shape{2, 3, 5, 7}, Shape{3, 19}, Shape{0, 2, 3}}) {
    for (const bool last : {false, true}) {
      const std::string order = last ? " order=NHWC" : "";
      const int axis = last ? shape.rank() - 1 : 1;
      for (const int64_t slopes : {shape[axis], int64_t{1}}) {
        CheckBoth({"PRelu" + order,
                   {random.Values(shape), random.Values({slopes})},
                   Giving([&](const Arrays& in) {
                     return Tabulate(shape, [&](const Index& i) {
                       return in[0][i] * (in[0][i] > 0 ? 1 : in[1][{i[axis]}]);
                     });
                   })});
      }
      const Arrays inputs = {random.Values(shape), random.Values({shape[axis]}),
                             random.Values({shape[axis]})};
      const auto affine = Giving([&](const Arrays& in) {
        return Tabulate(
            shape, [&](const Index& i) { return in[0][i] * in[1][{i[axis]}] + in[2][{i[axis]}]; });
      });
      CheckBoth({"AffineChannel is_learnable=1" + order, inputs, affine});
      CheckGradient({"AffineChannel" + order, inputs, affine, 1e-6, {1, 2}});
    }
  }
}

TEST(Combinations, DropoutKeepsTheMeanAndItsGradientFollowsTheMask) {
  constexpr int64_t kCount = 40003;
  Random random;
  const Array x = random.Values({kCount});
  std::optional<Tensor> first_mask;
  ForEachSimdTarget([&] {
    SetSeed(0);
    const std::vector<Tensor> results = Results("Dropout ratio=0.25", {x.ToTensor()}, 2);
    const Array mask(results[1]);
    const Array expected = Tabulate(x.shape, [&](const Index& i) { return x[i] * mask[i] / 0.75; });
    ExpectNear(results[0], expected);
    ExpectNear(Results("DropoutGrad ratio=0.25", {x.ToTensor(), results[1]})[0], expected);
    EXPECT_NEAR(SumTo(x.shape, {}, [&](const Index& i) { return mask[i]; }).values[0] / kCount,
                0.75, 0.01);
    EXPECT_TRUE(first_mask.value_or(results[1]) == results[1]);
    first_mask = results[1];
  });

  Workspace workspace;
  workspace.FeedBlob("X", x.ToTensor());
  NetDef net = Net({"Dropout X -> Y,mask"});
  const std::string gradient = AddGradientOperators(net, {"Y"}).at("X");
  workspace.CreateNet(net);
  workspace.RunNet("net");
  const Array mask(workspace.FetchBlob("mask"));
  ExpectNear(workspace.PeekBlob(gradient),
             Tabulate(x.shape, [&](const Index& i) { return 2 * mask[i]; }));
  workspace.RunNet("net");
  EXPECT_NE(Array(workspace.FetchBlob("mask")).values, mask.values);
}

TEST(Combinations, ComparisonsAndLogic) {
  Random random;
  const auto check = [&](const std::string& op, DType dtype,
                         const std::function<bool(double, double)>& test) {
    for (const auto& [a, b, c] : std::vector<std::array<Shape, 3>>{{{{37}, {37}, {37}}},
                                                                   {{{3, 1}, {19}, {3, 19}}},
                                                                   {{{2, 5}, {}, {2, 5}}},
                                                                   {{{0}, {1}, {0}}}}) {
      CheckForward({op,
                    {random.Below(2, a, dtype), random.Below(2, b, dtype)},
                    Giving([&, shape = c](const Arrays& in) {
                      return Tabulate(
                          shape, [&](const Index& i) { return test(in[0][i], in[1][i]); },
                          DType::kBool);
                    })});
    }
  };
  for (const DType dtype : {DType::kFloat32, DType::kInt64, DType::kBool}) {
    check("EQ", dtype, std::equal_to());
    check("NE", dtype, std::not_equal_to());
    check("LT", dtype, std::less());
    check("LE", dtype, std::less_equal());
    check("GT", dtype, std::greater());
    check("GE", dtype, std::greater_equal());
  }
  check("And", DType::kBool, std::logical_and());
  check("Or", DType::kBool, std::logical_or());
  check("Xor", DType::kBool, std::not_equal_to());
  const Shape large = {3, 20011};
  CheckForward({"Not", {random.Below(2, large, DType::kBool)}, Giving([&](const Arrays& in) {
                  return Tabulate(
                      large, [&](const Index& i) { return 1 - in[0][i]; }, DType::kBool);
                })});
}

TEST(Combinations, Where) {
  Random random;
  const Shape shape = {5, 13};
  for (const DType dtype : {DType::kFloat32, DType::kInt64}) {
    for (const bool rows : {false, true}) {
      CheckForward(
          {fmt::format("Where broadcast_on_rows={:d}", rows),
           {random.Below(2, rows ? Shape{5} : shape, DType::kBool), random.Values(shape, dtype),
            random.Values(shape, dtype)},
           Giving([&](const Arrays& in) {
             return Tabulate(
                 shape,
                 [&](const Index& i) { return in[in[0][rows ? Index{i[0]} : i] != 0 ? 1 : 2][i]; },
                 dtype);
           })});
    }
  }
}

TEST(Combinations, Casts) {
  using enum DType;
  Random random;
  const auto as = [](DType dtype) {
    return Giving([=](const Arrays& in) {
      return Tabulate(
          in[0].shape, [&](const Index& i) { return dtype == kBool ? in[0][i] != 0 : in[0][i]; },
          dtype);
    });
  };
  const std::vector<DType> types = {kFloat32, kFloat64, kFloat16, kBFloat16, kInt8, kInt16,
                                    kInt32,   kInt64,   kUInt8,   kUInt16,   kBool};
  for (const DType from : types) {
    for (const DType to : types)
      CheckForward({fmt::format("Cast to={}", static_cast<int>(to)),
                    {random.Below(from == kBool ? 2 : 100, {19}, from)},
                    as(to)});
  }
  CheckGradient({"Cast to=double", {random.Values({7})}, as(kFloat64)});
  CheckGradient({"Cast to=1 from_type=13", {random.Values({7}, kFloat64)}, as(kFloat32)});
  CheckForward({"FloatToHalf", {random.Below(100, {19}, kFloat32)}, as(kFloat16)});
  CheckForward({"HalfToFloat", {random.Values({19}, kFloat16)}, as(kFloat32)});

  const Tensor wild = Floats({5}, {-1.9F, 2.9F, 1e30F, -1e30F, std::nanf("")});
  EXPECT_EQ(Results("Cast to=2", {wild})[0],
            Tensor::Of<int32_t>({5}, {-1, 2, INT32_MAX, INT32_MIN, 0}));
  EXPECT_EQ(Results("Cast to=10", {wild})[0],
            Tensor::Of<int64_t>({5}, {-1, 2, INT64_MAX, INT64_MIN, 0}));
  EXPECT_EQ(Results("Cast to=6", {wild})[0], Tensor::Of<uint8_t>({5}, {0, 2, 255, 0, 0}));
  EXPECT_TRUE(Rejects("Cast X -> Y to=text", {F32({1})}, {"'text'"}));
}

}  // namespace
}  // namespace doppio::test
