#include "doppio/operators/loss/formulas-inl.h"

#include "doppio/kernels/formula/compile.cuh"

const doppio::ops::CudaFormulas& doppio::ops::formula::LossFormulas::Cuda() {
  return cuda::Compile(Maps(), Sums(), Loops());
}
