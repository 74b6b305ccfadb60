// Internal: what the normalisations share with the losses and the quantised operators.
#pragma once

#include "doppio/compiler/onnx/operators/expression.h"

namespace doppio::onnx {

// Along one axis, for floats of any size. norm.cc defines them.
Expression SoftmaxAlong(const Expression& x, int64_t axis);
Expression LogSoftmaxAlong(const Expression& x, int64_t axis);

}  // namespace doppio::onnx
