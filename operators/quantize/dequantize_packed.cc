#include "doppio/operators/quantize/dequantize_packed.h"

#include <cmath>
#include <cstring>

#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {

struct BlockFormat {
  std::string_view name;
  int64_t values;
  int64_t bytes;
  void (*decode)(const uint8_t* block, float* y);
};

namespace {

float HalfAt(const uint8_t* bytes) {
  return ToFloat(Float16{static_cast<uint16_t>(bytes[0] | bytes[1] << 8)});
}

// Code `i` of a field. Its first `span` codes lie in the lowest bits of `span` bytes, the next ones
// in the bits above those, and so on until those bytes are full.
int InterleavedCode(const uint8_t* field, int bits, int span, int i) {
  const int per_byte = 8 / bits;
  const int byte = field[i / span / per_byte * span + i % span];
  return byte >> (i / span % per_byte * bits) & ((1 << bits) - 1);
}

// The scale, perhaps a minimum, perhaps the codes' fifth bits, and their low four bits.
template <int kBits, bool kHasMinimum>
void DecodeSmallBlock(const uint8_t* block, float* y) {
  const float scale = HalfAt(block);
  const float minimum = kHasMinimum ? HalfAt(block + 2) : 0;
  const uint8_t* high = block + (kHasMinimum ? 4 : 2);
  for (int i = 0; i < 32; ++i) {
    int code = InterleavedCode(high + (kBits == 5 ? 4 : 0), 4, 16, i);
    if (kBits == 5) code += 16 * InterleavedCode(high, 1, 1, i);
    y[i] = scale * static_cast<float>(kHasMinimum ? code : code - (1 << (kBits - 1))) + minimum;
  }
}

void ScaleSignedBytes(float scale, const uint8_t* codes, int count, float* y) {
  for (int i = 0; i < count; ++i) y[i] = scale * static_cast<float>(static_cast<int8_t>(codes[i]));
}

template <int kHeaderBytes>
void DecodeQ8(const uint8_t* block, float* y) {
  ScaleSignedBytes(HalfAt(block), block + kHeaderBytes, 32, y);
}

void DecodeQ8K(const uint8_t* block, float* y) {
  float scale = 0;
  std::memcpy(&scale, block, sizeof(scale));
  ScaleSignedBytes(scale, block + sizeof(scale), 256, y);
}

void DecodeIq4(const uint8_t* block, float* y) {
  constexpr std::array<float, 16> kLevels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                             1,    13,   25,  38,  53,  69,  89,  113};
  const float scale = HalfAt(block);
  for (int i = 0; i < 32; ++i) y[i] = scale * kLevels[InterleavedCode(block + 2, 4, 16, i)];
}

// Floats of 4 bits, after a byte of exponent. The levels are doubled, and the scale halved.
void DecodeMxFp4(const uint8_t* block, float* y) {
  constexpr std::array<float, 16> kLevels = {0, 1,  2,  3,  4,  6,  8,  12,
                                             0, -1, -2, -3, -4, -6, -8, -12};
  const float scale = std::ldexp(1.0F, block[0] - 128);
  for (int i = 0; i < 32; ++i) y[i] = scale * kLevels[InterleavedCode(block + 1, 4, 16, i)];
}

// The K formats have 256 values, in groups of 16 or 32. A group's scale and minimum are small
// integers, which the block's own float16 numbers multiply.

// 16 bytes of the groups' scales and minima, 64 of codes, and the block's two factors.
void DecodeQ2K(const uint8_t* block, float* y) {
  const float scale = HalfAt(block + 80);
  const float minimum = HalfAt(block + 82);
  for (int i = 0; i < 256; ++i) {
    const int group = block[i / 16];
    y[i] = scale * static_cast<float>((group & 15) * InterleavedCode(block + 16, 2, 32, i)) -
           minimum * static_cast<float>(group >> 4);
  }
}

// 32 bytes of the codes' high bits, 64 of their low ones, 8 and 4 of the groups' scales, the
// factor.
void DecodeQ3K(const uint8_t* block, float* y) {
  const float scale = HalfAt(block + 108);
  for (int i = 0; i < 256; ++i) {
    const int code = InterleavedCode(block + 32, 2, 32, i) + 4 * InterleavedCode(block, 1, 32, i);
    const int group =
        InterleavedCode(block + 96, 4, 8, i / 16) + 16 * InterleavedCode(block + 104, 2, 4, i / 16);
    y[i] = scale * static_cast<float>((group - 32) * (code - 4));
  }
}

