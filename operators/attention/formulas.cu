#include "doppio/operators/attention/rotary_loops.h"

#include "doppio/kernels/formula/compile.cuh"

const doppio::ops::CudaFormulas& doppio::ops::formula::AttentionFormulas::Cuda() {
  return cuda::Compile(Maps(), Sums(), Loops());
}
