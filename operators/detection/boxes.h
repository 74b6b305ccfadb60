// The geometry of boxes. An *upright* box is 4 floats: left, top, right and bottom. A *rotated* one
// is 5: x and y of its centre, its width, its height, and its anticlockwise angle in degrees.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "doppio/operators/checks.h"

namespace doppio::ops {

// Room for a box of either kind.
using BoxCoordinates = std::array<float, 5>;

// The area that two rotated boxes have in common.
float RotatedIntersection(const float* a, const float* b);

struct BoxFormat {
  bool rotated = false;
  bool legacy_plus_one = true;

  void DescribePlusOne(Schema& op);
  void DescribeRotated(Schema& op);

  int64_t floats() const { return rotated ? 5 : 4; }
  float plus_one() const { return legacy_plus_one ? 1 : 0; }

  // Axis 0 is x, and axis 1 is y.
  float Length(const float* box, int axis) const {
    return rotated ? box[axis + 2] : box[axis + 2] - box[axis] + plus_one();
  }
  float Center(const float* box, int axis) const {
    return rotated ? box[axis] : box[axis] + Length(box, axis) / 2;
  }
  float Area(const float* box) const { return Length(box, 0) * Length(box, 1); }

  float IntersectionOverUnion(const float* a, const float* b) const {
    const auto shared = [&](int axis) {
      const float length = std::min(a[axis + 2], b[axis + 2]) - std::max(a[axis], b[axis]);
      return std::max(length + plus_one(), 0.0F);
    };
    const float intersection = rotated ? RotatedIntersection(a, b) : shared(0) * shared(1);
    return intersection / (Area(a) + Area(b) - intersection);
  }

  // Whether non-maximum suppression keeps only one of the two. It does so for two empty boxes.
  bool Overlap(const float* a, const float* b, float threshold) const {
    return !(IntersectionOverUnion(a, b) <= threshold);
  }
};

// Applies the *deltas* that a net predicts for a box: shifts as fractions of its size, the
// logarithms of factors for that size, and for a rotated box a turn in radians.
struct BoxDecoder : BoxFormat {
  bool angle_bound_on = true;
  int64_t angle_bound_lo = -90;
  int64_t angle_bound_hi = 90;
  float clip_angle_thresh = 1;
  bool correct_transform_coords = false;

  void Describe(Schema& op);
  void CheckAngleBounds() const;

  // The result is clipped to an image of `size`, which is its width and its height.
  void Decode(const float* box, const float* deltas, std::array<float, 2> size,
              float* result) const;
};

// A score and a position in one integer. Keys sort from the best score down, and a tie goes to the
// earlier position. A NaN comes last.
class ScoreKey {
 public:
  // Throws unless the positions in a tensor of this shape fit.
  static void RequireRoom(const Shape& scores) {
    Require(scores.elements() <= INT32_MAX, "there are {} scores, but must be at most {}",
            scores.elements(), INT32_MAX);
  }

  ScoreKey(float score, int64_t position) {
    const auto bits = std::bit_cast<uint32_t>(score + 0.0F);  // The sum turns -0 into 0.
    const uint32_t rank = std::isnan(score) ? UINT32_MAX : score < 0 ? bits : bits ^ INT32_MAX;
    key_ = uint64_t{rank} << 32 | static_cast<uint32_t>(position);
  }

  int64_t position() const { return static_cast<uint32_t>(key_); }
  bool operator<(const ScoreKey& other) const { return key_ < other.key_; }

 private:
  uint64_t key_;
};

// Sorts the best `count` keys to the front, and returns them.
std::span<ScoreKey> SortBest(std::span<ScoreKey> keys, int64_t count);

// `count`, or `limit` if that is less. A limit below 1 is none.
constexpr int64_t LimitedTo(int64_t limit, int64_t count) {
  return limit > 0 && limit < count ? limit : count;
}

// The image that the first column of a region names. Throws unless it is one of `images`.
inline int64_t ImageOfRegion(float column, int64_t images, int64_t region) {
  Require(column >= 0 && column < 0x1p62F && static_cast<int64_t>(column) < images,
          "RoI {} is in image {}, but there are {} images", region, column, images);
  return static_cast<int64_t>(column);
}

}  // namespace doppio::ops
