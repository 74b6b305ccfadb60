#include <cmath>
#include <map>

#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

TEST(Language, EncodesPositions) {
  Random random;
  for (const Array& positions : {Array({2, 3}, {0, 0, 1, -7, 1e6, 1e6}, DType::kInt64),
                                 random.Below(3, {500, 4}), Array({0, 2}, DType::kInt32)}) {
    CheckForward({"SinusoidPositionEncoding embedding_size=37 alpha=500.0 amplitude=2.0",
                  {positions},
                  Giving([](const Arrays& in) {
                    return Tabulate(in[0].shape.Append({37}), [&](const Index& i) {
                      const double angle =
                          in[0][{i[0], i[1]}] / std::pow(500, static_cast<double>(i[2]) / 37);
                      return 2 * (i[2] % 2 == 0 ? std::sin(angle) : std::cos(angle));
                    });
                  })});
  }
}

TEST(Language, Perplexity) {
  ExpectNear(Results("Perplexity", {Floats({2}, {0.5, 0.125})})[0], Array({}, {4}));
  ExpectNear(Results("Perplexity", {Zeros({0})})[0], Array({}, {1}));
}

TEST(Language, DecodesGreedily) {
  // The first sequence's best classes are 1, 1, 0, 1, and the second has only a 2.
  const Tensor x = Floats({4, 2, 3}, {0, 1, 1, 0, 0, 1, 0, 1, 0, 0, 1, 0,  //
                                      1, 0, 0, 0, 1, 0, 0, 1, 0, 0, 1, 0});
  const Tensor lengths = Tensor::Of<int32_t>({2}, {4, 1});
  const std::vector<Tensor> merged = Results("CTCGreedyDecoder", {x, lengths}, 2);
  EXPECT_EQ(merged[0], Tensor::Of<int32_t>({2}, {2, 1}));
  EXPECT_EQ(merged[1], Tensor::Of<int32_t>({3}, {1, 1, 2}));
  EXPECT_EQ(Results("CTCGreedyDecoder merge_repeated=0", {x, lengths}, 2)[1],
            Tensor::Of<int32_t>({4}, {1, 1, 1, 2}));
  for (const char* op : {"CTCGreedyDecoder", "CTCBeamSearchDecoder"}) {
    EXPECT_TRUE(Throws([&] { Results(op, {x, Tensor::Of<int32_t>({2}, {5, 1})}, 2); }, {"0 to 4"}));
    EXPECT_EQ(Results(op, {Zeros({0, 2, 3})}, 2)[0], Tensor(DType::kInt32, {2}));
    const Tensor nan = Floats({3, 1, 2}, std::vector(6, std::nanf("")));
    EXPECT_EQ(Results(op, {nan}, 2)[1].shape(), Shape{0});
  }
}

TEST(Language, AWideBeamSumsAllPaths) {
  const Array x = Random().Positive({5, 1, 3});
  std::map<std::vector<double>, double> totals;
  ForEachIndex({3, 3, 3, 3, 3}, [&](const Index& path) {
    std::vector<double> labels;
    double probability = 1;
    for (int64_t t = 0; t < 5; ++t) {
      probability *= x[{t, 0, path[t]}];
      if (path[t] != 0 && (t == 0 || path[t] != path[t - 1]))
        labels.push_back(static_cast<double>(path[t]));
    }
    totals[labels] += probability;
  });
  const std::vector<Tensor> results =
      Results("CTCBeamSearchDecoder beam_width=64 num_candidates=4", {x.ToTensor()}, 3);
  Array probabilities({4});
  std::vector<double> labels;
  for (int64_t i = 0; i < 4; ++i) {
    const auto best = std::ranges::max_element(totals, {}, [](const auto& e) { return e.second; });
    EXPECT_EQ(Array(results[0]).values[i], best->first.size());
    labels.insert(labels.end(), best->first.begin(), best->first.end());
    probabilities.values[i] = best->second;
    totals.erase(best);
  }
  EXPECT_EQ(Array(results[1]).values, labels);
  ExpectNear(results[2], probabilities);
}

TEST(Language, ABeamDoesNotUnderflow) {
  const Array x = Tabulate(
      {4000, 3, 3}, [](const Index& i) { return i[2] == 1 + (i[0] + i[1]) % 2 ? 0.5 : 0.01; });
  const std::vector<Tensor> results =
      Results("CTCBeamSearchDecoder beam_width=1", {x.ToTensor()}, 2);
  EXPECT_EQ(results[0], Tensor::Of<int32_t>({3}, {4000, 4000, 4000}));
}

}  // namespace
}  // namespace doppio::test
