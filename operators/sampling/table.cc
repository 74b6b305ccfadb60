#include "doppio/operators/family.h"
#include "doppio/operators/sampling/resize.h"
#include "doppio/operators/sampling/sampling.h"

namespace doppio::ops {

void SamplingFamily(Table& table) {
  AddOperators<formula::SamplingFormulas, Resize, GridSample, AffineGrid, RoIAlign>(table);
}

}  // namespace doppio::ops
