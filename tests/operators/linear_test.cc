#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

constexpr double kTolerance = 5e-6;

struct Sizes {
  int64_t m;
  int64_t k;
  int64_t n;
};

// Vectors, odd sizes, sizes past one block of any kernel, and each way of being empty.
const std::vector<Sizes> kSizes = {{1, 1, 1},       {1, 37, 19},   {23, 37, 1},   {5, 1, 7},
                                   {3, 5, 7},       {2, 600, 131}, {1, 515, 301}, {131, 67, 79},
                                   {129, 130, 128}, {0, 3, 4},     {3, 0, 4},     {3, 4, 0}};

Shape Stored(int64_t rows, int64_t columns, bool transposed) {
  return transposed ? Shape{columns, rows} : Shape{rows, columns};
}

// Adds the product of two row-major matrices to `c`.
void MultiplyAdd(Sizes s, const double* a, bool trans_a, const double* b, bool trans_b, double* c) {
  for (int64_t i = 0; i < s.m; ++i) {
    for (int64_t j = 0; j < s.n; ++j) {
      for (int64_t p = 0; p < s.k; ++p) {
        c[i * s.n + j] +=
            a[trans_a ? p * s.m + i : i * s.k + p] * b[trans_b ? j * s.k + p : p * s.n + j];
      }
    }
  }
}

// Of the first two inputs, plus the third if there is one.
auto Affine(Sizes s, bool trans_a, bool trans_b, const Shape& result) {
  return [=](const Arrays& in) {
    Array y(result);
    for (int64_t i = 0; in.size() > 2 && i < s.m * s.n; ++i) y.values[i] = in[2].values[i % s.n];
    MultiplyAdd(s, in[0].values.data(), trans_a, in[1].values.data(), trans_b, y.values.data());
    return Arrays{y};
  };
}

TEST(Linear, FC) {
  Random random;
  for (const Sizes s : kSizes) {
    for (const bool transposed : {false, true}) {
      OperatorCase test = {
          transposed ? "FCTransposed" : "FC",
          {random.Values({s.m, s.k}), random.Values(Stored(s.k, s.n, !transposed))},
          Affine(s, false, !transposed, {s.m, s.n}),
          kTolerance};
      CheckBoth(test);
      test.inputs.push_back(random.Values({s.n}));
      CheckBoth(test);
    }
  }
}

TEST(Linear, FCGradient) {
  Random random;
  for (const Sizes s : kSizes) {
    const Arrays in = {random.Values({s.m, s.k}), random.Values({s.n, s.k}),
                       random.Values({s.m, s.n})};
    const Array dw = Affine({s.n, s.m, s.k}, true, false, {s.n, s.k})({in[2], in[0]})[0];
    const Array dx = Affine({s.m, s.n, s.k}, false, false, {s.m, s.k})({in[2], in[1]})[0];
    Array db({s.n});
    ForEachIndex(in[2].shape, [&](const Index& i) { db[i] += in[2][i]; });
    CheckForward({"FCGradient", in, [&](const Arrays&) { return Arrays{dw, db, dx}; }, kTolerance});
    CheckForward({"FCGradient", in, [&](const Arrays&) { return Arrays{dw, db}; }, kTolerance});
    CheckForward({"FCGradient no_bias=1", in,
                  [&](const Arrays&) {
                    return Arrays{dw, dx};
                  },
                  kTolerance});
  }
}

TEST(Linear, LongVectorProductsStayAccurate) {
  Random random;
  for (const Sizes s : {Sizes{1, 1000003, 1}, Sizes{1, 40001, 3}, Sizes{3, 40001, 1}}) {
    Arrays in = {random.Values({s.m, s.k}), random.Values({s.k, s.n}), random.Values({s.n})};
    for (Array& positive : in) {
      for (double& value : positive.values) value = std::abs(value);
    }
    CheckForward({"FCTransposed", in, Affine(s, false, false, {s.m, s.n}), kTolerance});
    CheckForward({"MatMul trans_a=1 trans_b=1",
                  {Array({s.k, s.m}, in[0].values), Array({s.n, s.k}, in[1].values)},
                  Affine(s, true, true, {s.m, s.n}),
                  kTolerance});
  }
}

TEST(Linear, ProductsOfSeveralBlocksAndParts) {
  Random random;
  for (const Sizes s :
       {Sizes{19, 32, 31}, Sizes{32, 7, 17}, Sizes{101, 530, 19}, Sizes{7, 1100, 530},
        Sizes{1030, 9, 270}, Sizes{5, 9001, 6}, Sizes{4, 4200, 40}, Sizes{600, 700, 1}}) {
    for (const int transposes : {0, 1, 2, 3}) {
      const bool a = (transposes & 1) != 0;
      const bool b = (transposes & 2) != 0;
      CheckForward({fmt::format("MatMul trans_a={:d} trans_b={:d}", a, b),
                    {random.Values(Stored(s.m, s.k, a)), random.Values(Stored(s.k, s.n, b))},
                    Affine(s, a, b, {s.m, s.n}),
                    kTolerance});
    }
  }
}

TEST(Linear, FCFoldsAxes) {
  Random random;
  CheckBoth({"FC axis=2 axis_w=-1",
             {random.Values({2, 3, 4, 5}), random.Values({3, 1, 2, 20}), random.Values({6})},
             Affine({6, 20, 6}, false, true, {2, 3, 6}),
             kTolerance});
  CheckBoth({"FCTransposed axis=0 axis_w=2",
             {random.Values({4, 5}), random.Values({2, 10, 3})},
             Affine({1, 20, 3}, false, false, {3}),
             kTolerance});
}

