// Operators that compute bool, or choose by it.
#pragma once

#include "doppio/operators/checks.h"
#include "doppio/operators/elementwise/broadcast_args.h"

namespace doppio::ops {

inline constexpr TypeList<float, double, int32_t, int64_t, bool> kComparable;

// (A, B) -> (C). `test` is only tried on a few samples, while the kernel is prepared.
Kernel PrepareGpuTest(bool (*test)(double, double), const Broadcast& shapes);

template <class Test, auto kTypes = kComparable>
struct Predicate {
  BroadcastArgs broadcast;

  void Describe(Schema& op) {
    op.Input("A", kTypes, "The left operand.");
    op.Input("B", kTypes, "The right operand, of the same type.");
    op.Output("C", "bool, of the broadcast shape.").InPlaceIfSameShape({0, 1});
    broadcast.Describe(op);
  }
  Broadcast Infer(Specs& io) const {
    const Broadcast shapes = broadcast.Resolve(io.input(0), io.input(1));
    io.SetOutput(0, DType::kBool, shapes.c);
    return shapes;
  }
  static double Flops(const Broadcast& shapes) { return PerElement(1, shapes.c); }
  static Kernel Cpu(const Broadcast& shapes, const CpuDevice&);
  static Kernel Cuda(const Broadcast& shapes, const CudaDevice&) {
    using T = std::conditional_t<kTypes.kMask == kBool.kMask, bool, double>;
    return PrepareGpuTest(
        [](double a, double b) -> bool { return Test()(static_cast<T>(a), static_cast<T>(b)); },
        shapes);
  }
  // No gradient flows through a boolean, such as the mask of an Attention.
  static void Gradient(Backward&) {}
};

using EQ = Named<"EQ", Predicate<std::equal_to<>>, "C = A == B, with broadcasting.">;
using NE = Named<"NE", Predicate<std::not_equal_to<>>, "C = A != B, with broadcasting.">;
using LT = Named<"LT", Predicate<std::less<>>, "C = A < B, with broadcasting.">;
using LE = Named<"LE", Predicate<std::less_equal<>>, "C = A <= B, with broadcasting.">;
using GT = Named<"GT", Predicate<std::greater<>>, "C = A > B, with broadcasting.">;
using GE = Named<"GE", Predicate<std::greater_equal<>>, "C = A >= B, with broadcasting.">;
using And =
    Named<"And", Predicate<std::bit_and<>, kBool>, "Whether both are true, with broadcasting.">;
using Or =
    Named<"Or", Predicate<std::bit_or<>, kBool>, "Whether either is true, with broadcasting.">;
using Xor = Named<"Xor", Predicate<std::bit_xor<>, kBool>,
                  "Whether exactly one is true, with broadcasting.">;

struct Not {
  static constexpr std::string_view kName = "Not";
  static constexpr std::string_view kDoc = "Whether X is false.";

  static void Describe(Schema& op) {
    op.Input("X", kBool, "Any shape.");
    op.Output("Y", "Shaped like X.").InPlace({0});
  }
  static Shape Infer(Specs& io) { return InferPointwise(io).shape; }
  static double Flops(const Shape& shape) { return PerElement(1, shape); }
  static Kernel Cpu(const Shape& shape, const CpuDevice&);
  static Kernel Cuda(const Shape& shape, const CudaDevice&);
  static void Gradient(Backward&) {}
};

struct IsNaN {
  static constexpr std::string_view kName = "IsNaN";
  static constexpr std::string_view kDoc = "Whether X is a NaN.";
  bool as_bool = false;

  void Describe(Schema& op) {
    op.Input("X", kFloats, "Any shape.");
    op.Output("Y", "1 or 0 as uint8, shaped like X.");
    op.Arg("as_bool", as_bool, "Gives bool instead. Caffe2 has no such argument.");
  }
  TensorSpec Infer(Specs& io) const {
    io.SetOutput(0, as_bool ? DType::kBool : DType::kUInt8, io.input(0).shape);
    return io.input(0);
  }
  static double Flops(const TensorSpec& x) { return PerElement(1, x.shape); }
  static Kernel Cpu(const TensorSpec& x, const CpuDevice&);
  static Kernel Cuda(const TensorSpec& x, const CudaDevice&);
  static void Gradient(Backward&) {}
};

struct Where {
  static constexpr std::string_view kName = "Where";
  static constexpr std::string_view kDoc = "Y = A where the condition is true, and B elsewhere.";
  bool broadcast = false;
  bool broadcast_on_rows = false;

  struct Params {
    Broadcast values;
    Shape flags;  // It broadcasts to the result too.
  };

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static Kernel Cpu(const Params& params, const CpuDevice&);
  static Kernel Cuda(const Params& params, const CudaDevice&);
};

}  // namespace doppio::ops
