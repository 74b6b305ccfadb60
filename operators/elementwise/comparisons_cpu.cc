// These loops are simple enough for the compiler to vectorise.
#include "doppio/kernels/copy/bytes.h"
#include "doppio/kernels/layout/runs.h"
#include "doppio/operators/elementwise/comparisons.h"

namespace doppio::ops {
namespace {

// The compiler does not vectorise bool.
template <class T>
using Vectorizable = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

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

}  // namespace

template <class Test, auto kTypes>
Kernel Predicate<Test, kTypes>::Cpu(const Broadcast& shapes, const CpuDevice&) {
  return kTypes.Visit(shapes.dtype,
                      [&]<class T>(T) { return TestKernel<Test, Vectorizable<T>>(shapes); });
}

template struct Predicate<std::equal_to<>>;
template struct Predicate<std::not_equal_to<>>;
template struct Predicate<std::less<>>;
template struct Predicate<std::less_equal<>>;
template struct Predicate<std::greater<>>;
template struct Predicate<std::greater_equal<>>;
template struct Predicate<std::bit_and<>, kBool>;
template struct Predicate<std::bit_or<>, kBool>;
template struct Predicate<std::bit_xor<>, kBool>;

Kernel Not::Cpu(const Shape& shape, const CpuDevice& cpu) {
  static constexpr bool kTrue = true;
  return {"elementwise",
          [toggle = Xor::Cpu({DType::kBool, shape, {}, shape}, cpu).run](const Buffers& io) {
            const std::array<const void*, 2> operands = {io.inputs[0], &kTrue};
            toggle({operands, io.outputs});
          }};
}

Kernel Where::Cpu(const Params& params, const CpuDevice&) {
  return ForElementSize(params.dtype, [&]<class T>(T) -> Kernel {
    return {"select", [params](const Buffers& io) {
              ParallelForDynamic(params.flags, params.width, [&](Share share) {
                Choose(io.in<uint8_t>(0), io.in<T>(1), io.in<T>(2), params.width, share,
                       io.out<T>(0));
              });
            }};
  });
}

}  // namespace doppio::ops
