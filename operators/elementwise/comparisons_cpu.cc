// These loops are simple enough for the compiler to vectorise.
#include "doppio/kernels/chain/chain.h"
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

}  // namespace

template <class Test, auto kTypes>
Kernel Predicate<Test, kTypes>::Cpu(const Broadcast& shapes, const CpuDevice&) {
  return kTypes.Visit(shapes.dtype,
                      [&]<class T>(T) { return TestKernel<Test, Vectorizable<T>>(shapes); });
}

template Kernel Predicate<std::equal_to<>>::Cpu(const Broadcast&, const CpuDevice&);
template Kernel Predicate<std::not_equal_to<>>::Cpu(const Broadcast&, const CpuDevice&);
template Kernel Predicate<std::less<>>::Cpu(const Broadcast&, const CpuDevice&);
template Kernel Predicate<std::less_equal<>>::Cpu(const Broadcast&, const CpuDevice&);
template Kernel Predicate<std::greater<>>::Cpu(const Broadcast&, const CpuDevice&);
template Kernel Predicate<std::greater_equal<>>::Cpu(const Broadcast&, const CpuDevice&);
template Kernel Predicate<std::bit_and<>, kBool>::Cpu(const Broadcast&, const CpuDevice&);
template Kernel Predicate<std::bit_or<>, kBool>::Cpu(const Broadcast&, const CpuDevice&);
template Kernel Predicate<std::bit_xor<>, kBool>::Cpu(const Broadcast&, const CpuDevice&);

Kernel Not::Cpu(const Shape& shape, const CpuDevice& cpu) {
  static constexpr bool kTrue = true;
  return {"elementwise",
          [toggle = Xor::Cpu({DType::kBool, shape, {}, shape}, cpu).run](const Buffers& io) {
            const std::array<const void*, 2> operands = {io.inputs[0], &kTrue};
            toggle({operands, io.outputs});
          }};
}

Kernel IsNaN::Cpu(const TensorSpec& x, const CpuDevice& cpu) {
  Kernel differs = NE::Cpu({x.dtype, x.shape, x.shape, x.shape}, cpu);
  differs.name = "elementwise";
  return Rewired(differs, {In(0), In(0)}, {Out(0)});
}

}  // namespace doppio::ops
