#include "doppio/operators/family.h"
#include "doppio/operators/movement/concat.h"
#include "doppio/operators/movement/identities.h"
#include "doppio/operators/movement/int8_movement.h"
#include "doppio/operators/movement/layouts.h"
#include "doppio/operators/movement/rearrangements.h"
#include "doppio/operators/movement/resamplings.h"
#include "doppio/operators/movement/shapes.h"
#include "doppio/operators/movement/strided.h"
#include "doppio/operators/movement/transfer.h"
#include "doppio/operators/movement/upsamplings.h"
#include "doppio/operators/movement/variants.h"

namespace doppio::ops {

void MovementFamily(Table& table) {
  // clang-format off
  AddOperators<NoFormulas,
               Copy, Alias, EnsureDense, StopGradient, Transfer<true>, Transfer<false>,
               Reshape, ResizeLike, Flatten, FlattenToVec, ExpandDims, Squeeze,
               EnsureCPUOutput, CopyOnDeviceLike, AliasWithName, NegateGradient,
               PrependDim, MergeDim,
               ShapeOf, Size, IsEmpty, HasElements,
               Concat, Split, Slice, SliceGradient, Expand, ExpandGradient, Tile, TileGradient,
               StridedSlice, Repeat, Pad, MoveBlocks<true>, MoveBlocks<false>,
               Transpose, Reorder<true>, Reorder<false>, Shuffle<true>, Shuffle<false>,
               PadImage, PadImageGradient, ResizeNearest, ResizeNearestGradient,
               ResizeNearest3D, ResizeNearest3DGradient, UpsampleNearest, UpsampleNearestGradient,
               Int8Reshape, Int8Flatten, Int8Concat, Int8Slice, Int8Transpose, Int8ChannelShuffle,
               Int8ResizeNearest>(table);
  // clang-format on
}

}  // namespace doppio::ops
