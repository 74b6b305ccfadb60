#include "doppio/operators/elementwise/casts.h"
#include "doppio/base/text.h"
#include "doppio/kernels/compose/toolkit_for.h"
#include "doppio/kernels/map/in_float32.h"
#include "doppio/operators/elementwise/converted.h"
#include "doppio/operators/elementwise/formulas.h"
#include "doppio/proto/doppio.pb.h"

namespace doppio::ops {
namespace {

constexpr TypeList<float, double, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, bool>
    kPlainTypes;

template <class From, class To>
void ConvertShare(const void* from, Share share, void* to) {
#pragma omp simd
  for (int64_t i = share.begin; i < share.end; ++i)
    static_cast<To*>(to)[i] = Converted<To>(static_cast<const From*>(from)[i]);
}

Kernel PrepareCast(const TensorSpec& x, const TensorSpec& y) {
  if (IsHalf(x.dtype) && y.dtype == DType::kFloat32) return PrepareWidening(x);
  if (x.dtype == DType::kFloat32 && IsHalf(y.dtype)) return PrepareNarrowing(y);
  const auto convert = kPlainTypes.Visit(Widened(x.dtype), [&]<class From>(From) {
    return kPlainTypes.Visit(Widened(y.dtype),
                             []<class To>(To) { return &ConvertShare<From, To>; });
  });
  const auto run = [convert, count = x.shape.elements()](const Buffers& io) {
    ParallelForDynamic(count, 1, [&](Share share) { convert(io.inputs[0], share, io.outputs[0]); });
  };
  return InFloat32({"convert", run}, {x}, {y});
}

}  // namespace

DType TypeNamed(const Tensor& name) {
  Require(name.shape().elements() == 1 && name.dtype() != DType::kFloat32,
          "a type must be one number or name");
  if (name.dtype() != DType::kString) return internal::DTypeFromNumber(name.values<int64_t>()[0]);
  const std::string& text = name.values<std::string>()[0];
  for (int number = 0; number < TensorProto::DataType_ARRAYSIZE; ++number) {
    if (TensorProto::DataType_IsValid(number) &&
        internal::EqualIgnoringCase(TensorProto::DataType_Name(number), text))
      return internal::DTypeFromNumber(number);
  }
  Fail("'{}' is not the name of a TensorProto.DataType", internal::Printable(text));
}

Kernel Caster::Cpu(const Params& params, const CpuDevice& cpu) {
  const auto& [x, y, clip] = params;
  const ToolkitFor tools(cpu, formula::ElementwiseFormulas());
  if (x.dtype == DType::kFloat32 && y.dtype == DType::kInt32)
    return tools.Map(formula::Truncated(), x.shape);
  if (!clip) return PrepareCast(x, y);
  Chain chain;
  const Slot clipped = TemporaryFloats(chain, x.shape);
  chain.Add(tools.Map(formula::Clip{.min = -kLargestFloat16, .max = kLargestFloat16}, x.shape),
            {In(0)}, {clipped});
  chain.Add(PrepareCast(x, y), {clipped}, {Out(0)});
  return chain.Finish("convert");
}

}  // namespace doppio::ops
