// Gathers and scatters by element or tuple, and the operators that make or find positions.
#include <cmath>

#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

Tensor Int64Tensor(const Shape& shape, const std::vector<int64_t>& values) {
  return Tensor::Of(shape, values);
}

// From -size to below size.
Array SignedIndices(Random& random, int64_t size, const Shape& shape, DType dtype) {
  Array indices = random.Below(2 * size, shape, dtype);
  for (double& index : indices.values) index -= static_cast<double>(size);
  return indices;
}

int64_t FromTheFront(double index, int64_t size) {
  return (static_cast<int64_t>(index) + size) % size;
}

TEST(Index, GatherAndScatterElements) {
  Random random;
  const Array x = random.Values({5, 7, 9});
  for (const auto& [axis, shape] : std::vector<std::pair<int, Shape>>{
           {2, {5, 7, 1201}}, {2, {4, 7, 3}}, {1, {5, 1201, 8}}, {0, {0, 7, 9}}}) {
    const auto source = [&, axis = axis](const Array& indices, Index i) {
      i[axis] = FromTheFront(indices[i], x.shape[axis]);
      return i;
    };
    const Array indices =
        SignedIndices(random, x.shape[axis], shape, axis == 1 ? DType::kInt32 : DType::kInt64);
    CheckForward({fmt::format("GatherElements axis={}", axis - 3),
                  {x, indices},
                  Giving([&](const Arrays& in) {
                    return Tabulate(indices.shape,
                                    [&](const Index& i) { return in[0][source(in[1], i)]; });
                  })});
    for (const bool adds : {false, true}) {
      CheckForward(
          {fmt::format("ScatterElements axis={} reduction={}", axis, adds ? "add" : "none"),
           {x, random.Values(shape), indices},
           Giving([&](const Arrays& in) {
             Array y = in[0];
             ForEachIndex(indices.shape, [&](const Index& i) {
               double& element = y[source(in[2], i)];
               element = in[1][i] + (adds ? element : 0);
             });
             return y;
           })});
    }
  }
}

TEST(Index, GatherAndScatterTuples) {
  Random random;
  const Array x = random.Values({3, 5, 5, 19}, DType::kInt64);
  CheckForward({"GatherND batch_dims=1",
                {x, SignedIndices(random, 5, {3, 701, 2}, DType::kInt32)},
                Giving([](const Arrays& in) {
                  const auto element = [&](const Index& i) {
                    return in[0][{i[0], FromTheFront(in[1][{i[0], i[1], 0}], 5),
                                  FromTheFront(in[1][{i[0], i[1], 1}], 5), i[2]}];
                  };
                  return Tabulate({3, 701, 19}, element, in[0].dtype);
                })});
  CheckForward({"ScatterND reduction=max",
                {x, random.Values({7, 5, 19}, x.dtype), SignedIndices(random, 3, {7, 2}, x.dtype)},
                Giving([](const Arrays& in) {
                  Array y = in[0];
                  ForEachIndex(in[1].shape, [&](const Index& i) {
                    double& element = y[{FromTheFront(in[2][{i[0], 0}], 3),
                                         FromTheFront(in[2][{i[0], 1}], 5), i[1], i[2]}];
                    element = std::max(element, in[1][i]);
                  });
                  return y;
                })});

  const Tensor twice = Int64Tensor({2, 1}, {0, 0});
  const Tensor least =
      Results("ScatterND reduction=min", {Floats({1}, {1}), Floats({2}, {NAN, 0}), twice})[0];
  EXPECT_TRUE(std::isnan(least.values<float>()[0]));
  constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
  const auto mean = [&](int64_t old, int64_t a, int64_t b) {
    return Results("ScatterND reduction=mean",
                   {Int64Tensor({2}, {old, -5}), Int64Tensor({2}, {a, b}), twice})[0];
  };
  EXPECT_EQ(mean(kMax, kMax, kMax - 3), Int64Tensor({2}, {kMax - 1, -5}));
  EXPECT_EQ(mean(-1, -1, -2), Int64Tensor({2}, {-2, -5}));
  ExpectFallback("ScatterND");
}

TEST(Index, TensorScatter) {
  const std::vector inputs = {Zeros({2, 3, 1}), Floats({2, 2, 1}, {1, 2, 3, 4}),
                              Int64Tensor({2}, {1, 5})};
  EXPECT_EQ(Results("TensorScatter circular=1", inputs)[0], Floats({2, 3, 1}, {0, 1, 2, 4, 0, 3}));
  EXPECT_EQ(Results("TensorScatter", {inputs[0], inputs[1]})[0],
            Floats({2, 3, 1}, {1, 2, 0, 3, 4, 0}));
  EXPECT_TRUE(Throws([&] { Results("TensorScatter", inputs); }, {"from 5", "cache of 3"}));
}

