// The rounding errors of equal terms all lean one way, so these are the hardest sums for float32.
#include <cmath>

#include "doppio/tests/support/nets.h"
#include "doppio/workspace/predictor.h"

namespace doppio::test {
namespace {

// Their products round badly, each in another way.
constexpr float kFactors[] = {0.1F, 0.7F, 1.3F};

std::string ConstantOf(const char* name, const std::vector<int64_t>& shape, float value) {
  return fmt::format("ConstantFill -> {} shape={} value={:.9f}", name, List(shape), value);
}

void ExpectSumsOf(int64_t terms, float factor, const Tensor& sums) {
  const double expected = static_cast<double>(terms) * factor * factor;
  double squares = 0;
  for (const float sum : sums.values<float>()) squares += std::pow(sum / expected - 1, 2);
  EXPECT_LT(std::sqrt(squares / static_cast<double>(sums.shape().elements())), 2e-5) << factor;
}

// Fills a, b and so on, and expects each element of y to be the sum of `terms` products.
void CheckEqualTerms(const std::string& line, const std::vector<std::vector<int64_t>>& shapes,
                     int64_t terms) {
  SCOPED_TRACE(line + List(shapes[0]));
  for (const float factor : kFactors) {
    Workspace workspace;
    workspace.SetThreads(1);
    for (size_t i = 0; i < shapes.size(); ++i)
      workspace.RunOperatorOnce(Op(ConstantOf(std::array{"a", "b", "c"}[i], shapes[i], factor)));
    workspace.RunOperatorOnce(Op(line));
    ExpectSumsOf(terms, factor, workspace.PeekBlob("y"));
  }
}

TEST(EqualTerms, MatrixProducts) {
  constexpr int64_t kDepth = 300'000;
  for (const auto& [m, n] : {std::pair(1, 1), {1, 9}, {9, 1}, {3, 9}, {7, 9}, {17, 20}}) {
    CheckEqualTerms("MatMul a,b -> y", {{m, kDepth}, {kDepth, n}}, kDepth);
    CheckEqualTerms("MatMul a,b -> y trans_b=1", {{m, kDepth}, {n, kDepth}}, kDepth);
    CheckEqualTerms("MatMul a,b -> y trans_a=1", {{kDepth, m}, {kDepth, n}}, kDepth);
  }
}

TEST(EqualTerms, Convolutions) {
  CheckEqualTerms("Conv a,b -> y", {{1, 1000, 8, 8}, {3, 1000, 7, 7}}, 49'000);
  CheckEqualTerms("Conv a,b -> y", {{1, 72, 8, 8}, {16, 72, 7, 7}}, 49 * 72);  // Narrow.
  CheckEqualTerms("ConvGradient a,b,c -> y,db",
                  {{16, 2, 129, 129}, {2, 2, 2, 2}, {16, 2, 128, 128}}, 16 * 128 * 128);
  CheckEqualTerms("ConvGradient a,b,c -> y,db group=2",
                  {{16, 2, 129, 129}, {2, 1, 2, 2}, {16, 2, 128, 128}}, 16 * 128 * 128);
}

TEST(EqualTerms, WinogradConvolutions) {
  CheckEqualTerms("Conv a,b -> y", {{1, 512, 38, 38}, {32, 512, 3, 3}}, 9 * 512);
  CheckEqualTerms("ConvGradient a,b,c -> y,db", {{8, 32, 98, 98}, {32, 32, 3, 3}, {8, 32, 96, 96}},
                  8 * 96 * 96);
  CheckEqualTerms("ConvGradient a,b,c -> y,db", {{4, 32, 68, 68}, {32, 32, 5, 5}, {4, 32, 64, 64}},
                  4 * 64 * 64);
}

TEST(EqualTerms, BitmaskProducts) {
  constexpr int64_t kDepth = 1 << 20;
  for (const int64_t rows : {1, 5}) {
    for (const float factor : kFactors) {
      Workspace workspace;
      workspace.RunNetOnce(
          Net({ConstantOf("x", {rows, kDepth}, factor), ConstantOf("wide", {2, kDepth}, factor),
               "ConstantFill -> b shape=[2]", "BitmaskCompress wide -> v,m,o,s",
               "BitmaskFC x,v,m,o,s,b -> y", ConstantOf("tall", {kDepth, 2}, factor),
               "BitmaskCompress tall -> v,m,o,s", "BitmaskFCGradient y,v,m,o,s,x -> dx"}));
      ExpectSumsOf(kDepth, factor, workspace.PeekBlob("y"));
      ExpectSumsOf(kDepth, factor, workspace.PeekBlob("dx"));
    }
  }
}

TEST(EqualTerms, APredictorsLayers) {
  for (const int64_t depth : {32'769, 33'100, 1'000'003}) {
    for (const float factor : kFactors) {
      Predictor predictor(Net({ConstantOf("w", {3, depth}, factor)}), Net({"FC x,w -> y"}));
      ExpectSumsOf(depth, factor,
                   predictor.Run({Floats({2, depth}, std::vector(2 * depth, factor))})[0]);
    }
  }
}

}  // namespace
}  // namespace doppio::test
