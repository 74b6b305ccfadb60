#include <cmath>
#include <numeric>

#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

int64_t At(const Array& indices, const Index& i) { return static_cast<int64_t>(indices[i]); }

Tensor Indices(const std::vector<int32_t>& values) {
  return Tensor::Of<int32_t>({std::ssize(values)}, values);
}

TEST(Index, Gather) {
  Random random;
  for (const DType type : {DType::kInt32, DType::kInt64}) {
    for (const int64_t inner : {0, 1, 19}) {
      const Array x = random.Values({3, 5, inner});
      CheckBoth({"Gather", {x, random.Below(3, {2, 4}, type)}, Giving([&](const Arrays& in) {
                   return Tabulate({2, 4, 5, inner}, [&](const Index& i) {
                     return in[0][{At(in[1], {i[0], i[1]}), i[2], i[3]}];
                   });
                 })});
      for (const bool matched : {false, true}) {
        CheckBoth({matched ? "Gather axis=1 match_outer=1" : "BatchGather",
                   {x, random.Below(5, matched ? Shape{3, 7} : Shape{7}, type)},
                   Giving([&](const Arrays& in) {
                     return Tabulate({3, 7, inner}, [&](const Index& i) {
                       return in[0][{i[0], At(in[1], {i[0], i[1]}), i[2]}];
                     });
                   })});
      }
    }
  }
  EXPECT_EQ(Results("Gather", {Floats({3}, {1, 2, 3}), Indices({-1, 0})})[0], Floats({2}, {3, 1}));
  EXPECT_EQ(Results("Gather", {Tensor::Of<std::string>({2}, {"a", "b"}), Indices({1})})[0],
            Tensor::Of<std::string>({1}, {"b"}));
}

TEST(Index, ManyRepeatedRowsAddUpOnAllThreads) {
  Random random;
  CheckForward({"SparseToDense",
                {random.Below(67, {3001}), random.Values({3001, 23}), Array({67, 23})},
                Giving([](const Arrays& in) {
                  Array y(in[2].shape);
                  ForEachIndex(in[1].shape, [&](const Index& i) {
                    y[{At(in[0], {i[0]}), i[1]}] += in[1][i];
                  });
                  return y;
                })});
}

// The values change while the shapes stay, so only a check at every run sees them.
TEST(Index, ValuesAreCheckedOnEveryRun) {
  for (const char* line :
       {"Gather X,i -> Y", "BatchGather X,i -> Y", "BatchGatherGradient X,i,X -> Y",
        "SparseToDense i,X,X -> Y", "OneHot i,two -> Y", "TopKGradient v,i,v -> Y",
        "SparseLengthsSum X,i,two -> Y", "SparseLengthsWeightedSum X,v,i,two -> Y",
        "SparseAdagrad X,X,i,X,one -> Y,Z", "ScatterWeightedSum X,one,i,X,one -> Y",
        "ReduceBackSum X,i -> Y", "ReduceFrontMeanGradient v,X,i -> Y", "Accuracy X,i -> Y",
        "LabelCrossEntropy X,i -> Y", "LabelCrossEntropyGradient X,i,v -> Y",
        "SoftmaxWithLoss X,i -> P,Y", "SoftmaxWithLossGradient X,i,X,one -> Y"}) {
    SCOPED_TRACE(line);
    Workspace workspace;
    workspace.FeedBlob("X", Floats({2, 2}, {1, 2, 3, 4}));
    workspace.FeedBlob("v", Floats({2}, {1, 2}));
    workspace.FeedBlob("one", Floats({1}, {1}));
    workspace.FeedBlob("two", Indices({2}));
    workspace.FeedBlob("i", Indices({0, 1}));
    workspace.CreateNet(Net({line}));
    for (const int32_t bad : {3, -3, INT32_MAX}) {
      workspace.RunNet("net");
      workspace.FeedBlob("i", Indices({0, bad}));
      EXPECT_TRUE(Throws([&] { workspace.RunNet("net"); },
                         {"op 0", fmt::format(" {} at position 1", bad)}));
      workspace.FeedBlob("i", Indices({0, 1}));
    }
  }
}

