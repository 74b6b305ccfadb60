#include "doppio/operators/int8/conversions.h"

#include <utility>

#include "doppio/kernels/quantize/quantize.h"
#include "doppio/runtime/tensor/quantized_tensor.h"

namespace doppio::ops {

void Int8Quantize::Describe(Schema& op) {
  op.Input("X", kFloat32, "Any shape. A NaN counts as 0.");
  op.Output("Y", "Of quint8.");
  result.Describe(op);
}

TensorSpec Int8Quantize::Infer(Specs& io) const {
  const TensorSpec y = {DType::kQUInt8, io.input(0).shape, result.Stated()};
  io.SetOutput(0, y.dtype, y.shape, y.quantization);
  return y;
}

Kernel Int8Quantize::Cpu(const TensorSpec& y, const CpuDevice& cpu) {
  return PrepareQuantize(y.shape.elements(), y.quantization, cpu);
}

void Int8Dequantize::Describe(Schema& op) {
  op.Input("X", kQUInt8, "Any shape.");
  op.Output("Y", "Of float32.");
}

TensorSpec Int8Dequantize::Infer(Specs& io) {
  const InputSpec x = io.input(0);
  io.SetOutput(0, DType::kFloat32, x.shape);
  return {x.dtype, x.shape, QuantizationOf(x)};
}

Kernel Int8Dequantize::Cpu(const TensorSpec& x, const CpuDevice& cpu) {
  return PrepareDequantize(x.shape.elements(), x.quantization, cpu);
}

void Int8Fill::Describe(Schema& op) {
  const bool bytes = dtype == DType::kQUInt8;
  op.Output("Y", bytes ? "Of quint8." : "Of qint32.");
  op.Arg("shape", shape, "Y's sizes.").AtLeast(0);
  op.Arg("values", values,
         bytes ? "One string, with a byte for each element." : "In row-major order.");
  op.Arg("Y_scale", scale, "An element q stands for Y_scale * (q - Y_zero_point).");
  op.Arg("Y_zero_point", zero_point, "The element that stands for 0.");
}

Literal Int8Fill::Infer(Specs& io) const {
  const Shape y(shape);
  int64_t count = values ? values->shape().elements() : 0;
  if (count > 0 && dtype == DType::kQUInt8) {
    Require(values->dtype() == DType::kString && count == 1,
            "argument 'values' must be one string of bytes (s)");
    count = std::ssize(values->values<std::string>()[0]);
  } else if (count > 0) {
    Require(values->dtype() == DType::kInt64,
            "argument 'values' must be a list of integers (ints)");
    for (const int64_t value : values->values<int64_t>())
      Require(std::in_range<int32_t>(value), "the value {} does not fit int32", value);
  }
  Require(count == y.elements(), "shape {} takes {} values, but there are {}", y, y.elements(),
          count);
  io.SetOutput(0, dtype, y,
               internal::CheckedQuantization(dtype, scale, static_cast<double>(zero_point)));
  return values;
}

Kernel Int8Fill::Cpu(const Literal& values, const CpuDevice&) {
  return {"copy", [values](const Buffers& io) {
            if (values->dtype() == DType::kString) {
              std::ranges::copy(values->values<std::string>()[0], io.out<char>(0));
            } else {
              std::ranges::copy(values->values<int64_t>(), io.out<int32_t>(0));
            }
          }};
}

}  // namespace doppio::ops
