#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/math/formulas_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/math/formulas-inl.h"

#define DOPPIO_FORMULAS formula::MathFormulas
#include "doppio/kernels/formula/compile_cpu-inl.h"
