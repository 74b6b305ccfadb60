#include "doppio/operators/reduce/formulas.h"

#include "doppio/kernels/formula/compile.cuh"

const doppio::ops::CudaFormulas& doppio::ops::formula::ReduceFormulas::Cuda() {
  return cuda::Compile(Maps(), Sums(), Loops());
}
