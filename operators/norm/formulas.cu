#include "doppio/operators/norm/formulas-inl.h"

#include "doppio/kernels/formula/compile.cuh"

const doppio::ops::CudaFormulas& doppio::ops::formula::NormFormulas::Cuda() {
  return cuda::Compile(Maps(), Sums(), Loops());
}
