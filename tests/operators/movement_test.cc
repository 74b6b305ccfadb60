#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

// Calls `visit(piece, index in it, index in the whole)`.
void ForEachElement(const Shape& whole, int axis, const Index& sizes,
                    const std::function<void(size_t, const Index&, const Index&)>& visit) {
  ForEachIndex(whole, [&](const Index& i) {
    Index inside = i;
    size_t piece = 0;
    while (inside[axis] >= sizes[piece]) inside[axis] -= sizes[piece++];
    visit(piece, inside, i);
  });
}

void CheckPieces(const Shape& whole, int axis, const Index& sizes, DType dtype, Random& random) {
  Arrays pieces;
  for (const int64_t size : sizes) pieces.push_back(random.Values(whole.With(axis, size), dtype));
  const Array split_info({std::ssize(sizes)}, std::vector<double>(sizes.begin(), sizes.end()),
                         DType::kInt32);
  const auto join = [&](const Arrays& in) {
    Array y(whole, dtype);
    ForEachElement(whole, axis, sizes,
                   [&](size_t p, const Index& j, const Index& i) { y[i] = in[p][j]; });
    return Arrays{y, split_info};
  };
  const auto cut = [&](const Arrays& in) {
    Arrays out = pieces;
    ForEachElement(whole, axis, sizes,
                   [&](size_t p, const Index& j, const Index& i) { out[p][j] = in[0][i]; });
    return out;
  };
  const Array x = random.Values(whole, dtype);
  for (const OperatorCase& test :
       {OperatorCase{fmt::format("Concat axis={}", axis - whole.rank()), pieces, join},
        OperatorCase{fmt::format("Split axis={} split={}", axis, List(sizes)), {x}, cut},
        OperatorCase{fmt::format("Split axis={}", axis), {x, split_info}, cut}}) {
    CheckForward(test);
    if (dtype == DType::kFloat32) CheckGradient(test);
  }
}

TEST(Movement, ConcatAndSplit) {
  Random random;
  CheckPieces({7}, 0, {7}, DType::kFloat32, random);
  CheckPieces({2, 6, 3}, 1, {1, 0, 5}, DType::kFloat32, random);
  CheckPieces({3, 2, 9}, 2, {4, 5}, DType::kInt8, random);
  CheckPieces({5, 3}, 0, {2, 3}, DType::kInt64, random);
  CheckPieces({0, 3}, 1, {1, 2}, DType::kFloat32, random);
  CheckPieces({9001, 7}, 1, {1, 0, 2, 4}, DType::kInt32, random);
  CheckPieces({301, 131}, 1, {1, 3, 7, 15, 32, 73}, DType::kInt8, random);
  CheckPieces({5, 101, 103}, 1, {3, 97, 1}, DType::kFloat32, random);
}

TEST(Movement, AddAxisStacksAndUnstacks) {
  Random random;
  const auto stack = [](const Arrays& in) {
    const std::vector<double>& a = in[0].values;
    const std::vector<double>& b = in[1].values;
    return Arrays{Array({2, 2}, {a[0], b[0], a[1], b[1]}), Array({2}, {1, 1}, DType::kInt32)};
  };
  CheckBoth({"Concat axis=-1 add_axis=1", {random.Values({2}), random.Values({2})}, stack});
  CheckBoth({"Split axis=1 add_axis=1", {random.Values({2, 2})}, [](const Arrays& in) {
               const std::vector<double>& x = in[0].values;
               return Arrays{Array({2}, {x[0], x[2]}), Array({2}, {x[1], x[3]})};
             }});
}

TEST(Movement, TheOrderGivesTheDefaultAxis) {
  const auto specs = Workspace().InferShapes(
      Net({"Concat X,X -> nchw", "Split X -> nhwc,rest order=NHWC"}), {{"X", F32({1, 2, 3, 4})}});
  EXPECT_EQ(specs.at("nchw").shape, Shape({1, 4, 3, 4}));
  EXPECT_EQ(specs.at("nhwc").shape, Shape({1, 2, 3, 2}));
}

TEST(Movement, Strings) {
  const std::string text(100, 'x');
  Workspace workspace;
  workspace.FeedBlob("X", Tensor::Of<std::string>({2, 2}, {"a", "", text, "d"}));
  workspace.RunNetOnce(Net({"Split X -> left,right", "Concat right,left -> X"}));
  EXPECT_EQ(workspace.FetchBlob("X"), Tensor::Of<std::string>({2, 2}, {"", "a", "d", text}));
}

TEST(Movement, Errors) {
  EXPECT_TRUE(
      Rejects("Concat A,B -> Y", {F32({2, 3}), F32({3, 3})}, {"'B' float32[3, 3]", "axis 1"}));
  EXPECT_TRUE(Rejects("Concat A,B -> Y", {F32({2, 3}), F32({2})}, {"cannot be joined"}));
  EXPECT_TRUE(Rejects("Concat A,B -> Y", {F32({2, 3}), {DType::kInt32, {2, 3}}}, {"int32"}));
  EXPECT_TRUE(Rejects("Split X -> A,B", {F32({2, 3})}, {"evenly"}));
  EXPECT_TRUE(Rejects("Split X -> A,B split=[1,1]", {F32({2, 3})}, {"add up to the 3"}));
  EXPECT_TRUE(Rejects("Split X -> A,B split=[3]", {F32({2, 3})}, {"1 sizes for 2 outputs"}));
  EXPECT_TRUE(Rejects("Split X -> A,A", {F32({2, 4})}, {"'A' twice"}));
}

}  // namespace
}  // namespace doppio::test
