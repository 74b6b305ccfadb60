// Kernels that map a formula over tensors, sum a term, or run a loop.
#pragma once

#include "doppio/kernels/formula/compiled.h"
#include "doppio/kernels/formula/loop.h"

namespace doppio::ops {

// `a` and `b` broadcast to `full`.
struct OperandShapes {
  OperandShapes(const Shape& full) : OperandShapes(full, full, full) {}
  OperandShapes(const Shape& full, const Shape& b) : OperandShapes(full, full, b) {}
  OperandShapes(const Shape& full, const Shape& a, const Shape& b) : full(full), a(a), b(b) {}

  const char* KernelName() const {
    const bool same = a.elements() == full.elements() && b.elements() == full.elements();
    return same ? "elementwise" : "broadcast";
  }

  Shape full;
  Shape a;
  Shape b;
};

// Sums the shape `from` down to `to`, which broadcasts to it, and multiplies by `scale`.
struct Summation {
  Shape from;
  Shape to;
  double scale = 1;
};

// Throws unless the formula is there.
auto FindCompiled(const auto& functions, const AnyFormula& formula) {
  const auto found = functions.find(*formula.type);
  Require(found != functions.end(), "the formula {} is missing from its family's list",
          formula.type->name());
  return found->second;
}

inline Kernel PrepareMap(const AnyFormula& f, const OperandShapes& shapes, const CpuFormulas& all) {
  return FindCompiled(all.maps, f)(f.value.get(), shapes);
}
Kernel PrepareMap(const AnyFormula& f, const OperandShapes& shapes, const CudaFormulas& all);

// There must be at least one term.
inline Kernel PrepareSum(const AnyFormula& f, const Summation& sum, const CpuFormulas& all) {
  return FindCompiled(all.sums, f)(f.value.get(), sum);
}
Kernel PrepareSum(const AnyFormula& f, const Summation& sum, const CudaFormulas& all);

inline Kernel PrepareLoop(const LoopBody& body, const Loop& loop, const CpuFormulas& = {}) {
  return {"loop", [=](const Buffers& io) { body.run_on_cpu(body.value.get(), loop, io); }};
}
Kernel PrepareLoop(const LoopBody& body, const Loop& loop, const CudaFormulas& all);

}  // namespace doppio::ops
