#include "doppio/operators/family.h"
#include "doppio/operators/image/blocks.h"
#include "doppio/operators/image/columns.h"
#include "doppio/operators/image/pixels.h"
#include "doppio/operators/image/stylizer.h"

namespace doppio::ops {

void ImageFamily(Table& table) {
  // clang-format off
  AddOperators<NoFormulas,
               Im2Col, Col2Im, SpaceToBatch, BatchToSpace, SpatialNarrowAs, SpatialNarrowAsGradient,
               SpatialSoftmaxWithLoss, SpatialSoftmaxWithLossGradient,
               StylizerPreprocess, StylizerDeprocess>(table);
  // clang-format on
}

}  // namespace doppio::ops
