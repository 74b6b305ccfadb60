#include <cmath>

#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

// An 8-bit table in both of its forms, and the values that it stands for.
struct ByteTableCase {
  ByteTableCase(Random& random, int64_t rows, int64_t columns)
      : bytes(random.Below(256, {rows, columns}, DType::kUInt8)),
        scale_bias(random.Values({rows, 2})),
        fused({rows, columns + 8}, DType::kUInt8),
        reals(bytes.shape) {
    const Tensor pairs = scale_bias.ToTensor();
    ForEachIndex(fused.shape, [&](const Index& i) {
      if (i[1] >= columns) {
        fused[i] = static_cast<const uint8_t*>(pairs.data())[i[0] * 8 + i[1] - columns];
      } else {
        fused[i] = bytes[i];
        reals[i] = bytes[i] * scale_bias[{i[0], 0}] + scale_bias[{i[0], 1}];
      }
    });
  }

  Array bytes;
  Array scale_bias;
  Array fused;
  Array reals;
};

TEST(RowwiseTables, Lookups) {
  Random random;
  const Array lengths({4}, {3, 0, 300, 1}, DType::kInt32);
  for (const int64_t columns : {0, 1, 7, 20, 64, 93, 530}) {
    const ByteTableCase table(random, 11, columns);
    const Array indices = random.Below(11, {304}, columns % 2 == 0 ? DType::kInt64 : DType::kInt32);
    const Array weights = random.Positive({304});
    const auto row = [&](int64_t i, int64_t column) {
      return table.reals[{static_cast<int64_t>(indices.values[i]), column}];
    };
    const auto check = [&](const std::string& op, bool weighted, bool mean) {
      Array y({4, columns});
      for (int64_t segment = 0, i = 0; segment < 4; ++segment) {
        const double length = lengths.values[segment];
        for (int k = 0; k < length; ++k, ++i) {
          for (int64_t c = 0; c < columns; ++c)
            y[{segment, c}] += row(i, c) * (weighted ? weights.values[i] : 1) / (mean ? length : 1);
        }
      }
      const bool fused = op.find("Fused") != std::string::npos;
      Arrays inputs = {fused ? table.fused : table.bytes, indices, lengths};
      if (weighted) inputs.insert(inputs.begin() + 1, weights);
      if (!fused) inputs.push_back(table.scale_bias);
      CheckForward({"SparseLengths" + op, inputs, [&](const Arrays&) { return Arrays{y}; }, 1e-5});
    };
    check("SumFused8BitRowwise", false, false);
    check("MeanFused8BitRowwise", false, true);
    check("WeightedSumFused8BitRowwise", true, false);
    check("Sum8BitsRowwise", false, false);
    check("Mean8BitsRowwise", false, true);
    check("WeightedSum8BitsRowwise", true, false);
    check("WeightedMean8BitsRowwise", true, true);
    CheckForward(
        {"GatherFused8BitRowwise", {table.fused, indices}, Giving([&](const Arrays&) {
           return Tabulate({304, columns}, [&](const Index& i) { return row(i[0], i[1]); });
         })});
    const auto reals = Giving([&](const Arrays&) { return table.reals; });
    CheckForward({"Fused8BitRowwiseQuantizedToFloat", {table.fused}, reals});
    CheckForward({"Rowwise8BitQuantizedToFloat", {table.bytes, table.scale_bias}, reals});
  }
}

TEST(RowwiseTables, QuantizeToTheNearestStep) {
  const Tensor x = Floats({3, 4}, {-1, 0.2, 1.8, 509, 7, 7, 7, 7, 1, std::nanf(""), 2, 3});
  const std::vector<Tensor> unfused = Results("FloatToRowwiseQuantized8Bits", {x}, 2);
  const std::span bytes = unfused[0].values<uint8_t>().first(8);
  EXPECT_TRUE(std::ranges::equal(bytes, std::array{0, 1, 1, 255, 0, 0, 0, 0}));

  const double nan = std::nan("");
  const Array expected({3, 4}, {-1, 1, 1, 509, 7, 7, 7, 7, nan, nan, nan, nan});
  ExpectNear(Results("Rowwise8BitQuantizedToFloat", unfused)[0], expected);
  for (const std::string name :
       {"Fused8BitRowwiseQuantized", "Fused8BitRowwiseQuantizedHalfScaleBias"}) {
    const std::vector<Tensor> table = Results("FloatTo" + name, {x});
    ExpectNear(Results(name + "ToFloat", table)[0], expected);
    const std::vector<Tensor> of_halves =
        Results("HalfFloatTo" + name, Results("FloatToHalf", {x}));
    ExpectNear(Results("Cast to=1", Results(name + "ToHalfFloat", of_halves))[0], expected);
  }
}

TEST(RowwiseTables, RefuseWhatWouldReadOutOfBounds) {
  const TensorSpec index = {DType::kInt32, {1}};
  EXPECT_TRUE(Rejects("GatherFused8BitRowwise T,I -> Y", {{DType::kUInt8, {2, 7}}, index},
                      {"too short", "8 bytes"}));
  EXPECT_TRUE(
      Rejects("GatherFused8BitRowwise T,I -> Y", {{DType::kUInt8, {0, 9}}, index}, {"index 0"}));
  EXPECT_TRUE(Rejects("SparseLengthsSumFused8BitRowwise T,I,L -> Y",
                      {{DType::kUInt8, {0, 9}}, index, index}, {"index 0"}));
  EXPECT_TRUE(Rejects("SparseLengthsSum8BitsRowwise T,I,L,S -> Y",
                      {{DType::kUInt8, {2, 9}}, index, index, F32({1, 2})}, {"float32[2, 2]"}));
}

}  // namespace
}  // namespace doppio::test
