#include "doppio/operators/detection/boxes.h"

#include <numbers>

namespace doppio::ops {
namespace {

constexpr double kRadiansPerDegree = std::numbers::pi / 180;

// A convex polygon that starts as a rectangle, and is cut at most four times.
class CutRectangle {
 public:
  using Point = std::array<double, 2>;

  void Add(Point point) { points_[count_++] = point; }

  // The part where `side * point[axis] <= limit`.
  CutRectangle Cut(int axis, double side, double limit) const {
    CutRectangle rest;
    for (int i = 0; i < count_; ++i) {
      const Point& from = points_[i];
      const Point& to = Next(i);
      const double from_depth = limit - side * from[axis];
      const double to_depth = limit - side * to[axis];
      if (from_depth >= 0) rest.Add(from);
      if ((from_depth >= 0) == (to_depth >= 0)) continue;
      const double part = from_depth / (from_depth - to_depth);
      rest.Add({from[0] + part * (to[0] - from[0]), from[1] + part * (to[1] - from[1])});
    }
    return rest;
  }

  double Area() const {
    double twice = 0;
    for (int i = 0; i < count_; ++i)
      twice += points_[i][0] * Next(i)[1] - points_[i][1] * Next(i)[0];
    return std::abs(twice) / 2;
  }

 private:
  const Point& Next(int i) const { return points_[i + 1 < count_ ? i + 1 : 0]; }

  // A cut adds one corner. Where rounding has made the polygon concave, it may add half as many
  // again.
  std::array<Point, 19> points_;
  int count_ = 0;
};

}  // namespace

// It turns both boxes until `a` is upright around the origin, and cuts `b` along the sides of `a`.
float RotatedIntersection(const float* a, const float* b) {
  const double x = static_cast<double>(b[0]) - a[0];
  const double y = static_cast<double>(b[1]) - a[1];
  const auto diagonal = [](double width, double height) {
    return std::sqrt(width * width + height * height);
  };
  if (2 * diagonal(x, y) > diagonal(a[2], a[3]) + diagonal(b[2], b[3])) return 0;

  const double back = a[4] * kRadiansPerDegree;
  const double turn = b[4] * kRadiansPerDegree - back;
  const double center_x = x * std::cos(back) - y * std::sin(back);
  const double center_y = x * std::sin(back) + y * std::cos(back);
  const double cos = std::cos(turn);
  const double sin = std::sin(turn);
  CutRectangle shared;
  for (const auto& [right, down] : {std::pair(-.5, -.5), {.5, -.5}, {.5, .5}, {-.5, .5}}) {
    shared.Add({center_x + right * b[2] * cos + down * b[3] * sin,
                center_y + down * b[3] * cos - right * b[2] * sin});
  }
  for (const int axis : {0, 1}) {
    const double half = std::abs(a[axis + 2]) / 2;
    shared = shared.Cut(axis, 1, half).Cut(axis, -1, half);
  }
  return static_cast<float>(shared.Area());
}

void BoxFormat::DescribePlusOne(Schema& op) {
  op.Arg("legacy_plus_one", legacy_plus_one,
         "A box includes its right and bottom pixels, so its width is right - left + 1.");
}

void BoxFormat::DescribeRotated(Schema& op) {
  op.Arg("rotated", rotated,
         "A box is not its left, top, right and bottom, but x and y of its centre, its width, its "
         "height and its anticlockwise angle in degrees.");
}

void BoxDecoder::Describe(Schema& op) {
  DescribePlusOne(op);
  op.Arg("angle_bound_on", angle_bound_on,
         "Moves an angle that is outside the two bounds by their distance.");
  op.Arg("angle_bound_lo", angle_bound_lo, "In degrees.").Between(INT32_MIN, INT32_MAX);
  op.Arg("angle_bound_hi", angle_bound_hi, "A multiple of 180 above the lower bound.")
      .Between(INT32_MIN, INT32_MAX);
  op.Arg("clip_angle_thresh", clip_angle_thresh,
         "A rotated box is clipped to the image only if its angle is within this of 0.");
  op.Arg("correct_transform_coords", correct_transform_coords,
         "Has no effect, as in Caffe2 since it has legacy_plus_one.");
}

void BoxDecoder::CheckAngleBounds() const {
  const int64_t period = angle_bound_hi - angle_bound_lo;
  Require(!rotated || !angle_bound_on || (period > 0 && period % 180 == 0),
          "angle_bound_hi is {}, but must be a multiple of 180 above angle_bound_lo, which is {}",
          angle_bound_hi, angle_bound_lo);
}

void BoxDecoder::Decode(const float* box, const float* deltas, std::array<float, 2> size,
                        float* result) const {
  constexpr float kMostGrowth = 4.135166556742356F;  // log(1000 / 16)
  if (rotated) {
    const auto low = static_cast<float>(angle_bound_lo);
    const auto high = static_cast<float>(angle_bound_hi);
    const float angle = box[4] + static_cast<float>(deltas[4] / kRadiansPerDegree);
    const float wrap = angle < low ? high - low : angle > high ? low - high : 0;
    result[4] = angle_bound_on ? angle + wrap : angle;
  }
  for (int axis = 0; axis < 2; ++axis) {
    const float center = Center(box, axis) + deltas[axis] * Length(box, axis);
    const float length = std::exp(std::min(deltas[axis + 2], kMostGrowth)) * Length(box, axis);
    const auto clipped = [&](float at) {
      return std::max(std::min(at, size[axis] - plus_one()), 0.0F);
    };
    if (!rotated) {
      result[axis] = clipped(center - length / 2);
      result[axis + 2] = clipped(center + length / 2 - plus_one());
    } else if (std::abs(result[4]) <= clip_angle_thresh) {
      const float first = clipped(center - (length - plus_one()) / 2);
      const float last = clipped(center + (length - plus_one()) / 2);
      result[axis] = (first + last) / 2;
      result[axis + 2] = last - first + plus_one();
    } else {
      result[axis] = center;
      result[axis + 2] = length;
    }
  }
}

std::span<ScoreKey> SortBest(std::span<ScoreKey> keys, int64_t count) {
  std::nth_element(keys.begin(), keys.begin() + count, keys.end());
  std::sort(keys.begin(), keys.begin() + count);
  return keys.first(count);
}

}  // namespace doppio::ops
