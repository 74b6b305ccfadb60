#include <cmath>

#include "doppio/kernels/chain/chain.h"
#include "doppio/kernels/copy/bytes.h"
#include "doppio/kernels/cuda/host.h"
#include "doppio/operators/elementwise/comparison_kernels.h"
#include "doppio/operators/elementwise/comparisons.h"

namespace doppio::ops {
namespace {

// Tries `test` on a pair of values in each relation.
template <class T>
unsigned TruthTable(bool (*test)(double, double)) {
  constexpr bool kBools = std::is_same_v<T, uint8_t>;
  using Sample = std::conditional_t<kBools, uint8_t, double>;
  std::vector<Sample> samples = {0, 1};
  if constexpr (!kBools) samples.push_back(NAN);
  unsigned table = 0;
  for (const Sample a : samples) {
    for (const Sample b : samples) table |= (test(a, b) ? 1U : 0U) << cuda::Relation(a, b);
  }
  return table;
}

// (X) -> (`test(x, x)`)
Kernel PrepareGpuTestOfOne(bool (*test)(double, double), const TensorSpec& x) {
  return Rewired(PrepareGpuTest(test, {x.dtype, x.shape, x.shape, x.shape}), {In(0), In(0)},
                 {Out(0)});
}

}  // namespace

Kernel PrepareGpuTest(bool (*test)(double, double), const Broadcast& shapes) {
  const int64_t count = shapes.c.elements();
  const bool same = shapes.a.elements() == count && shapes.b.elements() == count;
  return kComparable.Visit(shapes.dtype, [&]<class Element>(Element) -> Kernel {
    using T = std::conditional_t<std::is_same_v<Element, bool>, uint8_t, Element>;
    return {same ? "elementwise" : "broadcast",
            [count, operands = IndexerOf(shapes.c, shapes.a, shapes.b),
             table = TruthTable<T>(test)](const Buffers& io) {
              cuda::ComparisonKernel<T>::Run(QueueOf(io), count, operands, table, io.in<T>(0),
                                             io.in<T>(1), io.out<uint8_t>(0));
            }};
  });
}

Kernel Not::Cuda(const Shape& shape, const CudaDevice&) {
  return PrepareGpuTestOfOne([](double x, double) { return x == 0; }, {DType::kBool, shape});
}

Kernel IsNaN::Cuda(const TensorSpec& x, const CudaDevice&) {
  return PrepareGpuTestOfOne([](double a, double b) { return a != b; }, x);
}

Kernel Where::Cuda(const Params& params, const CudaDevice&) {
  const Shape& y = params.values.c;
  return ForElementSize(params.values.dtype, [&]<class Bits>(Bits) -> Kernel {
    return {
        "select", [count = y.elements(), condition = IndexerOf(y, params.flags, y),
                   operands = IndexerOf(y, params.values.a, params.values.b)](const Buffers& io) {
          cuda::WhereKernel<Bits>::Run(QueueOf(io), count, condition, operands, io.in<uint8_t>(0),
                                       io.in<Bits>(1), io.in<Bits>(2), io.out<Bits>(0));
        }};
  });
}

}  // namespace doppio::ops
