#include "doppio/operators/quantized.h"

#include <cmath>

#include "doppio/kernels/chain/chain.h"
#include "doppio/kernels/quantize/quantize.h"
#include "doppio/runtime/tensor/quantized_tensor.h"

namespace doppio::ops {

Quantization QuantizationOf(const InputSpec& input) try {
  return internal::CheckedQuantization(input.dtype, input.quantization.scale,
                                       input.quantization.zero_point);
} catch (const Error& error) {
  Fail("in '{}', {}", input.blob, error.what());
}

void ResultQuantization::Describe(Schema& op) {
  op.Arg("Y_scale", scale_, "An element q of Y stands for Y_scale * (q - Y_zero_point).");
  op.Arg("Y_zero_point", zero_point_, "The element that stands for 0.").Between(0, 255);
  op.Engine(engine_);
}

Quantization ResultQuantization::Stated() const {
  Require(scale_ || !is_dnnlowp(),
          "needs Y_scale; the engine DNNLOWP would choose one at each run, which is not "
          "implemented");
  return StatedOr({});
}

Quantization ResultQuantization::StatedOr(Quantization absent) const {
  Require(!is_dnnlowp() || engine_.find("_16") == std::string::npos,
          "the engine {} has results of 16 bits, which are not implemented", engine_);
  return internal::CheckedQuantization(
      DType::kQUInt8, scale_.value_or(absent.scale),
      static_cast<double>(zero_point_.value_or(absent.zero_point)));
}

void ResultQuantization::DescribeKept(Schema& op) {
  op.Arg("Y_scale", scale_, "Y has X's scale. Another is an error, but for the engine DNNLOWP.");
  op.Arg("Y_zero_point", zero_point_, "Likewise.").Between(0, 255);
  op.Engine(engine_);
}

bool ResultQuantization::Keeps(Quantization x) const {
  return is_dnnlowp() || (scale_.value_or(x.scale) == x.scale &&
                          zero_point_.value_or(x.zero_point) == x.zero_point);
}

Quantization ResultQuantization::Kept(const InputSpec& x) const {
  const Quantization kept = QuantizationOf(x);
  Require(Keeps(kept), "Y_scale is {} and Y_zero_point is {}, but they must be those of {}",
          scale_.value_or(kept.scale), zero_point_.value_or(kept.zero_point), x);
  return kept;
}

Kernel PrepareQuantizedFunction(int64_t elements, Quantization x, Quantization y,
                                const std::function<double(double)>& function,
                                const CpuDevice& cpu) {
  ByteTable table;
  for (int q = 0; q < std::ssize(table); ++q) {
    const double steps = function(static_cast<double>(x.scale) * (q - x.zero_point)) / y.scale;
    table[q] = static_cast<uint8_t>(std::clamp(std::nearbyint(steps) + y.zero_point, 0.0, 255.0));
  }
  return PrepareByteLookup(elements, table, cpu);
}

Kernel ThroughFloat32(const Kernel& kernel, const TensorSpec& x, const TensorSpec& y,
                      const CpuDevice& cpu) {
  Chain chain;
  const Slot real_x = TemporaryFloats(chain, x.shape);
  const Slot real_y = TemporaryFloats(chain, y.shape);
  chain.Add(PrepareDequantize(x.shape.elements(), x.quantization, cpu), {In(0)}, {real_x});
  chain.Add(kernel, {real_x, In(1), In(2)}, {real_y});
  chain.Add(PrepareQuantize(y.shape.elements(), y.quantization, cpu), {real_y}, {Out(0)});
  return chain.Finish(kernel.name);
}

}  // namespace doppio::ops
