// Operators that give bool or choose by it. Their loops are simple enough for the compiler's
// vectors.
#include "doppio/operators/common/bytes.h"
#include "doppio/operators/common/runs.h"
#include "doppio/operators/elementwise/pointwise.h"
#include "doppio/operators/families.h"
#include "doppio/operators/toolkit/recipe.h"
#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {
namespace {

constexpr TypeList<float, double, int32_t, int64_t, bool> kComparable;

// The compiler makes no vectors of bool.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

template <class Test, int kStepA, int kStepB, class T>
void TestRun(const T* a, const T* b, int64_t count, uint8_t* c) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) c[i] = Test()(a[i * kStepA], b[i * kStepB]);
}

template <class Test, class T>
Kernel TestKernel(const Broadcast& shapes) {
  const BroadcastWalk walk(shapes.c, shapes.a, shapes.b);
  const auto test = walk.row.stride_a == 0   ? TestRun<Test, 0, 1, T>
                    : walk.row.stride_b == 0 ? TestRun<Test, 1, 0, T>
                                             : TestRun<Test, 1, 1, T>;
  return {"broadcast", [walk, test](const Buffers& io) {
            ForRuns(walk.outer, walk.row,
                    [&](int64_t a, int64_t b, int64_t position, int64_t count) {
                      test(io.in<T>(0) + a, io.in<T>(1) + b, count, io.out<uint8_t>(0) + position);
                    });
          }};
}

template <class Test, auto kTypes = kComparable>
struct Predicate : Composed {
  BroadcastArgs broadcast;

  void Describe(Schema& op) {
    op.Input("A", kTypes, "The left operand.");
    op.Input("B", kTypes, "The right operand, of the same type.");
    op.Output("C", "bool, of the broadcast shape.").InPlaceIfSameShape({0, 1});
    broadcast.Describe(op);
  }
  CpuRecipe Infer(Specs& io) const {
    const Broadcast shapes = broadcast.Resolve(io.input(0), io.input(1));
    io.SetOutput(0, DType::kBool, shapes.c);
    return {PerElement(1, shapes.c), [=](const CpuDevice&) {
              return kTypes.Visit(shapes.dtype,
                                  [&]<class T>(T) { return TestKernel<Test, Stored<T>>(shapes); });
            }};
  }
};

struct EQ : Predicate<std::equal_to<>> {
  static constexpr std::string_view kName = "EQ";
  static constexpr std::string_view kDoc = "C = A == B, with broadcasting.";
};

struct NE : Predicate<std::not_equal_to<>> {
  static constexpr std::string_view kName = "NE";
  static constexpr std::string_view kDoc = "C = A != B, with broadcasting.";
};

struct LT : Predicate<std::less<>> {
  static constexpr std::string_view kName = "LT";
  static constexpr std::string_view kDoc = "C = A < B, with broadcasting.";
};

struct LE : Predicate<std::less_equal<>> {
  static constexpr std::string_view kName = "LE";
  static constexpr std::string_view kDoc = "C = A <= B, with broadcasting.";
};

struct GT : Predicate<std::greater<>> {
  static constexpr std::string_view kName = "GT";
  static constexpr std::string_view kDoc = "C = A > B, with broadcasting.";
};

struct GE : Predicate<std::greater_equal<>> {
  static constexpr std::string_view kName = "GE";
  static constexpr std::string_view kDoc = "C = A >= B, with broadcasting.";
};

struct And : Predicate<std::bit_and<>, kBool> {
  static constexpr std::string_view kName = "And";
  static constexpr std::string_view kDoc = "Whether both are true, with broadcasting.";
};

struct Or : Predicate<std::bit_or<>, kBool> {
  static constexpr std::string_view kName = "Or";
  static constexpr std::string_view kDoc = "Whether either is true, with broadcasting.";
};

struct Xor : Predicate<std::bit_xor<>, kBool> {
  static constexpr std::string_view kName = "Xor";
  static constexpr std::string_view kDoc = "Whether exactly one is true, with broadcasting.";
};

struct Not : Composed {
  static constexpr std::string_view kName = "Not";
  static constexpr std::string_view kDoc = "Whether X is false.";

  static void Describe(Schema& op) {
    op.Input("X", kBool, "Any shape.");
    op.Output("Y", "Shaped like X.").InPlace({0});
  }
  static CpuRecipe Infer(Specs& io) {
    const Shape shape = InferPointwise(io).shape;
    const auto run = [count = shape.elements()](const Buffers& io) {
      ParallelForDynamic(count, 1, [&](Share share) {
        constexpr uint8_t kTrue = 1;
        TestRun<std::bit_xor<>, 1, 0>(io.in<uint8_t>(0) + share.begin, &kTrue,
                                      share.end - share.begin, io.out<uint8_t>(0) + share.begin);
      });
    };
    return {PerElement(1, shape), [=](const CpuDevice&) { return Kernel{"elementwise", run}; }};
  }
};

// Each flag decides for `width` elements.
template <class T>
void Choose(const uint8_t* flags, const T* a, const T* b, int64_t width, Share share, T* y) {
  if (width > 1) {
    for (int64_t i = share.begin; i < share.end; ++i)
      std::copy_n((flags[i] != 0 ? a : b) + i * width, width, y + i * width);
    return;
  }
#pragma omp simd
  for (int64_t i = share.begin; i < share.end; ++i)
    y[i] = b[i] ^ ((a[i] ^ b[i]) & (T{0} - flags[i]));
}

struct Where : Composed {
  static constexpr std::string_view kName = "Where";
  static constexpr std::string_view kDoc = "Y = A where the condition is true, and B elsewhere.";
  bool broadcast_on_rows = false;

  void Describe(Schema& op) {
    op.Input("condition", kBool, "Shaped like A.");
    op.Input("A", kComparable, "Any shape.");
    op.Input("B", kComparable, "Like A.");
    op.Output("Y", "Like A.");
    op.Arg("broadcast_on_rows", broadcast_on_rows,
           "The condition has one element for each along A's first axis.");
  }
  CpuRecipe Infer(Specs& io) const {
    const auto [flags, a, b] = io.inputs<3>();
    RequireSpec(b, a);
    RequireSpec(flags, {DType::kBool, broadcast_on_rows ? Shape{a.shape[a.Axis(0)]} : a.shape});
    io.SetOutput(0, a.dtype, a.shape);
    const int64_t rows = flags.shape.elements();
    const int64_t width = a.shape.From(flags.shape.rank()).elements();
    return {0, [=, dtype = a.dtype](const CpuDevice&) {
              return ForElementSize(dtype, [&]<class T>(T) {
                return Kernel{"select", [=](const Buffers& io) {
                                ParallelForDynamic(rows, width, [&](Share share) {
                                  Choose(io.in<uint8_t>(0), io.in<T>(1), io.in<T>(2), width, share,
                                         io.out<T>(0));
                                });
                              }};
              });
            }};
  }
};

}  // namespace

Family Comparisons() { return kFamily<EQ, NE, LT, LE, GT, GE, And, Or, Xor, Not, Where>; }

}  // namespace doppio::ops
