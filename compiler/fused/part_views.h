// Lets a fused kernel read through the parts that only say where elements lie.
#pragma once

#include "doppio/compiler/fused/parts.h"
#include "doppio/kernels/layout/strided_view.h"

namespace doppio::ops {

// The reshapes, Transpose, Split, StridedSlice and Expand. The first input has the elements.
bool HasStridedView(const internal::ParsedOp& op);

// A value as `factor` times a view of `source`.
struct ViewedValue {
  const PartValue* source;
  StridedView view;
  double factor = 1;

  Slot SlotIn(DeferredChain& chain) const {
    return SlotToRead(*source, view.shape().elements(), chain);
  }
  // Adds a copy of the view to dense memory, unless it is there already.
  Slot DenseSlotIn(DeferredChain& chain) const;
};

// Follows a value back through views and scales. Nothing, if it is empty or strides cannot say
// where its elements are.
std::optional<ViewedValue> TraceViews(const PartValue& value);

// The same, if a kernel can read the source as it is: no part has to compute it, and the factor
// is 1 unless `may_scale`.
std::optional<ViewedValue> ReadableView(const PartValue& value, bool may_scale = false);

// The float32 that every element of a value is, if that is known without a run.
std::optional<float> UniformNumber(const PartValue& value);

// For a Scale, and for a Mul or Div by one number.
struct ScaledValue {
  const PartValue* value;
  double factor;
};
std::optional<ScaledValue> AsScale(const InferredPart& part);

}  // namespace doppio::ops
