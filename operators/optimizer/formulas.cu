#include "doppio/operators/optimizer/formulas-inl.h"

#include "doppio/kernels/formula/compile.cuh"

const doppio::ops::CudaFormulas& doppio::ops::formula::OptimizerFormulas::Cuda() {
  return cuda::Compile(Maps(), Sums(), Loops());
}
