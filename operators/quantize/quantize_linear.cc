#include "doppio/operators/quantize/quantize_linear.h"

#include "doppio/kernels/quantize/quantize.h"

namespace doppio::ops {

ScaleLayout::Run ScaleLayout::RunFrom(int64_t element) const {
  const auto [outer, length, inner] = tensor;
  const int64_t along = element / inner % length;
  const int64_t within = element % inner;
  if (block_size == 0)
    return inner > 1 ? Run{inner - within, along, true} : Run{length - along, along, false};
  const int64_t block =
      element / inner / length * internal::CeilDiv(length, block_size) + along / block_size;
  if (inner > 1) return {inner - within, block * inner + within, false};
  return {std::min(block_size - along % block_size, length - along), block, true};
}

ScaleLayout LinearQuantization::Resolve(const Specs& io, DType integers) const {
  const auto [x, scale, zero_point] = io.inputs<3>();
  const bool per_tensor =
      scale.shape.elements() == 1 && (block_size == 0 || scale.shape.rank() < 2);
  if (zero_point.present) {
    // Exporters mix scalars with vectors of one element.
    const bool single = per_tensor && zero_point.shape.elements() == 1;
    RequireSpec(zero_point, {integers, single ? zero_point.shape : scale.shape});
  }
  if (per_tensor) return {integers, {1, 1, x.shape.elements()}};

  const int along = x.Axis(axis);
  const RowLayout tensor = RowsAlong(x, along);
  if (block_size == 0) {
    Require(scale.shape == Shape{tensor.length},
            "the scale {} should have one element, or {} for axis {} of {}", scale, tensor.length,
            axis, x);
    return {integers, tensor};
  }
  const int64_t block = std::clamp<int64_t>(tensor.length, 1, block_size);
  const Shape blocks = x.shape.Before(along)
                           .Append({internal::CeilDiv(tensor.length, block)})
                           .Append(x.shape.From(along + 1));
  Require(scale.shape == blocks, "the scale {} should be {}, for blocks of {} along axis {} of {}",
          scale, blocks, block_size, axis, x);
  return {integers, tensor, block};
}

void QuantizeLinear::Describe(Schema& op) {
  op.Input("X", kFloat32, "Any shape.");
  DescribeScales(op, kQuantizeTargets);
  op.Output("Y", "Shaped like X, with the type of the zero point.");
  op.Arg("dtype", dtype, "Y's TensorProto.DataType if there is no zero point; uint8 if absent.");
}

ScaleLayout QuantizeLinear::Infer(Specs& io) const {
  const InputSpec zero_point = io.input(2);
  const DType integers = dtype                ? internal::DTypeFromNumber(*dtype)
                         : zero_point.present ? zero_point.dtype
                                              : DType::kUInt8;
  Require((kQuantizeTargets.kMask >> static_cast<int>(integers) & 1) != 0,
          "dtype is {}, but must be an integer of 8 or 16 bits", integers);
  io.SetOutput(0, integers, io.input(0).shape);
  return Resolve(io, integers);
}

void DequantizeLinear::Describe(Schema& op) {
  op.Input("X", kDequantizeSources, "Any shape.");
  DescribeScales(op, kDequantizeSources);
  op.Output("Y", "float32, shaped like X.");
}

ScaleLayout DequantizeLinear::Infer(Specs& io) const {
  io.SetOutput(0, DType::kFloat32, io.input(0).shape);
  return Resolve(io, io.input(0).dtype);
}

void DynamicQuantizeLinear::Describe(Schema& op) {
  op.Input("X", kFloat32, "Any shape.");
  op.Output("Y", "uint8, shaped like X.");
  op.Output("scale", "A scalar: the range over 255, or 1 if X is all 0.");
  op.Output("zero_point", "A scalar of uint8.");
}

int64_t DynamicQuantizeLinear::Infer(Specs& io) {
  const Shape shape = io.input(0).shape;
  io.SetOutput(0, DType::kUInt8, shape);
  io.SetOutput(1, DType::kFloat32, {});
  io.SetOutput(2, DType::kUInt8, {});
  return shape.elements();
}

Kernel DynamicQuantizeLinear::Cpu(int64_t elements, const CpuDevice& cpu) {
  return PrepareDynamicQuantize(elements, cpu);
}

}  // namespace doppio::ops
