// tests/onnx/test_sampling.py compares the other modes with ONNX's reference.
#include <cmath>

#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

// Interpolates linearly at a point that has a coordinate for each axis. The edges repeat.
double Interpolated(const Array& x, std::vector<double> point, size_t axis = 0) {
  if (axis == point.size()) return x[Index(point.begin(), point.end())];
  const auto last = static_cast<double>(x.shape[static_cast<int>(axis)] - 1);
  const double at = std::clamp(point[axis], 0.0, last);
  point[axis] = std::floor(at);
  const double low = Interpolated(x, point, axis + 1);
  if (point[axis]++ == at) return low;
  return std::lerp(low, Interpolated(x, point, axis + 1), at - std::floor(at));
}

Array SizesOf(const Shape& shape) {
  return {{shape.rank()}, {shape.begin(), shape.end()}, DType::kInt64};
}

OperatorCase ResizeCase(const Array& x, const Shape& to, bool nearest) {
  const auto element = [=](const Array& from, const Index& i) {
    std::vector<double> point;
    for (int axis = 0; axis < to.rank(); ++axis) {
      const double at = (static_cast<double>(i[axis]) + 0.5) *
                        static_cast<double>(from.shape[axis]) / static_cast<double>(to[axis]);
      point.push_back(nearest ? std::floor(at) : at - 0.5);
    }
    return Interpolated(from, point);
  };
  return {nearest ? "Resize nearest_mode=round_prefer_ceil" : "Resize mode=linear",
          {x, SizesOf(to)},
          Giving([=](const Arrays& in) {
            return Tabulate(to, [&](const Index& i) { return element(in[0], i); });
          })};
}

TEST(Sampling, ResizeAlongAnyAxes) {
  Random random;
  for (const auto& [from, to] :
       std::vector<std::pair<Shape, Shape>>{{{2, 3, 5, 7}, {2, 3, 11, 3}},
                                            {{4, 5, 9}, {3, 10, 9}},
                                            {{1}, {4}},
                                            {{3, 2}, {3, 2}},
                                            {{0, 3}, {0, 6}},
                                            {{3, 90, 70}, {3, 130, 150}}}) {
    for (const bool nearest : {false, true})
      CheckForward(ResizeCase(random.Values(from), to, nearest));
  }
  CheckForward(ResizeCase({{3}, {NAN, 1, -HUGE_VAL}}, {7}, /*nearest=*/true));
}

TEST(Sampling, GridSample) {
  Random random;
  for (const int64_t points : {0, 7, 3000}) {
    const auto sample = [=](const Arrays& in) {
      return Tabulate({2, 3, 1, points}, [&](const Index& i) {
        const auto at = [&](int64_t coordinate) { return in[1][{i[0], 0, i[3], coordinate}] + 1; };
        return Interpolated(in[0], {1.0 * i[0], 1.0 * i[1], at(1) * 2, at(0) * 3});
      });
    };
    CheckForward({"GridSample padding_mode=border align_corners=1",
                  {random.Values({2, 3, 5, 7}), random.Values({2, 1, points, 2})},
                  Giving(sample)});
  }
  const Tensor wild = Floats({1, 3, 1}, {NAN, HUGE_VALF, -1e30F});
  ExpectNear(Results("GridSample padding_mode=border", {Floats({1, 1, 2}, {3, 4}), wild})[0],
             {{1, 1, 3}, {NAN, 4, 3}});
}

TEST(Sampling, AffineGrid) {
  const auto grid = [](const Arrays& in) {
    return Tabulate({2, 3, 5, 2}, [&](const Index& i) {
      const auto theta = [&](int64_t column) { return in[0][{i[0], i[3], column}]; };
      return theta(0) * (i[2] - 2.0) * 2 / 5 + theta(1) * (i[1] - 1.0) * 2 / 3 + theta(2);
    });
  };
  CheckForward({"AffineGrid", {Random().Values({2, 2, 3}), SizesOf({2, 1, 3, 5})}, Giving(grid)});
}

// With one sample for each bin, it is the image at the bins' centres.
TEST(Sampling, RoIAlign) {
  const Array rois = {{2, 5}, {1, 0.5, 1, 6.5, 4, 0, 2, 0, 5, 5}};
  for (const bool last : {false, true}) {
    const auto align = [=](const Arrays& in) {
      return Tabulate(last ? Shape{2, 2, 3, 11} : Shape{2, 11, 2, 3}, [&](const Index& i) {
        const double* box = &rois.values[5 * i[0]];
        const int down = last ? 1 : 2;
        std::vector<double> point(i.begin(), i.end());
        point[0] = box[0];
        point[down] = std::lerp(box[2], box[4], (point[down] + 0.5) / 2);
        point[down + 1] = std::lerp(box[1], box[3], (point[down + 1] + 0.5) / 3);
        return Interpolated(in[0], point);
      });
    };
    CheckForward({fmt::format("RoIAlign pooled_h=2 pooled_w=3 sampling_ratio=1 order={}",
                              last ? "NHWC" : "NCHW"),
                  {Random().Values(last ? Shape{2, 6, 7, 11} : Shape{2, 11, 6, 7}), rois},
                  Giving(align)});
  }
  const Tensor x = Zeros({1, 1, 2, 2});
  EXPECT_EQ(Results("RoIAlign", {x, Zeros({0, 4})})[0].shape(), (Shape{0, 1, 1, 1}));
  for (const std::vector<float>& bad :
       {std::vector<float>{1, 0, 0, 1, 1}, {0, 0, 0, 1e30F, 1}, {0, NAN, 0, 1, 1}})
    EXPECT_THROW(Results("RoIAlign", {x, Floats({1, 5}, bad)}), Error);
}

}  // namespace
}  // namespace doppio::test
