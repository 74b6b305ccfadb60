// Int8Conv and Int8FC, with the Int8Sum and the Int8Relu after them in their epilogue.
#pragma once

#include "doppio/operators/conv/int8_conv.h"
#include "doppio/operators/linear/int8_fc.h"

namespace doppio::ops {

// The layer's own result is still rounded to its Y_scale, so fusing changes at most the way that a
// tie in the sum is rounded.
template <class Layer>
struct WithInt8Epilogue : Layer {
  float sum_scale = 1;
  int64_t sum_zero_point = 0;

  void Describe(Schema& op) {
    Layer::DescribeLayer(op);
    op.OptionalInput("residual", kQUInt8, "Shaped like Y.");
    op.Output("Y", "The layer's result, plus the residual.")
        .InPlaceIfSameShape({Int8Layer::kResidual});
    op.Arg("sum_scale", sum_scale, "That of Y, if there is a residual.");
    op.Arg("sum_zero_point", sum_zero_point, "Likewise.");
    op.Arg("relu", this->layer.relu, "Whether a Relu comes last.");
  }

  typename Layer::Params Infer(Specs& io) const {
    typename Layer::Params params = Layer::Infer(io);
    const InputSpec residual = io.input(Int8Layer::kResidual);
    if (!residual.present) return params;
    const Shape& y = params.layer.y;
    Require(residual.shape == y, "{} must have the shape of the other term, {}", residual, y);
    Requantization& epilogue = params.layer.requantization;
    epilogue.rounded = epilogue.c;
    epilogue.residual = QuantizationOf(residual);
    epilogue.c = {sum_scale, static_cast<int32_t>(sum_zero_point)};
    io.SetOutput(0, DType::kQUInt8, y, epilogue.c);
    return params;
  }
};

using FusedInt8Conv =
    Named<"FusedInt8Conv", WithInt8Epilogue<Int8Conv>, "Int8Conv, a residual and a Relu.">;
using FusedInt8FC =
    Named<"FusedInt8FC", WithInt8Epilogue<Int8FC>, "Int8FC, a residual and a Relu.">;

}  // namespace doppio::ops
