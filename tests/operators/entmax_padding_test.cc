// Entries of -infinity leave the bits of the others alone: results, gradients and losses.
#include <cmath>
#include <numeric>

#include "doppio/tests/support/device.h"
#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

constexpr double kMaskedLogit = -std::numeric_limits<double>::infinity();

// Where the entries of a row go in a longer one.
struct Padding {
  int64_t length;
  Index places;

  Array Apply(const Array& rows, double fill) const {
    Array padded(rows.shape.With(1, length), rows.dtype);
    std::fill(padded.values.begin(), padded.values.end(), fill);
    ForEachIndex(rows.shape, [&](const Index& from) {
      Index to = from;
      to[1] = places[from[1]];
      padded[to] = rows[from];
    });
    return padded;
  }
};

// After the entries, before them, and among them. A GPU promises the first, within one kernel.
std::vector<Padding> Paddings(int64_t count, int64_t length, DType dtype, Random& random) {
  Padding after = {length, Index(count)};
  std::iota(after.places.begin(), after.places.end(), 0);
  if (OnGpu()) {
    const int64_t longest_in_registers = dtype == DType::kFloat64 ? 2048 : 4096;
    if (count <= longest_in_registers && length > longest_in_registers) return {};
    return {after};
  }
  Padding before = after;
  for (int64_t& place : before.places) place += length - count;
  Padding among = {length, {}};
  for (int64_t i = 0; i < length; ++i) {
    if (random.Between(1, length - i) <= count - std::ssize(among.places))
      among.places.push_back(i);
  }
  return {after, before, among};
}

// The rows run from flat to peaked, so that their supports have all sizes.
Array RowsOfEverySpread(const Shape& shape, DType dtype, Random& random) {
  const auto logit = [&](const Index& i) {
    return std::ldexp(random.Between(-1000000, 1000000) / 3e5, static_cast<int>(-3 * (i[0] % 5)));
  };
  return Array(Tabulate(shape, logit, dtype).ToTensor());
}

Arrays Outputs(const std::string& op, const Arrays& inputs, int outputs = 1) {
  std::vector<Tensor> tensors;
  for (const Array& input : inputs) tensors.push_back(input.ToTensor());
  Arrays arrays;
  for (const Tensor& result : Results(op, tensors, outputs, /*threads=*/1))
    arrays.emplace_back(result);
  return arrays;
}

void ExpectSameMapping(const std::string& type, const std::string& arguments, const Array& x,
                       const Array& dy, const Padding& padding) {
  SCOPED_TRACE(type + arguments);
  const std::string forward = type + arguments + " axis=1";
  const std::string backward = type + "Gradient" + arguments + " axis=1";
  const Array y = Outputs(forward, {x})[0];
  const Array padded_y = padding.Apply(y, 0);
  EXPECT_EQ(Outputs(forward, {padding.Apply(x, kMaskedLogit)})[0].values, padded_y.values);
  EXPECT_EQ(Outputs(backward, {padded_y, padding.Apply(dy, 7)})[0].values,
            padding.Apply(Outputs(backward, {y, dy})[0], 0).values);
}

void ExpectSameLoss(const Array& x, const Array& dy, const Padding& padding) {
  const Shape rows = {x.shape[0]};
  const Array alpha({}, {1.25}, x.dtype);
  const Array first(rows, DType::kInt64);
  const Array moved(rows, std::vector(rows[0], static_cast<double>(padding.places[0])),
                    first.dtype);
  const Arrays plain = Outputs("EntmaxBisectLoss", {x, first, alpha}, 2);
  const Arrays padded =
      Outputs("EntmaxBisectLoss", {padding.Apply(x, kMaskedLogit), moved, alpha}, 2);
  EXPECT_EQ(padded[0].values, plain[0].values);
  EXPECT_EQ(Outputs("EntmaxBisectLossGradient", {padded[1], moved, plain[0], alpha}, 2)[1].values,
            Outputs("EntmaxBisectLossGradient", {plain[1], first, plain[0], alpha}, 2)[1].values);
  EXPECT_EQ(Outputs("EntmaxBisectGradient", {padded[1], padding.Apply(dy, 7), alpha}, 2)[1].values,
            Outputs("EntmaxBisectGradient", {plain[1], dy, alpha}, 2)[1].values);
}

// Pads the second axis of `shape` to `length`.
void ExpectSameBits(const Shape& shape, int64_t length) {
  const std::vector<std::pair<std::string, std::string>> family = {{"Sparsemax", ""},
                                                                   {"Entmax15", ""},
                                                                   {"EntmaxBisect", " alpha=0.5"},
                                                                   {"EntmaxBisect", " alpha=1.25"},
                                                                   {"EntmaxBisect", " alpha=2.25"},
                                                                   {"NormmaxBisect", ""},
                                                                   {"BudgetBisect", " budget=2.5"}};
  Random random;
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    const Array x = RowsOfEverySpread(shape, dtype, random);
    const Array dy = random.Values(shape, dtype);
    for (const Padding& padding : Paddings(shape[1], length, dtype, random)) {
      SCOPED_TRACE(fmt::format("{} {} in {}, from {}", dtype, shape, length, padding.places[0]));
      ForEachSimdTarget([&] {
        for (const auto& [type, arguments] : family)
          ExpectSameMapping(type, arguments, x, dy, padding);
        if (shape.rank() == 2) ExpectSameLoss(x, dy, padding);
      });
    }
  }
}

TEST(EntmaxPadding, RowsThatStayShort) {
  ExpectSameBits({19, 3}, 6);
  ExpectSameBits({19, 32}, 33);
  ExpectSameBits({5, 45}, 96);
}

TEST(EntmaxPadding, RowsThatBecomeLong) {
  ExpectSameBits({19, 7}, 300);
  ExpectSameBits({5, 96}, 97);
  ExpectSameBits({5, 256}, 257);
}

TEST(EntmaxPadding, RowsThatAreLong) {
  ExpectSameBits({5, 257}, 700);
  ExpectSameBits({3, 4100}, 5200);
}

TEST(EntmaxPadding, RowsAlongAnInnerAxis) {
  ExpectSameBits({2, 40, 9}, 51);
  ExpectSameBits({2, 40, 2}, 301);
  ExpectSameBits({1, 300, 9}, 4097);
}

TEST(EntmaxPadding, ARowIsNotChangedByLongerOnesBesideIt) {
  Random random;
  const Array full = RowsOfEverySpread({70, 70}, DType::kFloat32, random);
  Array causal = full;
  ForEachIndex(full.shape, [&](const Index& i) {
    if (i[1] > i[0]) causal[i] = kMaskedLogit;
  });
  ForEachSimdTarget([&] {
    const Array y = Outputs("Entmax15", {causal})[0];
    for (int64_t row = 0; row < 70; ++row) {
      const auto start = [&](const Array& array) {
        return std::vector(array.values.begin() + 70 * row, array.values.begin() + 71 * row + 1);
      };
      EXPECT_EQ(Outputs("Entmax15", {Array({row + 1}, start(full))})[0].values, start(y)) << row;
    }
  });
}

}  // namespace
}  // namespace doppio::test
