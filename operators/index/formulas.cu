#include "doppio/operators/index/index_loops.h"

#include "doppio/kernels/formula/compile.cuh"

const doppio::ops::CudaFormulas& doppio::ops::formula::IndexFormulas::Cuda() {
  return cuda::Compile(Maps(), Sums(), Loops());
}
