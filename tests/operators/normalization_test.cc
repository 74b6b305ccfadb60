#include <cmath>

#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

constexpr double kEpsilon = 0.125;

// X is viewed as `view`, to which `moments` and `parameters` broadcast.
struct Normalized {
  Normalized(const Arrays& in, const Shape& view, const Shape& moments, const Shape& parameters)
      : mean(moments), variance(moments), y(view) {
    const Array x = Reshaped(in[0], view);
    count = static_cast<double>(view.elements()) / static_cast<double>(moments.elements());
    mean = SumTo(view, moments, [&](const Index& i) { return x[i] / count; });
    variance =
        SumTo(view, moments, [&](const Index& i) { return std::pow(x[i] - mean[i], 2) / count; });
    y = Tabulate(
        view, [&](const Index& i) { return (x[i] - mean[i]) / std::sqrt(variance[i] + kEpsilon); });
    if (in.size() > 1) {
      const Array scale = Reshaped(in[1], parameters);
      const Array bias = Reshaped(in[2], parameters);
      ForEachIndex(view, [&](const Index& i) { y[i] = y[i] * scale[i] + bias[i]; });
    }
    y.shape = in[0].shape;
  }

  // Y, the mean, and the standard deviation to that power.
  Arrays Outputs(const Shape& shape, double power) const {
    const Array deviation = Tabulate(variance.shape, [&](const Index& i) {
      return std::pow(variance[i] + kEpsilon, power / 2);
    });
    return {y, Reshaped(mean, shape), Reshaped(deviation, shape)};
  }

  double count;
  Array mean;
  Array variance;
  Array y;
};

struct Images {
  int64_t n;
  int64_t channels;
  int64_t area;
  bool last;

  std::string Args() const {
    return fmt::format(" epsilon={} order={}", kEpsilon, last ? "NHWC" : "NCHW");
  }
  Shape Of(int64_t batch, const Shape& c, int64_t pixels) const {
    return last ? Shape{batch, pixels}.Append(c) : Shape{batch}.Append(c).Append({pixels});
  }
  Arrays Inputs(Random& random) const {
    return {random.Values(Of(n, {channels}, area)), random.Values({channels}),
            random.Values({channels})};
  }
};

const std::vector<Images> kImageShapes = {
    {3, 6, 19, false}, {3, 6, 19, true}, {5, 18, 1, false}, {2, 18, 5, true}};

TEST(Normalization, BatchNormTrains) {
  Random random;
  for (const Images& images : kImageShapes) {
    const Shape c = {images.channels};
    Arrays inputs = images.Inputs(random);
    inputs.insert(inputs.end(), {random.Values(c), random.Positive(c)});
    CheckBoth({"SpatialBN momentum=0.75" + images.Args(),
               inputs,
               [&](const Arrays& in) {
                 const Normalized norm(in, in[0].shape, images.Of(1, c, 1), images.Of(1, c, 1));
                 Arrays out = norm.Outputs(c, -1);
                 const auto moved = [&](const Array& old, const Array& now, double factor) {
                   return Tabulate(c, [&](const Index& i) {
                     return 0.75 * old[i] + 0.25 * factor * now.values[i[0]];
                   });
                 };
                 out.insert(out.begin() + 1,
                            {moved(in[3], norm.mean, 1),
                             moved(in[4], norm.variance, norm.count / (norm.count - 1))});
                 return out;
               },
               1e-6,
               {3, 4},
               0});
  }
}

TEST(Normalization, BatchNormOfNothingOrOfOneKeepsItsRunningMomentsFinite) {
  const Tensor one = Floats({1}, {1});
  EXPECT_EQ(Results("SpatialBN", {Zeros({0, 1}), one, one, one, one}, 5)[2], one);
  EXPECT_EQ(Results("SpatialBN momentum=0.5", {Zeros({1, 1}), one, one, one, one}, 5)[2],
            Floats({1}, {0.5}));
}

TEST(Normalization, AFarMeanCostsNoDigitsOfTheVariance) {
  const Tensor y =
      Results("LayerNorm epsilon=0.0", {Floats({1, 4}, {10001, 9999, 10001, 9999})})[0];
  ExpectNear(y, Array({1, 4}, {1, -1, 1, -1}));
}

// One operator of each kind and order over [3, 6, 171] or [3, 171, 6], with how it views X.
struct NormCase {
  std::string op;
  Shape x;
  Shape view;
  Shape moments;
  Shape parameters;

