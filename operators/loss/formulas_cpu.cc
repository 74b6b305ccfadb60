#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/loss/formulas_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/loss/formulas-inl.h"

#define DOPPIO_FORMULAS formula::LossFormulas
#include "doppio/kernels/formula/compile_cpu-inl.h"
