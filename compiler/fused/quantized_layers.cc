#include "doppio/compiler/fused/quantized_layers.h"

#include "doppio/compiler/fused/quantized.h"
#include "doppio/kernels/conv/integer.h"
#include "doppio/kernels/layout/broadcast.h"

namespace doppio::ops {
namespace {

DType ActivationTypeOf(const QuantizationArgs& args) {
  return args.get() ? DType::kUInt8 : DType::kFloat32;
}

// A residual that broadcasts is added after the product, which then stops at its float32 sums.
Requantization WithinProduct(const QuantizedLayer::Surroundings& surroundings) {
  const Requantization& whole = surroundings.requantization;
  if (!surroundings.broadcast) return whole;
  return {.a = whole.a, .c_type = DType::kFloat32, .rounded = whole.rounded};
}

Kernel Surrounded(const Kernel& product, const QuantizedLayer::Surroundings& surroundings,
                  const CpuDevice& cpu) {
  using enum PackedLayer::Input;
  const auto& [whole, dynamic_elements, broadcast, bytes] = surroundings;
  if (!dynamic_elements && !broadcast) return product;
  Chain chain;
  std::vector inputs = {In(kX), In(kFilters), In(kScale), In(kShift),
                        broadcast ? Chain::None() : In(kResidual)};
  if (dynamic_elements) {
    inputs[kX] = chain.Temporary(*dynamic_elements);
    const Slot scale = inputs.emplace_back(chain.Temporary(sizeof(float)));
    const Slot zero_point = inputs.emplace_back(chain.Temporary(1));
    chain.Add(PrepareDynamicQuantize(*dynamic_elements, cpu), {In(kX)},
              {inputs[kX], scale, zero_point});
  }
  const Slot sums = broadcast ? TemporaryFloats(chain, broadcast->first_shape) : Out(0);
  // A residual can only make an empty product's result empty too, so this one is not.
  chain.Add(product, inputs, {sums});
  if (broadcast) {
    const auto of_output = whole.c_type == DType::kUInt8 ? std::optional(whole.c) : std::nullopt;
    AddBroadcastResidual(chain, *broadcast, sums, In(kResidual), whole.residual, of_output, cpu);
  }
  return chain.Finish(product.name);
}

}  // namespace

void QuantizedLayer::DescribeLayer(Schema& op) {
  constexpr TypeList<uint8_t, float> kActivations;
  op.Input("X", kActivations, "Activations.");
  op.Input("W", TypeList<uint8_t>(), "Packed, with their zero points and an int32 bias.");
  op.Input("scale", kFloat32, "One for each filter.");
  op.Input("shift", kFloat32, "The same.");
  op.OptionalInput("residual", kActivations, "Added before the clamp.");
  DescribeResult(op);
  op.Arg("weights_shape", weights_shape, "Before packing: [filters, spatial axes..., channels].");
  for (QuantizationArgs* args : {&x, &rounded, &residual, &y}) args->Describe(op);
}

QuantizedLayer::Surroundings QuantizedLayer::Surround(Specs& io, const Shape& shape) const {
  const InputSpec input = io.input(kX);
  const InputSpec other = io.input(kResidual);
  RequireSpec(input, {ActivationTypeOf(x), input.shape});
  if (other.present) RequireSpec(other, {ActivationTypeOf(residual), other.shape});
  const BroadcastResidual broadcast = SetResult(io, shape);
  const TensorSpec result = {ActivationTypeOf(y),
                             other.present ? BroadcastShape(shape, other.shape).value() : shape};
  io.SetOutput(0, result.dtype, result.shape);
  const size_t bytes = input.bytes() + Shape(weights_shape).elements() +
                       2 * io.input(kScale).bytes() + (other.present ? other.bytes() : 0) +
                       result.bytes();
  return {{x.value(), result.dtype, y.value(), rounded.get(), residual.get(), clamp},
          x.get() ? std::nullopt : std::optional(input.shape.elements()),
          broadcast,
          static_cast<double>(bytes)};
}

void QuantizedConv::Describe(Schema& op) {
  DescribeLayer(op);
  op.Arg("group", args.group, "As Conv's.").AtLeast(1);
  op.Engine(args.engine);
  args.window.Describe(op);
}

QuantizedConv::Params QuantizedConv::Infer(Specs& io) const {
  InputSpec w = io.input(kFilters);
  w.shape = Shape(weights_shape);
  const Convolution conv = args.Resolve(io.input(kX), w);
  return {conv, Surround(io, args.OutputShape(conv))};
}

Kernel QuantizedConv::Cpu(const Params& params, const CpuDevice& cpu) {
  return Surrounded(PrepareIntegerConv(params.conv, WithinProduct(params.surroundings), cpu),
                    params.surroundings, cpu);
}

void QuantizedFC::Describe(Schema& op) {
  DescribeLayer(op);
  op.Arg("axis", axis, "The first axis of X that folds into K.");
}

QuantizedFC::Params QuantizedFC::Infer(Specs& io) const {
  const InputSpec input = io.input(kX);
  const auto [m, k] = input.AsMatrix(axis);
  const auto [n, features] = Shape(weights_shape).AsMatrix(1);
  Require(k == features, "X {} has {} features, but the weights take {}", input, k, features);
  GemmParams gemm = GemmParams::Dense(m, k, n);
  gemm.bias = true;
  return {gemm, Surround(io, input.shape.Before(input.Axis(axis)).Append({n}))};
}

Kernel QuantizedFC::Cpu(const Params& params, const CpuDevice& cpu) {
  return Surrounded(PrepareGemm(params.gemm, WithinProduct(params.surroundings), cpu),
                    params.surroundings, cpu);
}

}  // namespace doppio::ops