  Arrays Inputs(const Array& values, Random& random) const {
    const Shape each = {parameters.elements()};
    const size_t count = op.starts_with("SpatialBN") ? 5 : each[0] > 1 ? 3 : 1;
    Arrays inputs = {values};
    while (inputs.size() < count) inputs.push_back(random.Positive(each));
    return inputs;
  }
};

std::vector<NormCase> NormCases() {
  const Shape rows = {3, 1026};
  std::vector<NormCase> cases = {{"LayerNorm", rows, rows, {3, 1}, {1}},
                                 {"LayerNorm elementwise_affine=1", rows, rows, {3, 1}, {1026}}};
  for (const bool last : {false, true}) {
    const Images im = {3, 6, 171, last};
    const Shape x = im.Of(3, {6}, 171);
    const Shape channels = im.Of(1, {6}, 1);
    const std::string order = last ? " order=NHWC" : "";
    cases.push_back({"SpatialBN" + order, x, x, channels, channels});
    cases.push_back({"InstanceNorm" + order, x, x, im.Of(3, {6}, 1), channels});
    cases.push_back({"GroupNorm group=2" + order, x, im.Of(3, {2, 3}, 171), im.Of(3, {2, 1}, 1),
                     im.Of(1, {2, 3}, 1)});
  }
  return cases;
}

// The reference's gradients are in closed form: no difference in float32 could tell them here.
void CheckAgainstFloat64(const NormCase& test, const Array& x, Random& random) {
  const Arrays in = test.Inputs(x, random);
  const Array dy = random.Values(test.view);
  const Normalized plain({x}, test.view, test.moments, test.parameters);
  const Array standard = Reshaped(plain.y, test.view);
  const Array scale = in.size() > 1 ? Reshaped(in[1], test.parameters) : Array({1}, {1.0});
  const Array level = SumTo(test.view, test.moments,
                            [&](const Index& i) { return dy[i] * scale[i] / plain.count; });
  const Array tilt = SumTo(test.view, test.moments, [&](const Index& i) {
    return dy[i] * scale[i] * standard[i] / plain.count;
  });
  const Array dx = Tabulate(test.view, [&](const Index& i) {
    return (dy[i] * scale[i] - level[i] - standard[i] * tilt[i]) /
           std::sqrt(plain.variance[i] + kEpsilon);
  });

  OperatorDef op = Op(fmt::format("{} epsilon={}", test.op, kEpsilon));
  Workspace workspace;
  for (size_t i = 0; i < in.size(); ++i) {
    op.add_input(fmt::format("in{}", i));
    workspace.FeedBlob(fmt::format("in{}", i), in[i].ToTensor());
  }
  for (size_t i = 0; i < std::max<size_t>(in.size(), 3); ++i)
    op.add_output(fmt::format("out{}", i));
  workspace.FeedBlob("dy", Reshaped(dy, test.x).ToTensor());
  NetDef net = Net({"Mul out0,dy -> loss"});
  *net.add_op() = op;
  net.mutable_op()->SwapElements(0, 1);
  AddGradientOperators(net, {"loss"});
  workspace.RunNetOnce(net);

  ExpectNear(workspace.FetchBlob("out0"),
             Normalized(in, test.view, test.moments, test.parameters).y);
  ExpectNear(workspace.FetchBlob("in0_grad"), Reshaped(dx, test.x));
  if (in.size() == 1) return;
  const Array dscale =
      SumTo(test.view, test.parameters, [&](const Index& i) { return dy[i] * standard[i]; });
  ExpectNear(workspace.FetchBlob("in1_grad"), Reshaped(dscale, in[1].shape), 1e-5);
}

TEST(Normalization, AFarMeanCostsNoDigitsOfAnyResultOrGradient) {
  Random random;
  for (const NormCase& test : NormCases()) {
    for (const auto& [mean, spread] :
         {std::pair(12345.678, 0.0), {-654321.9, 0.0}, {1e4, 1.0}, {1e6, 0.1}}) {
      SCOPED_TRACE(fmt::format("{} around {}", test.op, mean));
      Array x = random.Values(test.x);
      for (double& value : x.values) value = static_cast<float>(mean + spread * value);
      ForEachSimdTarget([&] { CheckAgainstFloat64(test, x, random); });
    }
  }
}

