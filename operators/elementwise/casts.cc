// Changes of the element type.
#include "doppio/base/text.h"
#include "doppio/operators/common/in_float32.h"
#include "doppio/operators/families.h"
#include "doppio/operators/toolkit/recipe.h"
#include "doppio/proto/doppio.pb.h"
#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {
namespace {

constexpr TypeList<float, double, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, bool>
    kPlainTypes;
constexpr TypeList<float, double, Float16, BFloat16, int8_t, int16_t, int32_t, int64_t, uint8_t,
                   uint16_t, bool>
    kCastable;
constexpr TypeList<Float16> kFloat16;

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

CpuRecipe CastTo(Specs& io, DType dtype) {
  const TensorSpec x = io.input(0);
  const TensorSpec y = {dtype, x.shape};
  io.SetOutput(0, dtype, x.shape);
  if (x.dtype == DType::kFloat32 && dtype == DType::kInt32)
    return OnCpu(Mapped(0, formula::Truncated(), x.shape));
  return {0, [=](const CpuDevice&) { return PrepareCast(x, y); }};
}

// A TensorProto.DataType, by its number or its name.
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
  Fail("'{}' is no TensorProto.DataType", internal::Printable(text));
}

struct Cast : Composed {
  static constexpr std::string_view kName = "Cast";
  static constexpr std::string_view kDoc =
      "Converts between types of numbers. Floats round toward zero and saturate, and a NaN becomes "
      "the integer 0.";
  Literal to;
  Literal from_type;

  void Describe(Schema& op) {
    op.Input("X", kCastable, "Any shape.");
    op.OptionalInput("like", kCastable, "Gives the type, in place of `to`.").ShapeOnly();
    op.Output("Y", "Shaped like X.");
    op.Arg("to", to, "A TensorProto.DataType, by number or name; float32 if absent.");
    op.Arg("from_type", from_type, "X's type, which spares the gradient a look at X.");
  }
  CpuRecipe Infer(Specs& io) const {
    const DType dtype = io.input(1).present ? io.input(1).dtype
                        : to                ? TypeNamed(*to)
                                            : DType::kFloat32;
    Require(dtype != DType::kString, "numbers cannot be cast to strings");
    return CastTo(io, dtype);
  }
  void Gradient(Backward& g) const {
    if (!from_type) return g.Emit(kName, {g.GradOut(0), g.In(0)}, {g.GradIn(0)});
    g.Emit(kName, {g.GradOut(0)}, {g.GradIn(0)},
           {{"to", static_cast<int64_t>(TypeNamed(*from_type))}});
  }
};

struct FloatToHalf : Composed {
  static constexpr std::string_view kName = "FloatToHalf";
  static constexpr std::string_view kDoc = "Rounds to the nearest float16.";

  bool clip = false;

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "Any shape.");
    op.Output("Y", "Shaped like X.");
    op.Arg("clip", clip, "What is too large becomes the largest finite float16, not infinity.");
  }

  CpuRecipe Infer(Specs& io) const {
    CpuRecipe narrow = CastTo(io, DType::kFloat16);
    if (!clip) return narrow;
    constexpr float kLargest = 65504;
    const Shape shape = io.input(0).shape;
    const CpuRecipe clamp =
        OnCpu(Mapped(0, formula::Clip{.min = -kLargest, .max = kLargest}, shape));
    return {0, [=](const CpuDevice& cpu) {
              Chain chain;
              const Slot clamped = TemporaryFloats(chain, shape);
              chain.Add(clamp.build(cpu), {In(0)}, {clamped});
              chain.Add(narrow.build(cpu), {clamped}, {Out(0)});
              return chain.Finish("convert");
            }};
  }

  static void Gradient(Backward& g) { g.Emit("HalfToFloat", {g.GradOut(0)}, {g.GradIn(0)}); }
};

struct HalfToFloat : Composed {
  static constexpr std::string_view kName = "HalfToFloat";
  static constexpr std::string_view kDoc = "Widens float16 to float32.";

  static void Describe(Schema& op) {
    op.Input("X", kFloat16, "Any shape.");
    op.Output("Y", "Shaped like X.");
  }
  static CpuRecipe Infer(Specs& io) { return CastTo(io, DType::kFloat32); }
  static void Gradient(Backward& g) { g.Emit("FloatToHalf", {g.GradOut(0)}, {g.GradIn(0)}); }
};

}  // namespace

Family Casts() { return kFamily<Cast, FloatToHalf, HalfToFloat>; }

}  // namespace doppio::ops