TEST(Index, OneHot) {
  Random random;
  CheckForward(
      {"OneHot",
       {random.Below(5, {7}, DType::kInt64), Array({}, {5}, DType::kInt64)},
       Giving([](const Arrays& in) {
         return Tabulate({7, 5}, [&](const Index& i) { return At(in[0], {i[0]}) == i[1]; });
       })});
}

// The positions along the middle axis, from the greatest value down.
Index Ranking(const Array& x, int64_t outer, int64_t inner, double sign = 1) {
  Index order(x.shape[1]);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int64_t k) {
    return sign * x[{outer, k, inner}];
  });
  return order;
}

TEST(Index, ArgMaxAndTopK) {
  Random random;
  for (const Shape& shape : {Shape{3, 41, 1}, Shape{2, 7, 3}, Shape{0, 5, 2}}) {
    for (const double sign : {1, -1}) {
      CheckForward({sign > 0 ? "ArgMax axis=1" : "ArgMin axis=-2",
                    {random.Values(shape, DType::kInt32)},
                    Giving([&](const Arrays& in) {
                      return Tabulate(
                          shape.With(1, 1),
                          [&](const Index& i) { return Ranking(in[0], i[0], i[2], sign)[0]; },
                          DType::kInt64);
                    })});
    }
    for (const int64_t k : {int64_t{1}, int64_t{4}, shape[1]}) {
      const auto best = [&](const Arrays& in) {
        const Shape y = shape.With(1, k);
        const Array positions = Tabulate(
            y, [&](const Index& i) { return Ranking(in[0], i[0], i[2])[i[1]]; }, DType::kInt64);
        const auto source = [&](const Index& i) { return Index{i[0], At(positions, i), i[2]}; };
        const Array flat = Tabulate(
            y, [&](const Index& i) { return in[0].Offset(source(i)); }, DType::kInt64);
        return Arrays{Tabulate(y, [&](const Index& i) { return in[0][source(i)]; }), positions,
                      Reshaped(flat, {y.elements()})};
      };
      const std::string op = fmt::format("TopK k={} axis=1", k);
      CheckBoth({op, {random.Distinct(shape)}, best});
      CheckForward({op, {random.Below(3, shape, DType::kFloat32)}, best});
    }
  }
  const Tensor odd = Floats({4}, {1, std::nanf(""), 3, std::nanf("")});
  EXPECT_EQ(Results("ArgMax keepdims=0", {odd})[0], Tensor::Of<int64_t>({}, {1}));
  EXPECT_EQ(Results("TopK k=3", {odd}, 2)[1], Tensor::Of<int64_t>({3}, {1, 3, 2}));
  EXPECT_EQ(Results("TopK k=3 largest=0", {odd}, 2)[1], Tensor::Of<int64_t>({3}, {0, 2, 1}));
  EXPECT_TRUE(Rejects("TopK X -> Y,I k=4 pad=0", {F32({3})}, {"k is 4"}));
}

TEST(Index, BooleanMask) {
  Random random;
  for (const Shape& shape : {Shape{37}, Shape{9, 2, 3}, Shape{0, 2}, Shape{3001, 13}}) {
    const Array mask = random.Below(2, {shape[0]}, DType::kBool);
    Index kept;
    for (int64_t i = 0; i < shape[0]; ++i) {
      if (mask.values[i] != 0) kept.push_back(i);
    }
    const OperatorCase test = {
        "BooleanMask", {random.Values(shape), mask}, Giving([&](const Arrays& in) {
          return Tabulate(shape.With(0, std::ssize(kept)), [&](Index i) {
            i[0] = kept[i[0]];
            return in[0][i];
          });
        })};
    const std::vector<Tensor> results =
        Results(test.op, {test.inputs[0].ToTensor(), mask.ToTensor()}, 2);
    ExpectNear(results[0], test.reference(test.inputs)[0]);
    EXPECT_EQ(results[1], Tensor::Of<int64_t>({std::ssize(kept)}, kept));
    CheckGradient(test);
  }
  EXPECT_TRUE(
      Rejects("BooleanMaskGradient m,dY -> dX", {{DType::kBool, {3}}, F32({1})}, {"keeps 0 rows"}));
}