TEST(Index, BadPositionsAreRefused) {
  const Tensor x = Zeros({2, 2});
  for (const int64_t bad : {int64_t{3}, int64_t{-3}, std::numeric_limits<int64_t>::min()}) {
    const Tensor indices = Int64Tensor({1, 2}, {0, bad});
    const auto refuses = [&](const std::string& op, const std::vector<Tensor>& inputs) {
      EXPECT_TRUE(Throws([&] { Results(op, inputs); }, {std::to_string(bad)})) << op;
    };
    refuses("GatherElements", {x, indices});
    refuses("GatherND", {x, indices});
    refuses("ScatterElements", {x, Zeros({1, 2}), indices});
    refuses("ScatterND", {x, Zeros({1}), indices});
    refuses("ReverseSequence", {x, indices});
  }
  EXPECT_TRUE(
      Rejects("GatherElements X,i -> Y", {F32({2, 2}), {DType::kInt32, {1, 3}}}, {"longer"}));
  EXPECT_TRUE(Rejects("GatherND X,i -> Y", {F32({2}), {DType::kInt32, {2}}}, {"too long"}));
}

TEST(Index, Range) {
  const auto one = [](int64_t value) { return Int64Tensor({}, {value}); };
  constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
  EXPECT_EQ(Results("Range", {one(3)})[0], Int64Tensor({3}, {0, 1, 2}));
  EXPECT_EQ(Results("Range", {one(3), one(1)})[0], Int64Tensor({0}, {}));
  EXPECT_EQ(Results("Range", {one(kMax), one(-kMax - 1), one(-kMax)})[0],
            Int64Tensor({3}, {kMax, 0, -kMax}));
  EXPECT_EQ(Results("Range", {Floats({}, {1}), Floats({}, {2.1}), Floats({}, {0.5})})[0],
            Floats({3}, {1, 1.5, 2}));
  EXPECT_TRUE(Throws([&] { Results("Range", {one(0), one(1), one(0)}); }, {"step is 0"}));
  EXPECT_TRUE(Throws([&] { Results("Range", {one(-kMax), one(kMax)}); }, {"too many"}));
  EXPECT_TRUE(Throws([&] { Results("Range", {Floats({}, {NAN})}); }, {"nan"}));
}

TEST(Index, TrianglesAndReversedSequences) {
  Random random;
  for (const Shape& shape : {Shape{2, 5, 7}, Shape{3, 151, 131}, Shape{1, 0, 3}}) {
    const Array x = random.Values(shape);
    const auto check = shape.elements() < 1000 ? CheckBoth : CheckForward;
    for (const int64_t k : {int64_t{-2}, int64_t{1}, std::numeric_limits<int64_t>::max()}) {
      for (const int upper : {0, 1}) {
        check({fmt::format("Trilu k={} upper={}", k, upper), {x}, Giving([&](const Arrays& in) {
                 return Tabulate(shape, [&](const Index& i) {
                   return (upper == 1 ? i[2] - i[1] >= k : i[2] - i[1] <= k) ? in[0][i] : 0;
                 });
               })});
      }
    }
    for (const int time : {0, 1}) {
      check({fmt::format("ReverseSequence time_axis={}", time),
             {x, random.Below(shape[time] + 1, {shape[1 - time]})},
             Giving([&](const Arrays& in) {
               return Tabulate(shape, [&](Index i) {
                 const auto length = static_cast<int64_t>(in[1][{i[1 - time]}]);
                 if (i[time] < length) i[time] = length - 1 - i[time];
                 return in[0][i];
               });
             })});
    }
  }
}

TEST(Index, OneHotWithValues) {
  EXPECT_EQ(Results("OneHot axis=0", {Int64Tensor({3}, {-1, 2, 0}), Int64Tensor({}, {2}),
                                      Int64Tensor({2}, {5, 9})})[0],
            Int64Tensor({2, 3}, {5, 5, 9, 9, 5, 5}));
}

TEST(Index, Searches) {
  const Tensor mask = Tensor::Of<bool>({2, 1, 3}, {false, true, false, true, false, true});
  EXPECT_EQ(Results("NonZero", {mask})[0], Int64Tensor({3, 3}, {0, 1, 1, 0, 0, 0, 1, 0, 2}));
  EXPECT_EQ(Results("NonZero", {Tensor(DType::kBool, {0, 2})})[0], Int64Tensor({2, 0}, {}));

  const Tensor x = Floats({6}, {NAN, 2, -0.0, NAN, 0, -1});
  EXPECT_EQ(Results("UniqueSlices", {x}, 3),
            (std::vector{Int64Tensor({4}, {5, 2, 1, 0}), Int64Tensor({6}, {3, 2, 1, 3, 1, 0}),
                         Int64Tensor({4}, {1, 2, 1, 2})}));
  EXPECT_EQ(Results("UniqueSlices sorted=0", {x}, 3)[0], Int64Tensor({4}, {0, 1, 2, 5}));
  EXPECT_EQ(Results("UniqueSlices", {Zeros({0, 2})}, 3)[0], Int64Tensor({0}, {}));

  // The second box covers the first with its corners swapped, and the third lies apart.
  const Tensor boxes = Floats({1, 3, 4}, {0, 0, 1, 1, 1, 1.1, 0, 0, 5, 5, 6, 6});
  EXPECT_EQ(
      Results("NonMaxSuppression", {boxes, Floats({1, 2, 3}, {1, 2, 3, 2, 1, NAN}),
                                    Int64Tensor({}, {9}), Floats({}, {0.5}), Floats({}, {0})})[0],
      Int64Tensor({3, 3}, {0, 0, 2, 0, 0, 1, 0, 1, 0}));
}

}  // namespace
}  // namespace doppio::test