// The two factors, 12 bytes of the groups' scales and minima, perhaps 32 of the codes' fifth bits,
// and 128 of their low bits.
template <int kBits>
void DecodeQ4KOrQ5K(const uint8_t* block, float* y) {
  // Part 0 is the scale, and 1 the minimum. The last four groups use the bits that the first leave.
  const auto six_bits = [field = block + 4](int part, int group) {
    const int byte = field[4 * part + group % 4];
    return group < 4 ? byte & 63
                     : InterleavedCode(field + 8, 4, 4, 4 * part + group % 4) + 16 * (byte >> 6);
  };
  const float scale = HalfAt(block);
  const float minimum = HalfAt(block + 2);
  for (int i = 0; i < 256; ++i) {
    int code = InterleavedCode(block + (kBits == 5 ? 48 : 16), 4, 32, i);
    if (kBits == 5) code += 16 * InterleavedCode(block + 16, 1, 32, i);
    y[i] = scale * static_cast<float>(six_bits(0, i / 32) * code) -
           minimum * static_cast<float>(six_bits(1, i / 32));
  }
}

// 128 bytes of the codes' low bits, 64 of their high ones, 16 of the groups' scales, and the
// factor.
void DecodeQ6K(const uint8_t* block, float* y) {
  const float scale = HalfAt(block + 208);
  for (int i = 0; i < 256; ++i) {
    const int code = InterleavedCode(block, 4, 64, i) + 16 * InterleavedCode(block + 128, 2, 32, i);
    y[i] = scale * static_cast<float>(static_cast<int8_t>(block[192 + i / 16]) * (code - 32));
  }
}

constexpr auto kBlockFormats = std::to_array<BlockFormat>({
    {"gguf:q4_0", 32, 18, DecodeSmallBlock<4, false>},
    {"gguf:q4_1", 32, 20, DecodeSmallBlock<4, true>},
    {"gguf:q5_0", 32, 22, DecodeSmallBlock<5, false>},
    {"gguf:q5_1", 32, 24, DecodeSmallBlock<5, true>},
    {"gguf:q8_0", 32, 34, DecodeQ8<2>},
    {"gguf:q8_1", 32, 36, DecodeQ8<4>},
    {"gguf:iq4_nl", 32, 18, DecodeIq4},
    {"gguf:mxfp4", 32, 17, DecodeMxFp4},
    {"gguf:q2_k", 256, 84, DecodeQ2K},
    {"gguf:q3_k", 256, 110, DecodeQ3K},
    {"gguf:q4_k", 256, 144, DecodeQ4KOrQ5K<4>},
    {"gguf:q5_k", 256, 176, DecodeQ4KOrQ5K<5>},
    {"gguf:q6_k", 256, 210, DecodeQ6K},
    {"gguf:q8_k", 256, 292, DecodeQ8K},
});

}  // namespace

void DequantizePacked::Describe(Schema& op) {
  op.Input("X", TypeList<uint8_t>(), "The bytes of the blocks, as a vector.");
  op.Output("Y", "float32.");
  op.Arg("format", format, "How a block is laid out.")
      .OneOf({"gguf:q4_0", "gguf:q4_1", "gguf:q5_0", "gguf:q5_1", "gguf:q8_0", "gguf:q8_1",
              "gguf:iq4_nl", "gguf:mxfp4", "gguf:q2_k", "gguf:q3_k", "gguf:q4_k", "gguf:q5_k",
              "gguf:q6_k", "gguf:q8_k"});
  op.Arg("shape", shape, "Y's sizes. The last must be whole blocks.").AtLeast(0);
}

DequantizePacked::Params DequantizePacked::Infer(Specs& io) const {
  const Shape y(shape);
  const BlockFormat& block = *std::ranges::find(kBlockFormats, format, &BlockFormat::name);
  Require(!shape.empty() && shape.back() % block.values == 0,
          "the shape is {}, but its last size must be a multiple of {}", y, block.values);
  const Params params = {&block, y.elements() / block.values};
  RequireSpec(io.input(0), {DType::kUInt8, {params.blocks * block.bytes}});
  io.SetOutput(0, DType::kFloat32, y);
  return params;
}

double DequantizePacked::Flops(const Params& params) {
  return 2 * static_cast<double>(params.blocks * params.format->values);
}

Kernel DequantizePacked::Cpu(const Params& params, const CpuDevice&) {
  return {"blocks", [params](const Buffers& io) {
            ParallelForDynamic(params.blocks, params.format->values, [&](Share share) {
              for (int64_t i = share.begin; i < share.end; ++i) {
                params.format->decode(io.in<uint8_t>(0) + i * params.format->bytes,
                                      io.out<float>(0) + i * params.format->values);
              }
            });
          }};
}

}  // namespace doppio::ops
