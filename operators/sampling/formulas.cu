#include "doppio/operators/sampling/sampling_loops.h"

#include "doppio/kernels/formula/compile.cuh"

const doppio::ops::CudaFormulas& doppio::ops::formula::SamplingFormulas::Cuda() {
  return cuda::Compile(Maps(), Sums(), Loops());
}
