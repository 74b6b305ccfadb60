#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

Array PlainRotation(const Arrays& in, bool interleaved) {
  Array y = in[0];
  const int last = y.shape.rank() - 1;
  const int64_t pairs = in[1].shape[in[1].shape.rank() - 1];
  ForEachIndex(y.shape.With(last, pairs), [&](const Index& angle) {
    Index a = angle;
    Index b = angle;
    a.back() *= interleaved ? 2 : 1;
    b.back() = a.back() + (interleaved ? 1 : pairs);
    y[a] = in[0][a] * in[1][angle] - in[0][b] * in[2][angle];
    y[b] = in[0][b] * in[1][angle] + in[0][a] * in[2][angle];
  });
  return y;
}

TEST(RotaryEmbedding, TurnsPairsInBothLayouts) {
  Random random;
  const std::vector<std::array<Shape, 2>> cases = {
      {{{2}, {1}}},          {{{2, 3, 5, 22}, {2, 1, 5, 11}}},
      {{{3, 4, 9}, {4, 3}}}, {{{3, 0, 4}, {1, 2}}},
      {{{3, 5}, {3, 0}}},    {{{9, 130, 64}, {130, 32}}}};
  for (const auto& [x, angles] : cases) {
    for (const bool interleaved : {false, true}) {
      Arrays inputs = {random.Values(x), random.Values(angles), random.Values(angles)};
      if (x.elements() > 2) inputs[0].values[1] = std::numeric_limits<double>::quiet_NaN();
      CheckForward({fmt::format("RotaryEmbedding interleaved={:d}", interleaved), inputs,
                    Giving([=](const Arrays& in) { return PlainRotation(in, interleaved); })});
    }
  }
}

TEST(RotaryEmbedding, RejectsAnglesThatDoNotFit) {
  const auto rejects = [](const std::string& args, const Shape& angles, const char* words) {
    return Rejects("RotaryEmbedding x,cos,sin -> y" + args, {F32({3, 8}), F32(angles), F32(angles)},
                   {words});
  };
  EXPECT_TRUE(rejects("", {3, 5}, "more angles"));
  EXPECT_TRUE(rejects("", {2, 4}, "must broadcast"));
  EXPECT_TRUE(rejects(" rotated=4", {3, 4}, "one angle for every two"));
}

}  // namespace
}  // namespace doppio::test
