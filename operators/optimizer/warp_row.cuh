// The GPU's RuleRow: a warp updates one row, and its lanes take the elements in turn. A lane only
// ever touches its own elements, so the updates of a row can follow each other without a barrier.
#pragma once

#include "doppio/kernels/cuda/thread_group.cuh"
#include "doppio/kernels/formula/evaluate-inl.h"

namespace doppio::ops::cuda {

// The rest of Highway's API that the rules use.
template <class T>
constexpr int kLanes = 1;
HWY_INLINE float LoadU(Tag<float>, const float* from) { return *from; }
HWY_INLINE void StoreU(float value, Tag<float>, float* to) { *to = value; }
HWY_INLINE float CopySign(float magnitude, float sign) { return copysignf(magnitude, sign); }

struct OneLane {
  static constexpr int64_t count = 1;

  HWY_INLINE float Load(const float* row) const { return row[index]; }
  HWY_INLINE void Store(float value, float* row) const { row[index] = value; }

  int64_t index;
};

struct RuleRow {
  HWY_INLINE float* State(int output) const { return io.out(output) + row * width; }
  HWY_INLINE const float* Gradient(int input) const { return io.in(input) + position * width; }

  template <class Body>
  HWY_INLINE void ForEach(const Body& body) const {
    for (int64_t i = LaneInWarp(); i < columns; i += kWarpSize) body(OneLane{i});
  }
  template <class Value>
  HWY_INLINE float SumOfSquares(const Value& value) const {
    double sum = 0;
    ForEach([&](OneLane lane) {
      const float x = value(lane);
      sum += x * x;
    });
    return static_cast<float>(WarpReduce(sum, kWarpSize, [](double a, double b) { return a + b; }));
  }
  template <class Update>
  static HWY_INLINE auto Once(const Update& update) {
    decltype(update()) result = 0;
    if (LaneInWarp() == 0) result = update();
    return __shfl_sync(kFullMask, result, 0);
  }

  const Arrays& io;
  int64_t width;
  int64_t position;
  int64_t row;
  int64_t columns;  // Less than `width` only in the last piece of a whole tensor.
};

}  // namespace doppio::ops::cuda
