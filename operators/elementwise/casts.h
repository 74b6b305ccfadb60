// Changes of the element type.
#pragma once

#include "doppio/operators/recipe.h"

namespace doppio::ops {

inline constexpr TypeList<Float16> kFloat16;

// A TensorProto.DataType, by its number or its name.
DType TypeNamed(const Tensor& name);

struct Caster {
  struct Params {
    TensorSpec x;
    TensorSpec y;
    bool clip = false;  // To the range of float16.
  };

  static Params CastTo(Specs& io, DType dtype, bool clip = false) {
    io.SetOutput(0, dtype, io.input(0).shape);
    return {io.input(0), {dtype, io.input(0).shape}, clip};
  }
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
  static Kernel Cuda(const Params& params, const CudaDevice&);
};

struct Cast : Caster {
  static constexpr std::string_view kName = "Cast";
  static constexpr std::string_view kDoc =
      "Converts between types of numbers. Floats round toward zero and saturate, and a NaN becomes "
      "the integer 0.";
  Literal to;
  Literal from_type;

  void Describe(Schema& op) {
    op.Input("X", kFixedSize, "Any shape.");
    op.OptionalInput("like", kFixedSize, "Gives the type, in place of `to`.").ShapeOnly();
    op.Output("Y", "Shaped like X.");
    op.Arg("to", to, "A TensorProto.DataType, by number or name; float32 if absent.");
    op.Arg("from_type", from_type, "X's type, which spares the gradient a look at X.");
  }
  Params Infer(Specs& io) const {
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

struct Reinterpret : Composed {
  static constexpr std::string_view kName = "BitCast";
  static constexpr std::string_view kDoc = "Reads the bits of X as another type of the same size.";
  Literal to;

  void Describe(Schema& op) {
    op.Input("X", kFixedSize, "Any shape.");
    op.Output("Y", "Shaped like X.");
    op.Arg("to", to,
           "A TensorProto.DataType other than bool, by number or name; float32 if absent.");
  }
  Recipe Infer(Specs& io) const {
    const InputSpec x = io.input(0);
    const DType dtype = to ? TypeNamed(*to) : DType::kFloat32;
    Require(dtype != DType::kBool && SizeOf(dtype) == SizeOf(x.dtype), "{} cannot be read as {}", x,
            dtype);
    io.SetOutput(0, dtype, x.shape);
    return CopyRecipe(x);
  }
};

struct FloatToHalf : Named<"FloatToHalf", Caster, "Rounds to the nearest float16."> {
  bool clip = false;

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "Any shape.");
    op.Output("Y", "Shaped like X.");
    op.Arg("clip", clip, "What is too large becomes the largest finite float16, not infinity.");
  }

  Params Infer(Specs& io) const { return CastTo(io, DType::kFloat16, clip); }
  static void Gradient(Backward& g) { g.Emit("HalfToFloat", {g.GradOut(0)}, {g.GradIn(0)}); }
};

struct HalfToFloat : Named<"HalfToFloat", Caster, "Widens float16 to float32."> {
  static void Describe(Schema& op) {
    op.Input("X", kFloat16, "Any shape.");
    op.Output("Y", "Shaped like X.");
  }
  static Params Infer(Specs& io) { return CastTo(io, DType::kFloat32); }
  static void Gradient(Backward& g) { g.Emit("FloatToHalf", {g.GradOut(0)}, {g.GradIn(0)}); }
};

}  // namespace doppio::ops
