#include "doppio/operators/family.h"
#include "doppio/operators/sampling/int8_roi_align.h"
#include "doppio/operators/sampling/resize.h"
#include "doppio/operators/sampling/sampling.h"

namespace doppio::ops {

void SamplingFamily(Table& table) {
  AddOperators<formula::SamplingFormulas, Resize, GridSample, AffineGrid, RoIAlign, Int8RoIAlign>(
      table);
}

}  // namespace doppio::ops
