#include "doppio/operators/movement/resample_loops.h"

#include "doppio/kernels/formula/compile.cuh"

const doppio::ops::CudaFormulas& doppio::ops::formula::MovementFormulas::Cuda() {
  return cuda::Compile(Maps(), Sums(), Loops());
}
