#include "doppio/operators/pool/pool_loops.h"

#include "doppio/kernels/formula/compile.cuh"

const doppio::ops::CudaFormulas& doppio::ops::formula::PoolFormulas::Cuda() {
  return cuda::Compile(Maps(), Sums(), Loops());
}
