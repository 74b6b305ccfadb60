#include "doppio/operators/family.h"
#include "doppio/operators/sampling/int8_roi_align.h"
#include "doppio/operators/sampling/resize.h"
#include "doppio/operators/sampling/sampling.h"
#include "doppio/operators/sampling/upsample.h"

namespace doppio::ops {

void SamplingFamily(Table& table) {
  AddOperators<formula::SamplingFormulas, Resize, GridSample, AffineGrid, UpsampleBilinear,
               UpsampleBilinearGradient>(table);
  AddOperators<NoFormulas, RoIAlign, RoIAlignGradient, RoIAlignRotated, RoIAlignRotatedGradient,
               Int8RoIAlign>(table);
}

}  // namespace doppio::ops
