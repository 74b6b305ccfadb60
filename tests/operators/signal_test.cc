#include <complex>
#include <numbers>

#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

Array OneInteger(int64_t value) { return {{}, {static_cast<double>(value)}, DType::kInt64}; }

// The real or imaginary part of a bin of the frame that starts at `first`.
double FourierSum(const Array& x, int64_t row, int64_t first, int64_t length, int64_t bin,
                  int64_t part) {
  std::complex<double> sum;
  for (int64_t i = 0; i < length; ++i) {
    const double turns = static_cast<double>(i * bin) / static_cast<double>(length);
    sum += std::complex(x[{row, first + i, 0}], x[{row, first + i, 1}]) *
           std::polar(1.0, -2 * std::numbers::pi * turns);
  }
  return part == 0 ? sum.real() : sum.imag();
}

TEST(Signal, TransformsOfAnyLengthAreTheirSums) {
  Random random;
  for (const Shape& shape : {Shape{2, 1, 2}, {2, 2, 2}, {3, 64, 2}, {12, 101, 2}, {0, 5, 2}}) {
    const auto sums = [=](const Arrays& in) {
      return Tabulate(
          shape, [&](const Index& i) { return FourierSum(in[0], i[0], 0, shape[1], i[1], i[2]); });
    };
    CheckForward({"DFT", {random.Values(shape), OneInteger(1)}, Giving(sums)});
  }
  const auto frames = [](const Arrays& in) {
    return Tabulate({2, 4, 6, 2}, [&](const Index& i) {
      return FourierSum(in[0], i[0], 3 * i[1], 6, i[2], i[3]);
    });
  };
  CheckForward({"STFT onesided=0",
                {random.Values({2, 17, 2}), OneInteger(3), Array({0}), OneInteger(6)},
                Giving(frames)});
}

TEST(Signal, Errors) {
  const TensorSpec zero = {DType::kInt64, {}};
  EXPECT_TRUE(Rejects("DFT X,axis -> Y", {F32({4, 3}), zero}, {"size 1 or 2"}));
  EXPECT_TRUE(Rejects("DFT X,axis -> Y onesided=1", {F32({4, 2}), zero}, {"is complex"}));
  EXPECT_TRUE(Rejects("DFT X,axis,n -> Y", {F32({4, 2}), zero, zero}, {"length is 0"}));
  EXPECT_TRUE(Rejects("STFT X,step -> Y", {F32({1, 4, 1}), zero}, {"step of 0"}));
}

}  // namespace
}  // namespace doppio::test
