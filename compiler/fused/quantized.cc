#include "doppio/compiler/fused/quantized.h"

#include "doppio/kernels/layout/broadcast.h"

namespace doppio::ops {
namespace {

constexpr TypeList<uint8_t> kUnsignedBytes;

// Gives the output the input's shape, and returns the number of elements.
int64_t MapTo(Specs& io, DType dtype) {
  io.SetOutput(0, dtype, io.input(0).shape);
  return io.input(0).shape.elements();
}

Kernel PrepareNearestBytes(const AxisResize& axis) {
  internal::RequireWithinMemoryCap(axis.out * sizeof(int64_t));
  std::vector<int64_t> sources(axis.out);
  for (int64_t position = 0; position < axis.out; ++position)
    axis.ForEachTap(position, [&](int64_t index, double) { sources[position] = index; });
  return {"nearest", [axis, sources = std::move(sources)](const Buffers& io) {
            ParallelFor(axis.outer * axis.out, axis.inner, [&](Share share) {
              for (int64_t i = share.begin; i < share.end; ++i) {
                const int64_t from = i / axis.out * axis.in + sources[i % axis.out];
                std::copy_n(io.in<uint8_t>(0) + from * axis.inner, axis.inner,
                            io.out<uint8_t>(0) + i * axis.inner);
              }
            });
          }};
}

}  // namespace

void QuantizeTensor::Describe(Schema& op) {
  op.Input("X", kFloat32, "Any shape.");
  op.Output("Y", "Shaped like X.");
  y.Describe(op);
}

TensorConversion::Params QuantizeTensor::Infer(Specs& io) const {
  return {MapTo(io, DType::kUInt8), y.value()};
}

Kernel QuantizeTensor::Cpu(const Params& params, const CpuDevice& cpu) {
  return PrepareQuantize(params.elements, params.quantization, cpu);
}

void DequantizeTensor::Describe(Schema& op) {
  op.Input("X", kUnsignedBytes, "Any shape.");
  op.Output("Y", "Shaped like X.");
  x.Describe(op);
}

TensorConversion::Params DequantizeTensor::Infer(Specs& io) const {
  return {MapTo(io, DType::kFloat32), x.value()};
}

Kernel DequantizeTensor::Cpu(const Params& params, const CpuDevice& cpu) {
  return PrepareDequantize(params.elements, params.quantization, cpu);
}

void FlipSign::Describe(Schema& op) {
  op.Input("X", kEightBitIntegers, "Any shape.");
  op.Output("Y", "Of the other type.");
}

int64_t FlipSign::Infer(Specs& io) {
  return MapTo(io, io.input(0).dtype == DType::kUInt8 ? DType::kInt8 : DType::kUInt8);
}

Kernel FlipSign::Cpu(int64_t elements, const CpuDevice&) { return PrepareSignFlip(elements); }

void LookUpBytes::Describe(Schema& op) {
  op.Input("X", kUnsignedBytes, "Any shape.");
  op.Output("Y", "Shaped like X.").InPlace({0});
  op.Arg("table", table, "The result for each of the 256 values.").Between(0, 255);
}

LookUpBytes::Params LookUpBytes::Infer(Specs& io) const {
  Params params = {MapTo(io, DType::kUInt8)};
  Require(table.size() == params.table.size(), "the table has {} entries", table.size());
  std::ranges::copy(table, params.table.begin());
  return params;
}

Kernel LookUpBytes::Cpu(const Params& params, const CpuDevice& cpu) {
  return PrepareByteLookup(params.elements, params.table, cpu);
}

void QuantizedAdd::Describe(Schema& op) {
  op.Input("X", kUnsignedBytes, "The first term.");
  op.Input("residual", kUnsignedBytes, "The second.");
  op.Output("Y", "The sum.").InPlaceIfSameShape({0, 1});
  for (QuantizationArgs* args : {&x, &residual, &y}) args->Describe(op);
  op.Arg("low", clamp.low, "The least sum; 0 for Relu.");
  op.Arg("high", clamp.high, "The greatest.");
}

QuantizedAdd::Params QuantizedAdd::Infer(Specs& io) const {
  const auto [a, b] = io.inputs<2>();
  PackedLayer epilogue;
  epilogue.clamp = clamp;
  epilogue.broadcast_residual = true;
  const PackedLayer::BroadcastResidual broadcast = epilogue.SetResult(io, a.shape, /*residual=*/1);
  const Shape shape = BroadcastShape(a.shape, b.shape).value();
  io.SetOutput(0, DType::kUInt8, shape);
  return {shape.elements(), {x.value(), residual.value()}, y.value(), clamp, broadcast};
}

Kernel QuantizedAdd::Cpu(const Params& params, const CpuDevice& cpu) {
  if (!params.broadcast)
    return PrepareQuantizedSum(params.elements, params.terms, params.y, params.clamp, cpu);
  const Shape& shape = params.broadcast->first_shape;
  Chain chain;
  const Slot first = TemporaryFloats(chain, shape);
  chain.Add(PrepareDequantize(shape.elements(), params.terms[0], cpu), {In(0)}, {first});
  AddBroadcastResidual(chain, *params.broadcast, first, In(1), params.terms[1], params.y, cpu);
  return chain.Finish("broadcast");
}

void AddBroadcastResidual(Chain& chain, const ElementwiseChain::Params& addition, Slot sums,
                          Slot residual, std::optional<Quantization> of_residual,
                          std::optional<Quantization> of_output, const CpuDevice& cpu) {
  const ElementwiseChain::Link& add = addition.links.front();
  if (of_residual) {
    const Slot bytes = std::exchange(residual, TemporaryFloats(chain, add.operand));
    chain.Add(PrepareDequantize(add.operand.elements(), *of_residual, cpu), {bytes}, {residual});
  }
  const bool in_place = addition.first_shape.elements() == add.result.elements();
  const Slot total = !of_output ? Out(0) : in_place ? sums : TemporaryFloats(chain, add.result);
  chain.Add(ElementwiseChain::Cpu(addition, cpu), {sums, residual}, {total});
  if (of_output)
    chain.Add(PrepareQuantize(add.result.elements(), *of_output, cpu), {total}, {Out(0)});
}

void QuantizedPool::Describe(Schema& op) {
  op.Input("X", kUnsignedBytes, "[N, ..., C].");
  op.Output("Y", "One element for each window and channel.");
  args.DescribeArgs(op);
  x.Describe(op);
  y.Describe(op);
  op.Arg("reduction", reduction, "Lets global pooling take an empty image, as ReduceMean does.");
}

QuantizedPool::Params QuantizedPool::Infer(Specs& io) const {
  const InputSpec image = io.input(0);
  std::optional<Pooling> pooling;
  Shape shape = image.shape;
  if (reduction && args.window_args.Spatial(image).elements() == 0) {
    for (int axis = 1; axis < shape.rank() - 1; ++axis) shape = shape.With(axis, 1);
  } else {
    pooling = args.Resolve(image);
    shape = pooling->window.OutputShape(pooling->window.channels);
  }
  io.SetOutput(0, DType::kUInt8, shape);
  return {pooling, shape.elements(), x.value(), y.value()};
}

Kernel QuantizedPool::Cpu(const Params& params, const CpuDevice& cpu) {
  if (params.pooling)
    return PrepareQuantizedPool(*params.pooling, params.x, params.y, Clamp(), cpu);
  // The mean of nothing is NaN, which is quantised to the zero point.
  return {"fill", [elements = params.elements, zero = params.y.zero_point](const Buffers& io) {
            std::fill_n(io.out<uint8_t>(0), elements, static_cast<uint8_t>(zero));
          }};
}

void ResizeBytes::Describe(Schema& op) {
  op.Input("X", kUnsignedBytes, "Any shape.");
  resize.DescribeAfterX(op);
}

Resize::Params ResizeBytes::Infer(Specs& io) const { return resize.Infer(io); }

Kernel ResizeBytes::Cpu(const Resize::Params& params, const CpuDevice& cpu) {
  return PrepareResize(params, cpu, PrepareNearestBytes);
}

}  // namespace doppio::ops