TEST(Normalization, AConstantHasItselfAsItsMeanAndNoVariance) {
  constexpr float kValue = 12345.678F;
  const Tensor x = Floats({1, 1, 4099}, std::vector(4099, kValue));
  const Tensor one = Floats({1}, {1});
  const std::vector<Tensor> out =
      Results("SpatialBN momentum=0.0", {x, one, Zeros({1}), one, one}, 5);
  EXPECT_EQ(out[0], Zeros({1, 1, 4099}));
  EXPECT_EQ(out[1], Floats({1}, {kValue}));
  EXPECT_EQ(out[2], Zeros({1}));
}

TEST(Normalization, AFarRowLeavesTheBitsOfTheOthersAlone) {
  Random random;
  Array x = random.Values({2, 301});
  const Tensor before = Results("LayerNorm", {x.ToTensor()})[0];
  std::fill_n(x.values.begin(), 301, 1e6);
  const Tensor after = Results("LayerNorm", {x.ToTensor()})[0];
  EXPECT_TRUE(
      std::ranges::equal(before.values<float>().subspan(301), after.values<float>().subspan(301)));
}

TEST(Normalization, GroupsAndInstances) {
  Random random;
  for (const Images& images : kImageShapes) {
    for (const int64_t groups : {int64_t{3}, images.channels}) {
      for (const size_t outputs : {1, 3}) {
        const Shape split = {groups, images.channels / groups};
        CheckBoth({(groups == 3 ? "GroupNorm group=3" : "InstanceNorm") + images.Args(),
                   images.Inputs(random),
                   [&](const Arrays& in) {
                     const Arrays all =
                         Normalized(in, images.Of(images.n, split, images.area),
                                    images.Of(images.n, {groups, 1}, 1), images.Of(1, split, 1))
                             .Outputs({images.n, groups}, -1);
                     return Arrays(all.begin(), all.begin() + outputs);
                   },
                   1e-6,
                   {},
                   0});
      }
    }
  }
}

TEST(Normalization, Layers) {
  Random random;
  for (const Shape& shape : {Shape{2, 3, 37}, Shape{1, 1, 5}, Shape{0, 2, 3}, Shape{4, 1, 1}}) {
    for (const bool affine : {false, true}) {
      Arrays inputs = {random.Values(shape)};
      if (affine)
        inputs.insert(inputs.end(), {random.Values({shape[2]}), random.Values({shape[2]})});
      CheckBoth(
          {fmt::format("LayerNorm axis=2 epsilon={} elementwise_affine={:d}", kEpsilon, affine),
           inputs,
           [&](const Arrays& in) {
             return Normalized(in, shape, shape.With(2, 1), {shape[2]})
                 .Outputs(shape.With(2, 1), 1);
           },
           1e-6,
           {},
           0});
    }
  }
  NetDef net = Net({"LayerNorm X -> Y,mean,std"});
  EXPECT_TRUE(Throws([&] { AddGradientOperators(net, {"mean"}); }, {"only the first output"}));
}

TEST(Normalization, Lengths) {
  Random random;
  for (const Shape& shape : {Shape{3, 19, 5}, Shape{2, 0, 3}}) {
    for (const int axis : {0, 1, 2}) {
      const Shape kept = shape.With(axis, 1);
      const auto norms = [&](const Array& x, double order) {
        Array sums =
            SumTo(shape, kept, [&](const Index& i) { return std::pow(std::abs(x[i]), order); });
        for (double& sum : sums.values) sum = std::pow(sum, 1 / order);
        return sums;
      };
      for (const int order : {1, 2}) {
        CheckBoth({fmt::format("ReduceL{} axes=[{}]", order, axis),
                   {random.Values(shape)},
                   Giving([&](const Arrays& in) { return norms(in[0], order); })});
      }
      CheckBoth({fmt::format("Normalize axis={}", axis),
                 {random.Values(shape)},
                 Giving([&](const Arrays& in) {
                   const Array lengths = norms(in[0], 2);
                   return Tabulate(shape, [&](const Index& i) { return in[0][i] / lengths[i]; });
                 })});
    }
  }
  EXPECT_EQ(Results("Normalize", {Zeros({3})})[0], Zeros({3}));
  EXPECT_EQ(Results("ReduceL2Gradient", {Floats({1}, {1}), Zeros({3}), Zeros({1})})[0], Zeros({3}));
}

}  // namespace
}  // namespace doppio::test
