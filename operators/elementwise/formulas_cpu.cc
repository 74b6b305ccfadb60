#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/elementwise/formulas_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/elementwise/formulas-inl.h"

#define DOPPIO_FORMULAS formula::ElementwiseFormulas
#include "doppio/kernels/formula/compile_cpu-inl.h"
