#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/optimizer/formulas_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/optimizer/formulas-inl.h"

#define DOPPIO_FORMULAS formula::OptimizerFormulas
#include "doppio/kernels/formula/compile_cpu-inl.h"