TEST(Index, Segments) {
  Random random;
  const Array lengths({5}, {2, 0, 71, 1, 32}, DType::kInt32);
  constexpr int64_t kRows = 106;
  for (const int64_t width : {1, 19, 530}) {
    // `row(position, column)` is what is summed.
    const auto pooled = [&](const std::function<double(int64_t, int64_t)>& row, bool mean = false) {
      Array y({5, width});
      for (int64_t segment = 0, position = 0; segment < 5; ++segment) {
        for (int64_t k = 0; k < At(lengths, {segment}); ++k, ++position) {
          for (int64_t c = 0; c < width; ++c)
            y[{segment, c}] += row(position, c) / (mean ? lengths.values[segment] : 1);
        }
      }
      return y;
    };
    CheckBoth(
        {"LengthsSum", {random.Values({kRows, width}), lengths}, Giving([&](const Arrays& in) {
           return pooled([&](int64_t i, int64_t c) { return in[0][{i, c}]; });
         })});
    const Array indices = random.Below(7, {kRows}, width == 1 ? DType::kInt32 : DType::kInt64);
    for (const bool mean : {false, true}) {
      OperatorCase test = {
          mean ? "SparseLengthsMean" : "SparseLengthsSum",
          {random.Values({7, width}), indices, lengths},
          Giving([&](const Arrays& in) {
            return pooled([&](int64_t i, int64_t c) { return in[0][{At(indices, {i}), c}]; }, mean);
          })};
      CheckBoth(test);
      test.inputs[0] = random.Values({7, width}, DType::kFloat16);
      CheckForward(test);
    }
    const Arrays inputs = {random.Values({7, width}), random.Values({kRows}), indices, lengths};
    const auto weighted = Giving([&](const Arrays& in) {
      return pooled([&](int64_t i, int64_t c) {
        return in[0][{At(indices, {i}), c}] * in[1].values[i];
      });
    });
    CheckBoth({"SparseLengthsWeightedSum grad_on_weights=1", inputs, weighted});
    CheckGradient({"SparseLengthsWeightedSum", inputs, weighted, 1e-6, {1}});
  }
  EXPECT_TRUE(Throws(
      [] {
        Results("LengthsSum", {Zeros({3}), Indices({1, 1})});
      },
      {"add up to 2", "3 rows"}));
  EXPECT_TRUE(Throws([] { Results("LengthsSum", {Zeros({3}), Indices({-1, 4})}); }, {"length -1"}));
}

TEST(Index, ATableThatIsOnlyLookedUpGetsASparseGradient) {
  const auto run = [](const std::vector<std::string>& lines, Workspace& workspace) {
    workspace.FeedBlob("table", Zeros({3, 1}));
    workspace.FeedBlob("a", Tensor::Of<int32_t>({1, 2}, {2, 2}));
    workspace.FeedBlob("b", Tensor::Of<int64_t>({}, {0}));
    NetDef net = Net(lines);
    Gradients gradients = AddSparseGradientOperators(net, {"y", "z"});
    workspace.RunNetOnce(net);
    return gradients;
  };
  Workspace workspace;
  const Gradients twice = run({"Gather table,a -> y", "Gather table,b -> z"}, workspace);
  EXPECT_FALSE(twice.dense.contains("table"));
  EXPECT_EQ(workspace.FetchBlob(twice.sparse.at("table").indices),
            Tensor::Of<int64_t>({3}, {0, 2, 2}));
  EXPECT_EQ(workspace.FetchBlob(twice.sparse.at("table").values), Floats({3, 1}, {1, 1, 1}));

  const Gradients mixed = run({"Gather table,a -> y", "Copy table -> z"}, workspace);
  EXPECT_EQ(workspace.FetchBlob(mixed.dense.at("table")), Floats({3, 1}, {1, 1, 3}));
  const Gradients inner =
      run({"Scale table -> t scale=2", "Gather t,a -> y", "Gather t,b -> z"}, workspace);
  EXPECT_EQ(workspace.FetchBlob(inner.dense.at("table")), Floats({3, 1}, {2, 0, 4}));
  EXPECT_TRUE(mixed.sparse.empty() && inner.sparse.empty());
  EXPECT_TRUE(Throws(
      [&] {
        run({"Gather table,a -> y", "Copy b -> a", "Copy y -> z"}, workspace);
      },
      {"'a'", "overwrites"}));
}

}  // namespace
}  // namespace doppio::test
