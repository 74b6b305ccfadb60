// The shared kernels that most operators are composed from. Each exists for every device, so such
// an operator gets SIMD, threads and CUDA from one description.
#pragma once

#include "doppio/kernels/chain/chain.h"
#include "doppio/kernels/copy/rearrange.h"
#include "doppio/kernels/formula/prepare.h"
#include "doppio/kernels/map/binary.h"
#include "doppio/kernels/reduce/reduction.h"

namespace doppio::ops {

struct GemmParams;
struct Pooling;

class Toolkit {
 public:
  // (operands) -> (results), of float32. A result may be null, or overwrite an operand of its
  // shape.
  virtual Kernel Map(const AnyFormula& formula, const OperandShapes& shapes) const = 0;
  // (operands) -> (sums)
  virtual Kernel Sum(const AnyFormula& term, const Summation& summation) const = 0;
  virtual Kernel ForEach(const LoopBody& body, const Loop& loop) const = 0;

  // The Prepare function that each calls in toolkit_for.h describes its buffers.
  virtual Kernel Zeros(size_t bytes) const = 0;
  virtual Kernel Rearrange(const Rearrangement& rearrangement) const = 0;
  virtual Kernel Combine(Arithmetic arithmetic, const Broadcast& shapes) const = 0;
  virtual Kernel Reduce(const Reduction& reduction) const = 0;
  virtual Kernel ReduceGradient(const Reduction& reduction) const = 0;
  virtual Kernel Gemm(const GemmParams& gemm) const = 0;
  virtual Kernel Softmax(Shape::Matrix rows) const = 0;
  virtual Kernel SoftmaxGradient(Shape::Matrix rows) const = 0;
  virtual Kernel Pool(const Pooling& pooling) const = 0;
  virtual Kernel PoolGradient(const Pooling& pooling) const = 0;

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
};

}  // namespace doppio::ops
