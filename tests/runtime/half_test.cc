#include <cmath>

#include "doppio/kernels/map/in_float32.h"
#include "doppio/runtime/tensor/tensor_proto.h"
#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

template <class Half>
class Halves : public testing::Test {
 protected:
  static constexpr int kMantissa = std::is_same_v<Half, Float16> ? 10 : 7;
  static constexpr int kInfinity = 0x7fff >> kMantissa << kMantissa;

  // From the definition of the format, with infinity taken for the next power of two.
  static double Magnitude(int bits) {
    const int exponent = bits >> kMantissa;
    const int mantissa = bits % (1 << kMantissa) + (exponent > 0 ? 1 << kMantissa : 0);
    return std::ldexp(mantissa, std::max(exponent, 1) - (kInfinity >> kMantissa) / 2 - kMantissa);
  }
};
using HalfTypes = testing::Types<Float16, BFloat16>;
TYPED_TEST_SUITE(Halves, HalfTypes);

TYPED_TEST(Halves, WidenExactlyAndRoundToTheNearestEven) {
  using Half = TypeParam;
  std::vector<float> floats;
  std::vector<Half> rounded;
  std::vector<float> widened;
  const auto add = [&](float value, int bits) {
    const float exact =
        bits == this->kInfinity ? INFINITY : static_cast<float>(this->Magnitude(bits));
    floats.insert(floats.end(), {value, -value});
    rounded.insert(rounded.end(),
                   {Half{static_cast<uint16_t>(bits)}, Half{static_cast<uint16_t>(bits | 0x8000)}});
    widened.insert(widened.end(), {exact, -exact});
  };
  for (int bits = 0; bits < this->kInfinity; ++bits) {
    const auto tie = static_cast<float>((this->Magnitude(bits) + this->Magnitude(bits + 1)) / 2);
    add(static_cast<float>(this->Magnitude(bits)), bits);
    add(std::nextafter(tie, 0.0F), bits);
    add(tie, bits + bits % 2);
    add(std::nextafter(tie, INFINITY), bits + 1);
  }
  add(INFINITY, this->kInfinity);
  for (size_t i = 0; i < floats.size(); ++i) {
    ASSERT_EQ(RoundTo<Half>(floats[i]).bits, rounded[i].bits) << floats[i];
    ASSERT_EQ(ToFloat(rounded[i]), widened[i]);
  }

  const Shape shape = {std::ssize(floats)};
  const Tensor wide = Floats(shape, floats);
  ForEachSimdTarget([&] {
    Tensor halves(kDTypeOf<Half>, shape);
    ops::PrepareNarrowing(halves.spec()).run({std::array{wide.data()}, std::array{halves.data()}});
    EXPECT_TRUE(halves == Tensor::Of(shape, rounded));
    Tensor back = Zeros(shape);
    ops::PrepareWidening(halves.spec())
        .run({std::array{std::as_const(halves).data()}, std::array{back.data()}});
    EXPECT_TRUE(back == Floats(shape, widened));
  });
}

TYPED_TEST(Halves, ANaNStaysOne) {
  for (const uint32_t bits : {0x7f800001U, 0x7fc00000U, 0xffffffffU}) {
    const Tensor nans = Floats({33}, std::vector(33, std::bit_cast<float>(bits)));
    ForEachSimdTarget([&] {
      Tensor halves(kDTypeOf<TypeParam>, {33});
      ops::PrepareNarrowing(halves.spec())
          .run({std::array{nans.data()}, std::array{halves.data()}});
      for (const TypeParam half : halves.values<TypeParam>())
        EXPECT_TRUE(std::isnan(ToFloat(half)));
    });
  }
}

TYPED_TEST(Halves, SurviveATensorProto) {
  const Tensor tensor = Tensor::Of<TypeParam>({2}, {{0x3f80}, {0xc001}});
  EXPECT_TRUE(internal::TensorFromProto(internal::TensorToProto(tensor)) == tensor);
}

}  // namespace
}  // namespace doppio::test
