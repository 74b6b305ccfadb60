#include "doppio/operators/int8_layer.h"

#include <cmath>

#include "doppio/operators/checks.h"

namespace doppio::ops {

Kernel Int8Layer::WithPacking(Kernel product, int64_t bytes,
                              std::function<void(const IntegerWeights&, void*)> pack) const {
  product.packing = {
      .input = kW,
      .bytes = static_cast<size_t>(bytes),
      .run =
          [pack = std::move(pack), zero_point = w_zero_point](const Buffers& io) {
            pack({DType::kUInt8, io.inputs[kW], {&zero_point, 1}, io.in<int32_t>(kBias)},
                 io.packed);
          },
      .layout = "int8",
      .input_count = bias ? 2 : 1};
  product.run = [run = std::move(product.run)](const Buffers& io) {
    std::array<const void*, IntegerInput::kResidual + 1> inputs = {io.inputs[kX], io.packed};
    inputs[IntegerInput::kResidual] = io.in<void>(kResidual);
    run({inputs, io.outputs, io.scratch});
  };
  return product;
}

void Int8LayerArgs::Describe(Schema& op, std::string_view x_doc, std::string_view w_doc) {
  op.Input("X", kQUInt8, x_doc);
  op.Input("W", kQUInt8, w_doc);
  op.OptionalInput("b", kQInt32,
                   "Bias, one for each channel of Y. It is added to the integer sums, so its scale "
                   "is taken to be X's times W's.");
  result.Describe(op);
}

Int8Layer Int8LayerArgs::Infer(Specs& io, const Shape& y) const {
  const auto [x, w, b] = io.inputs<3>();
  if (b.present) {
    RequireElements(b, y[y.rank() - 1], "channels of the result");
    Require(b.quantization.zero_point == 0, "the zero point of {} must be 0", b);
  }
  const Quantization weights = QuantizationOf(w);
  Requantization requantization = {.a = QuantizationOf(x),
                                   .c_type = DType::kUInt8,
                                   .c = result.Stated(),
                                   .clamp = ClampFor(relu)};
  requantization.a.scale *= weights.scale;
  Require(std::isfinite(requantization.a.scale * (1 / requantization.c.scale)),
          "the scales of X and W are too large for Y_scale");
  io.SetOutput(0, DType::kQUInt8, y, requantization.c);
  return {y, requantization, weights.zero_point, b.present};
}

}  // namespace doppio::ops
