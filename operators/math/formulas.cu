#include "doppio/operators/math/formulas-inl.h"

#include "doppio/kernels/formula/compile.cuh"

const doppio::ops::CudaFormulas& doppio::ops::formula::MathFormulas::Cuda() {
  return cuda::Compile(Maps(), Sums(), Loops());
}
