#include "doppio/operators/family.h"
#include "doppio/operators/sampling/resize.h"
#include "doppio/operators/sampling/sampling.h"
#include "doppio/operators/sampling/sampling_loops.h"

namespace doppio::ops {

void SamplingFamily(Table& table) {
  AddOperators<formula::SamplingFormulas, Resize, GridSample, AffineGrid, RoIAlign>(table);
}

}  // namespace doppio::ops
