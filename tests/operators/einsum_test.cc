#include <cmath>
#include <map>

#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

// Compares with a sum over every combination of positions.
void CheckEinsum(const std::vector<std::string>& terms, const std::string& output,
                 const std::map<char, int64_t>& sizes, DType dtype) {
  const auto shape_of = [&](const std::string& letters) {
    Index dims;
    for (const char letter : letters) dims.push_back(sizes.at(letter));
    return Shape(dims);
  };
  Random random;
  Arrays inputs;
  std::string equation;
  std::string all;
  for (const std::string& term : terms) {
    inputs.push_back(random.Values(shape_of(term), dtype));
    equation += (equation.empty() ? "" : ",") + term;
    for (const char letter : term) {
      if (all.find(letter) == all.npos) all += letter;
    }
  }
  const auto reference = [&](const Arrays& in) {
    Array y(shape_of(output), dtype);
    ForEachIndex(shape_of(all), [&](const Index& i) {
      const auto at = [&](const std::string& letters) {
        Index index;
        for (const char letter : letters) index.push_back(i[all.find(letter)]);
        return index;
      };
      double product = 1;
      for (size_t k = 0; k < terms.size(); ++k) product *= in[k][at(terms[k])];
      y[at(output)] += product;
    });
    return y;
  };
  CheckForward(
      {fmt::format("Einsum equation={}->{}", equation, output), inputs, Giving(reference), 1e-5});
}

TEST(Linear, Einsum) {
  for (const DType dtype : {DType::kFloat32, DType::kInt32}) {
    for (const int64_t d : {0, 1, 19}) {
      const std::map<char, int64_t> sizes = {{'b', 2}, {'h', 3}, {'q', 5}, {'k', 35}, {'d', d}};
      CheckEinsum({"bqhd", "bkhd"}, "bhqk", sizes, dtype);
      CheckEinsum({"bhqk", "bkhd"}, "bqhd", sizes, dtype);
      CheckEinsum({"dqb", "kd"}, "kq", sizes, dtype);
      CheckEinsum({"qdh", "d"}, "hq", sizes, dtype);
      CheckEinsum({"qd", "qd"}, "q", sizes, dtype);
      CheckEinsum({"qqd", "dh", "hb"}, "bq", sizes, dtype);
      CheckEinsum({"ddq"}, "", sizes, dtype);
    }
  }
  EXPECT_TRUE(Rejects("Einsum A,B -> Y equation=i,i", {F32({2}), F32({3})}, {"does not match"}));
  EXPECT_TRUE(Rejects("Einsum A -> Y equation=i->j", {F32({2})}, {"'j'"}));
}

TEST(Linear, Det) {
  // The first needs its rows swapped, and the second is singular.
  EXPECT_EQ(Results("Det", {Floats({2, 2, 2}, {0, 2, 3, 1, 0, 1, 0, 2})})[0], Floats({2}, {-6, 0}));
  EXPECT_EQ(Results("Det", {Zeros({0, 0})})[0], Floats({}, {1}));
  EXPECT_TRUE(std::isnan(Results("Det", {Floats({2, 2}, {0, 1, NAN, 1})})[0].values<float>()[0]));
  EXPECT_TRUE(Rejects("Det X -> Y", {F32({2, 3})}, {"not square"}));
}

}  // namespace
}  // namespace doppio::test
