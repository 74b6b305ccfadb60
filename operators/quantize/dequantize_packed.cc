#include "doppio/operators/quantize/dequantize_packed.h"

#include <cmath>
#include <cstring>

#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {

// A block starts with its scale and ends with its codes. Codes of 4 bits have the first half of the
// block in the low bits of 16 bytes, and the second half in the high bits. Their fifth bits, if
// they have any, lie in the 4 bytes before those.
struct BlockFormat {
  static constexpr int kValues = 32;
  using Levels = std::array<int8_t, 16>;

  std::string_view name;
  int64_t bytes;
  int bits;
  // A float16 that follows the scale, and is added to each value. Without one, the codes are
  // centred on 0.
  bool has_minimum = false;
  const Levels* levels = nullptr;  // What the codes stand for, if they are not evenly spaced.
  bool exponent_scale = false;     // One byte, for a power of two, in place of a float16.

  int Level(const uint8_t* block, int i) const {
    if (bits == 8) return static_cast<int8_t>(block[bytes - kValues + i]);
    const uint8_t* codes = block + bytes - kValues / 2;
    int code = codes[i % 16] >> (i / 16 * 4) & 15;
    if (bits == 5) code |= (codes[i / 8 - 4] >> (i % 8) & 1) << 4;
    if (levels != nullptr) return (*levels)[code];
    return has_minimum ? code : code - (1 << (bits - 1));
  }

  void Decode(const uint8_t* block, float* y) const {
    std::array<Float16, 2> header;
    std::memcpy(static_cast<void*>(header.data()), block, sizeof(header));
    const float scale = exponent_scale ? std::ldexp(1.0F, block[0] - 128) : ToFloat(header[0]);
    const float minimum = has_minimum ? ToFloat(header[1]) : 0;
    for (int i = 0; i < kValues; ++i) y[i] = scale * static_cast<float>(Level(block, i)) + minimum;
  }
};

namespace {

constexpr BlockFormat::Levels kNonLinearLevels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                                  1,    13,   25,  38,  53,  69,  89,  113};
// Twice the floats of 4 bits. The scale is halved to make up for that.
constexpr BlockFormat::Levels kFloat4Levels = {0, 1,  2,  3,  4,  6,  8,  12,
                                               0, -1, -2, -3, -4, -6, -8, -12};

constexpr auto kBlockFormats =
    std::to_array<BlockFormat>({{"gguf:q4_0", 18, 4},
                                {"gguf:q4_1", 20, 4, /*has_minimum=*/true},
                                {"gguf:q5_0", 22, 5},
                                {"gguf:q5_1", 24, 5, /*has_minimum=*/true},
                                {"gguf:q8_0", 34, 8},
                                {"gguf:q8_1", 36, 8},
                                {"gguf:iq4_nl", 18, 4, false, &kNonLinearLevels},
                                {"gguf:mxfp4", 17, 4, false, &kFloat4Levels, true}});

}  // namespace

void DequantizePacked::Describe(Schema& op) {
  op.Input("X", TypeList<uint8_t>(), "The bytes of the blocks, as a vector.");
  op.Output("Y", "float32.");
  op.Arg("format", format, "How a block is laid out.")
      .OneOf({"gguf:q4_0", "gguf:q4_1", "gguf:q5_0", "gguf:q5_1", "gguf:q8_0", "gguf:q8_1",
              "gguf:iq4_nl", "gguf:mxfp4"});
  op.Arg("shape", shape, "Y's sizes. The last must be a multiple of 32.").AtLeast(0);
}

DequantizePacked::Params DequantizePacked::Infer(Specs& io) const {
  const Shape y(shape);
  Require(!shape.empty() && shape.back() % BlockFormat::kValues == 0,
          "the shape is {}, but its last size must be a multiple of {}", y, BlockFormat::kValues);
  const Params params = {&*std::ranges::find(kBlockFormats, format, &BlockFormat::name),
                         y.elements() / BlockFormat::kValues};
  RequireSpec(io.input(0), {DType::kUInt8, {params.blocks * params.format->bytes}});
  io.SetOutput(0, DType::kFloat32, y);
  return params;
}

double DequantizePacked::Flops(const Params& params) {
  return 2.0 * BlockFormat::kValues * static_cast<double>(params.blocks);
}

Kernel DequantizePacked::Cpu(const Params& params, const CpuDevice&) {
  return {"blocks", [params](const Buffers& io) {
            ParallelForDynamic(params.blocks, BlockFormat::kValues, [&](Share share) {
              for (int64_t i = share.begin; i < share.end; ++i) {
                params.format->Decode(io.in<uint8_t>(0) + i * params.format->bytes,
                                      io.out<float>(0) + i * BlockFormat::kValues);
              }
            });
          }};
}

}  // namespace doppio::ops
