#include "doppio/compiler/onnx/narrow_types.h"

#include <cmath>

#include "doppio/base/lists.h"

namespace doppio::onnx {
namespace {

constexpr float kNarrowNaN = std::numeric_limits<float>::quiet_NaN();

// A sign, an exponent and a mantissa, with subnormals, but with no infinity and no NaN.
float FiniteFloat(int code, int exponent_bits, int mantissa_bits, int bias) {
  const int one = 1 << mantissa_bits;
  const int exponent = code / one % (1 << exponent_bits);
  const int mantissa = code % one + (exponent > 0 ? one : 0);
  const float size =
      std::ldexp(static_cast<float>(mantissa), std::max(exponent, 1) - bias - mantissa_bits);
  return code >> (exponent_bits + mantissa_bits) != 0 ? -size : size;
}

float UnsignedCode(int code) { return static_cast<float>(code); }

template <int kBits>
float SignedCode(int code) {
  return static_cast<float>(code < (1 << (kBits - 1)) ? code : code - (1 << kBits));
}

constexpr auto kNarrowTypes = std::to_array<NarrowType>({
    {17, "float8e4m3fn", 8, DType::kFloat32,
     [](int code) { return code % 128 == 127 ? kNarrowNaN : FiniteFloat(code, 4, 3, 7); }},
    {18, "float8e4m3fnuz", 8, DType::kFloat32,
     [](int code) { return code == 128 ? kNarrowNaN : FiniteFloat(code, 4, 3, 8); }},
    {19, "float8e5m2", 8, DType::kFloat32,  // The upper half of a float16.
     [](int code) { return ToFloat(Float16{static_cast<uint16_t>(code << 8)}); }},
    {20, "float8e5m2fnuz", 8, DType::kFloat32,
     [](int code) { return code == 128 ? kNarrowNaN : FiniteFloat(code, 5, 2, 16); }},
    {21, "uint4", 4, DType::kUInt8, UnsignedCode},
    {22, "int4", 4, DType::kInt8, SignedCode<4>},
    {23, "float4e2m1", 4, DType::kFloat32, [](int code) { return FiniteFloat(code, 2, 1, 1); }},
    {24, "float8e8m0", 8, DType::kFloat32,
     [](int code) { return code == 255 ? kNarrowNaN : std::ldexp(1.0F, code - 127); }},
    {25, "uint2", 2, DType::kUInt8, UnsignedCode},
    {26, "int2", 2, DType::kInt8, SignedCode<2>},
});

int CodeAt(const uint8_t* packed, int64_t index, int bits) {
  return packed[index * bits / 8] >> (index * bits % 8) & ((1 << bits) - 1);
}

}  // namespace

const NarrowType* FindNarrowType(int64_t number) {
  const auto* found = std::ranges::find(kNarrowTypes, number, &NarrowType::number);
  return found != kNarrowTypes.end() ? found : nullptr;
}

int64_t PackedBytes(int64_t count, int bits) {
  const int per_byte = 8 / bits;
  return count / per_byte + (count % per_byte != 0 ? 1 : 0);
}

Tensor UnpackCodes(std::span<const uint8_t> packed, Shape::Matrix shape, int bits) {
  Tensor codes(DType::kUInt8, {shape.rows, shape.columns});
  uint8_t* code = codes.values<uint8_t>().data();
  for (int64_t i = 0; i < shape.rows; ++i) {
    const uint8_t* row = packed.data() + i * (std::ssize(packed) / shape.rows);
    for (int64_t j = 0; j < shape.columns; ++j)
      *code++ = static_cast<uint8_t>(CodeAt(row, j, bits));
  }
  return codes;
}

Tensor Widen(const NarrowType& type, std::span<const uint8_t> packed, const Shape& shape) {
  Tensor wide(type.widened, shape);
  TypeList<float, int8_t, uint8_t>::Visit(type.widened, [&]<class T>(T) {
    std::array<T, 256> value_of = {};
    for (int code = 0; code < 1 << type.bits; ++code)
      value_of[code] = static_cast<T>(type.decode(code));
    int64_t index = 0;
    for (T& value : wide.values<T>()) value = value_of[CodeAt(packed.data(), index++, type.bits)];
  });
  return wide;
}

const NarrowType* CheckNarrowInputs(std::string_view name, const Values& inputs) {
  constexpr auto kConverting = std::to_array<std::string_view>(
      {"Cast", "DequantizeLinear", "QuantizeLinear", "Shape", "Size",
       "com.microsoft::DequantizeLinear", "com.microsoft::QuantizeLinear"});
  constexpr auto kMoving = std::to_array<std::string_view>(
      {"Flatten", "Gather", "Identity", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"});
  const auto narrow =
      std::ranges::find_if(inputs, [](const Value& v) { return v.narrow != nullptr; });
  if (narrow == inputs.end() || internal::Contains(kConverting, name)) return nullptr;
  Require(internal::Contains(kMoving, name), "{} is not supported here", narrow->narrow->name);
  return inputs[0].narrow;
}

void RequireNotNarrow(const Value& value) {
  if (value.narrow != nullptr)
    Fail("{} is not supported as the output of a graph", value.narrow->name);
}

}  // namespace doppio::onnx
