#include "doppio/operators/elementwise/casts.h"
#include "doppio/base/text.h"
#include "doppio/kernels/compose/toolkit_for.h"
#include "doppio/kernels/map/in_float32.h"
#include "doppio/operators/elementwise/formulas.h"
#include "doppio/proto/doppio.pb.h"

namespace doppio::ops {
namespace {

constexpr TypeList<float, double, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, bool>
    kPlainTypes;

// C++ leaves floats that do not fit an integer undefined. Here they saturate, and a NaN is 0.
template <class To, class From>
To Converted(From x) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    constexpr From kBelowMax =
        static_cast<From>(Limits::max()) * (1 - std::numeric_limits<From>::epsilon());
    const From low = x < Limits::min() ? Limits::min() : x;
    const To inside =
        static_cast<To>(x == x ? (low < static_cast<From>(Limits::max()) ? low : kBelowMax) : 0);
    return x >= static_cast<From>(Limits::max()) ? Limits::max() : inside;
  } else {
    return static_cast<To>(x);
  }
}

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
  constexpr float kLargest = 65504;
  Chain chain;
  const Slot clipped = TemporaryFloats(chain, x.shape);
  chain.Add(tools.Map(formula::Clip{.min = -kLargest, .max = kLargest}, x.shape), {In(0)},
            {clipped});
  chain.Add(PrepareCast(x, y), {clipped}, {Out(0)});
  return chain.Finish("convert");
}

}  // namespace doppio::ops
