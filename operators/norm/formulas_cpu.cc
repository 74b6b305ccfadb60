#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/norm/formulas_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/norm/formulas-inl.h"

#define DOPPIO_FORMULAS formula::NormFormulas
#include "doppio/kernels/formula/compile_cpu-inl.h"
