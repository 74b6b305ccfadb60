#include "doppio/operators/int8/arithmetic.h"

#include <cmath>

#include "doppio/kernels/copy/bytes.h"
#include "doppio/kernels/quantize/quantize.h"
#include "doppio/kernels/softmax/softmax.h"

namespace doppio::ops {
namespace {

// Caffe2 allows no other for a probability.
constexpr Quantization kProbability = {1.0F / 256, 0};
constexpr std::string_view kProbabilityDoc = "Shaped like X. Without Y_scale, its scale is 1/256.";

}  // namespace

void Int8Function::DescribePorts(Schema& op, std::string_view y_doc) {
  op.Input("X", kQUInt8, "Any shape.");
  op.Output("Y", y_doc).InPlaceIfSameShape({0});
}

Int8Function::Params Int8Function::Apply(Specs& io, Quantization y,
                                         std::function<double(double)> function) {
  const InputSpec x = io.input(0);
  io.SetOutput(0, DType::kQUInt8, x.shape, y);
  return {x.shape.elements(), QuantizationOf(x), y, std::move(function)};
}

Kernel Int8Function::Cpu(const Params& params, const CpuDevice& cpu) {
  return PrepareQuantizedFunction(params.elements, params.x, params.y, params.function, cpu);
}

void Int8Relu::Describe(Schema& op) {
  DescribePorts(op, "No less than the zero point.");
  result.DescribeKept(op);
}

Int8Function::Params Int8Relu::Infer(Specs& io) const {
  return Apply(io, result.Kept(io.input(0)), [](double x) { return std::max(x, 0.0); });
}

// A quantiser gives the input of a Relu the zero point 0, and then there is nothing left to do.
Kernel Int8Relu::Cpu(const Params& params, const CpuDevice& cpu) {
  return params.x.zero_point == 0 ? PrepareCopy(params.elements, cpu)
                                  : Int8Function::Cpu(params, cpu);
}

void Int8LeakyRelu::Describe(Schema& op) {
  DescribePorts(op, "Shaped like X.");
  result.Describe(op);
  op.Arg("alpha", alpha, "The slope below 0.");
}

Int8Function::Params Int8LeakyRelu::Infer(Specs& io) const {
  Require(std::isfinite(alpha), "alpha is {}, but must be finite", alpha);
  return Apply(io, result.Stated(), [slope = alpha](double x) { return x < 0 ? slope * x : x; });
}

void Int8Sigmoid::Describe(Schema& op) {
  DescribePorts(op, kProbabilityDoc);
  result.Describe(op);
}

Int8Function::Params Int8Sigmoid::Infer(Specs& io) const {
  return Apply(io, result.StatedOr(kProbability), [](double x) { return 1 / (1 + std::exp(-x)); });
}

void Int8Softmax::Describe(Schema& op) {
  Int8Function::DescribePorts(op, kProbabilityDoc);
  result.Describe(op);
  op.Arg("axis", axis, "The first of the axes that fold into one row.");
}

Int8Softmax::Params Int8Softmax::Infer(Specs& io) const {
  const InputSpec x = io.input(0);
  const TensorSpec y = {x.dtype, x.shape, result.StatedOr(kProbability)};
  io.SetOutput(0, y.dtype, y.shape, y.quantization);
  return {x.AsMatrix(axis), {x.dtype, x.shape, QuantizationOf(x)}, y};
}

Kernel Int8Softmax::Cpu(const Params& params, const CpuDevice& cpu) {
  return ThroughFloat32(PrepareSoftmax(params.rows, cpu), params.x, params.y, cpu);
}

void Int8Summation::Describe(Schema& op) {
  if (two_terms) {
    op.Input("A", kQUInt8, "Any shape.");
    op.Input("B", kQUInt8, "Shaped like A.");
    op.Output("Y", "Shaped like A.").InPlaceIfSameShape({0, 1});
  } else {
    op.Inputs("X", kQUInt8, "Of one shape.");
    op.Output("Y", "Of that shape.").InPlaceIfSameShape({0});
  }
  result.Describe(op);
}

Int8Summation::Params Int8Summation::Infer(Specs& io) const {
  const InputSpec first = io.input(0);
  Params params = {first.shape.elements(), {}, result.Stated(), ClampFor(relu)};
  for (int i = 0; i < io.input_count(); ++i) {
    const InputSpec term = io.input(i);
    Require(term.shape == first.shape, "{} and {} must have the same shape", first, term);
    params.terms.push_back(QuantizationOf(term));
  }
  io.SetOutput(0, DType::kQUInt8, first.shape, params.y);
  return params;
}

Kernel Int8Summation::Cpu(const Params& params, const CpuDevice& cpu) {
  return PrepareQuantizedSum(params.elements, params.terms, params.y, params.clamp, cpu);
}

}  // namespace doppio::ops
