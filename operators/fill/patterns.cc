#include "doppio/operators/fill/patterns.h"

#include <cstring>

#include "doppio/kernels/copy/bytes.h"
#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {

int64_t RangeFill::Infer(Specs& io) const {
  const Shape shape = OutputShape(io);
  io.SetOutput(0, DType::kFloat32, shape);
  return shape.elements();
}

Kernel RangeFill::Cpu(int64_t count, const CpuDevice&) {
  return {"fill", [count](const Buffers& io) {
            ParallelForDynamic(count, 1, [y = io.out<float>(0)](Share share) {
              for (int64_t i = share.begin; i < share.end; ++i) y[i] = static_cast<float>(i);
            });
          }};
}

ConstantFill::Params DiagonalFill::Infer(Specs& io) const {
  ConstantFill::Params params = constant.Infer(io);
  const Shape& shape = params.spec.shape;
  Require(params.spec.dtype != DType::kString, "strings cannot fill a diagonal");
  Require(shape.rank() == 2 ||
              (shape.rank() > 2 && std::ranges::count(shape, shape[0]) == shape.rank()),
          "shape {} must have two axes, or more that are equally long", shape);
  return params;
}

Kernel DiagonalFill::Cpu(const ConstantFill::Params& params, const CpuDevice& cpu) {
  const Shape& shape = params.spec.shape;
  int64_t step = 0;
  for (int axis = 1; axis <= shape.rank(); ++axis) step += shape.From(axis).elements();
  return {"fill",
          [params, step, zeros = PrepareZeros(params.spec.bytes(), cpu)](const Buffers& io) {
            const void* value = params.value ? params.value->data() : io.inputs[1];
            const size_t size = SizeOf(params.spec.dtype);
            zeros.run(io);
            for (int64_t i = 0; i < params.spec.shape.elements(); i += step)
              std::memcpy(io.out<std::byte>(0) + i * size, value, size);
          }};
}

void Float16ConstantFill::Describe(Schema& op) {
  Fill::Describe(op);
  op.Arg("value", value, "It is rounded to the nearest float16.");
}

ConstantFill::Params Float16ConstantFill::Infer(Specs& io) const {
  const TensorSpec y = {DType::kFloat16, OutputShape(io)};
  io.SetOutput(0, y.dtype, y.shape);
  return {y, std::make_shared<const Tensor>(Tensor::Of<Float16>({}, {RoundTo<Float16>(value)}))};
}

void ByteStringFill::Describe(Schema& op) {
  Fill::Describe(op);
  op.Arg("values", values, "One string, with a byte for each element in row-major order.");
}

Literal ByteStringFill::Infer(Specs& io) const {
  Require(values && values->dtype() == DType::kString && values->shape().elements() == 1,
          "argument 'values' must be one string");
  const std::string& bytes = values->values<std::string>()[0];
  const Shape shape = OutputShape(io);
  io.SetOutput(0, DType::kUInt8, shape);
  return std::make_shared<const Tensor>(Tensor::Of<uint8_t>(shape, {bytes.begin(), bytes.end()}));
}

}  // namespace doppio::ops
