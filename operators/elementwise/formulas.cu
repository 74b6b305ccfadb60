#include "doppio/operators/elementwise/formulas-inl.h"

#include "doppio/kernels/formula/compile.cuh"

const doppio::ops::CudaFormulas& doppio::ops::formula::ElementwiseFormulas::Cuda() {
  return cuda::Compile(Maps(), Sums(), Loops());
}