TEST(Linear, FCFlattensWAfterItsFirstAxis) {
  Workspace workspace;
  workspace.FeedBlob("X", Floats({1, 2, 2, 2}, std::vector(8, 1.F)));
  workspace.FeedBlob("W", Floats({3, 2, 2, 2}, std::vector(24, 1.F)));
  workspace.FeedBlob("b", Floats({3}, {0, 1, 2}));
  workspace.RunOperatorOnce(Op("FC X,W,b -> Y"));
  EXPECT_EQ(workspace.FetchBlob("Y"), Floats({1, 3}, {8, 9, 10}));
}

TEST(Linear, MatMul) {
  Random random;
  for (const Sizes s : kSizes) {
    for (const int flags : {0, 1, 2, 3}) {
      const bool trans_a = flags % 2 == 1;
      const bool trans_b = flags / 2 == 1;
      CheckBoth(
          {fmt::format("MatMul trans_a={:d} trans_b={:d}", trans_a, trans_b),
           {random.Values(Stored(s.m, s.k, trans_a)), random.Values(Stored(s.k, s.n, trans_b))},
           Affine(s, trans_a, trans_b, {s.m, s.n}),
           kTolerance});
    }
  }
  CheckBoth({"MatMul axis_a=2 axis_b=2",
             {random.Values({2, 3, 4}), random.Values({2, 2, 5})},
             Affine({6, 4, 5}, false, false, {6, 5}),
             kTolerance});
}

TEST(Linear, BatchMatMulBroadcasts) {
  Random random;
  for (int round = 0; round < 120; ++round) {
    Shape batch_a;
    Shape batch_b;
    Shape batch;
    for (int64_t axes = random.Between(0, 3); axes > 0; --axes) {
      const int64_t size = random.Between(round % 8 == 0 ? 0 : 1, 3);
      const int64_t which = random.Between(0, 3);
      if (which != 0 || batch_a.rank() > 0) batch_a = batch_a.Append({which == 0 ? 1 : size});
      batch_b = batch_b.Append({which == 1 ? 1 : size});
      batch = batch.Append({size});
    }
    const auto size = [&] {
      return random.Between(0, 4) == 0 ? 1 : random.Between(2, round % 4 == 0 ? 40 : 6);
    };
    const Sizes s = {size(), size(), size()};
    const bool trans_a = random.Coin();
    const bool trans_b = random.Coin();
    const auto reference = [&](const Arrays& in) {
      Array y(batch.Append({s.m, s.n}));
      ForEachIndex(batch, [&](const Index& i) {
        MultiplyAdd(s, &in[0].values[Array(batch_a).Offset(i) * s.m * s.k], trans_a,
                    &in[1].values[Array(batch_b).Offset(i) * s.k * s.n], trans_b,
                    &y.values[Array(batch).Offset(i) * s.m * s.n]);
      });
      return Arrays{y};
    };
    CheckBoth({fmt::format("BatchMatMul broadcast=1 trans_a={:d} trans_b={:d}", trans_a, trans_b),
               {random.Values(batch_a.Append(Stored(s.m, s.k, trans_a))),
                random.Values(batch_b.Append(Stored(s.k, s.n, trans_b)))},
               reference,
               kTolerance});
  }
}

TEST(Linear, BatchMatMulTakesVectors) {
  Random random;
  const Array vector = random.Values({4});
  CheckBoth({"BatchMatMul", {vector, random.Values({4})}, Affine({1, 4, 1}, false, false, {1})});
  CheckBoth(
      {"BatchMatMul", {random.Values({2, 3, 4}), vector}, Affine({6, 4, 1}, false, false, {2, 3})});
  CheckBoth({"BatchMatMul trans_a=1",
             {random.Values({4, 3}), vector},
             Affine({3, 4, 1}, true, false, {3})});
  CheckBoth({"BatchMatMul trans_b=1",
             {vector, random.Values({2, 3, 4})},
             Affine({1, 4, 6}, false, true, {2, 3})});
}

TEST(Linear, Errors) {
  EXPECT_TRUE(Rejects("FC X,W,b -> Y", {F32({1, 2, 3, 3}), F32({4, 8}), F32({4})},
                      {"[1, 2, 3, 3]", "[4, 8]", "has 18 features", "takes 8"}));
  EXPECT_TRUE(Rejects("FC X,W,b -> Y", {F32({1, 8}), F32({4, 8}), F32({5})},
                      {"'b' float32[5]", "4 features"}));
  EXPECT_TRUE(Rejects("FC X,W -> Y", {F32({8}), F32({4, 8})}, {"'X' float32[8] has no axis 1"}));
  EXPECT_TRUE(
      Rejects("FCGradient X,W,dY -> dW", {F32({1, 8}), F32({4, 8}), F32({1, 4})}, {"dW, db"}));
  EXPECT_TRUE(
      Rejects("FCGradient X,W,dY -> dW,db", {F32({1, 8}), F32({4, 8}), F32({2, 4})}, {"'dY'"}));
  EXPECT_TRUE(Rejects("MatMul A,B -> Y", {F32({2, 3}), F32({4, 5})}, {"3 for A", "4 for B"}));
  EXPECT_TRUE(Rejects("BatchMatMul A,B -> Y", {F32({2, 3, 4}), F32({1, 4, 5})}, {"broadcast=1"}));
  EXPECT_TRUE(Rejects("BatchMatMul A,B -> Y broadcast=1", {F32({2, 3, 4}), F32({3, 4, 5})},
                      {"leading axes"}));
  EXPECT_TRUE(Rejects("BatchMatMul A,B -> Y", {F32({}), F32({1})}, {"scalar"}));
}

}  // namespace
}  // namespace doppio::test
