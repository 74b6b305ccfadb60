// The maths of every formula, for every device.
#if defined(DOPPIO_TOOLKIT_EVALUATE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_TOOLKIT_EVALUATE_INL_H_
#undef DOPPIO_TOOLKIT_EVALUATE_INL_H_
#else
#define DOPPIO_TOOLKIT_EVALUATE_INL_H_
#endif

#include "doppio/operators/elementwise/combinations-inl.h"
#include "doppio/operators/elementwise/functions-inl.h"
#include "doppio/operators/fill/threefry-inl.h"
#include "doppio/operators/loss/formulas-inl.h"
#include "doppio/operators/norm/formulas-inl.h"
#include "doppio/operators/optimizer/formulas-inl.h"
#include "doppio/operators/toolkit/formulas.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

template <class F>
using OperandIndices = std::make_index_sequence<F::kOperands.size()>;

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
