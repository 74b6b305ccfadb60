// The kernels that most operators are put together from. Each exists for every device, so an
// operator that needs no others has SIMD, threads and CUDA from a single description.
#pragma once

#include "doppio/operators/common/chain.h"
#include "doppio/operators/elementwise/arithmetic.h"
#include "doppio/operators/elementwise/broadcast.h"
#include "doppio/operators/movement/rearrange.h"
#include "doppio/operators/reduce/reduction.h"
#include "doppio/operators/toolkit/bodies.h"
#include "doppio/operators/toolkit/formulas.h"

namespace doppio::ops {

struct Convolution;

// The shapes of a formula's operands. `a` and `b` broadcast to `full`.
struct Domain {
  Domain(const Shape& full) : Domain(full, full, full) {}
  Domain(const Shape& full, const Shape& b) : Domain(full, full, b) {}
  Domain(const Shape& full, const Shape& a, const Shape& b) : full(full), a(a), b(b) {}

  Shape full;
  Shape a;
  Shape b;
};

// `scale` times the sums over `from` that leave `to`, as in a Reduction.
struct Summation {
  Shape from;
  Shape to;
  double scale = 1;
};

// Throws the Error for a bad Verdict.
using Explain = std::function<void(int64_t position, int64_t value)>;

// "label 7 at position 3 is outside the 5 classes"
Explain OutOfRange(std::string_view what, int64_t size, std::string_view things);

struct Loop {
  int64_t count;
  // Those that one call touches.
  int64_t elements = 1;
  Explain explain;
};

// Thrown where a device's library cannot do what is asked. The operator then runs on the CPU.
struct NoKernel {};

class Toolkit {
 public:
  // Null on another device.
  virtual const CpuDevice* cpu() const = 0;

  // (operands) -> (results), of float32. A result may be null, or lie over an operand of its shape.
  virtual Kernel Map(const Formula& formula, const Domain& domain) const = 0;
  // (operands) -> (sums)
  virtual Kernel Sum(const Term& term, const Summation& summation) const = 0;
  virtual Kernel ForEach(const Body& body, const Loop& loop) const = 0;

  // See their Prepare functions.
  virtual Kernel Zeros(size_t bytes) const = 0;
  virtual Kernel Rearrange(const Rearrangement& rearrangement) const = 0;
  virtual Kernel Combine(Arithmetic arithmetic, const Broadcast& shapes) const = 0;
  virtual Kernel Reduce(const Reduction& reduction) const = 0;
  virtual Kernel Spread(const Reduction& reduction) const = 0;
  virtual Kernel ConvolveBack(const Convolution& conv) const = 0;

  // The kernel of an operator in catalogue.h.
  template <class Op>
  Kernel Of(const typename internal::ErasedOperator<Op>::Plan& plan) const {
    if (cpu() != nullptr) return internal::ErasedOperator<Op>::Cpu(plan, *cpu());
    return ByName(Op::kName, plan);
  }

  // (from) -> (to). Does nothing when the two are the same.
  Kernel Copy(const TensorSpec& spec) const {
    return Rearrange({spec.dtype, {{spec.shape.elements(), 1, 1}}});
  }

  // (X) -> (its sums), of float32.
  Kernel Total(const Shape& from, const Shape& to) const {
    return Reduce({Reducer::kSum, DType::kFloat32, from, to});
  }

 protected:
  ~Toolkit() = default;
  virtual Kernel ByName(std::string_view, const std::any&) const { throw NoKernel(); }
};

}  // namespace doppio::ops
