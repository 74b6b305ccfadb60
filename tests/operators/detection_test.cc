// The kernels that index memory by their inputs' values. tests/python/test_detection.py compares
// the operators on boxes with plain references.
#include <cmath>
#include <numbers>

#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

// The plane of `x` that `i` names, at a point. More than a pixel outside it is 0.
double BilinearAt(const Array& x, Index i, int down, std::array<double, 2> point) {
  double sum = 0;
  for (const int corner : {0, 1, 2, 3}) {
    double weight = 1;
    for (const int axis : {0, 1}) {
      const auto size = static_cast<double>(x.shape[down + axis]);
      if (point[axis] < -1 || point[axis] > size) return 0;
      const double at = std::clamp(point[axis], 0.0, size - 1);
      const double pixel = std::floor(at) + (corner >> axis & 1);
      weight *= 1 - std::abs(pixel - at);
      i[down + axis] = static_cast<int64_t>(std::min(pixel, size - 1));
    }
    sum += weight * x[i];
  }
  return sum;
}

// 2 by 3 bins with aligned=1. The regions are given as rotated ones.
OperatorCase AlignmentCase(const Array& x, Array rois, bool rotated, bool last, int ratio) {
  const int down = last ? 1 : 2;
  const Shape y = x.shape.With(0, rois.shape[0]).With(down, 2).With(down + 1, 3);
  const auto bin = [=](const Array& image, Index i) {
    const double* roi = &rois.values[6 * i[0]];
    i[0] = static_cast<int64_t>(roi[0]);
    const double turn = rotated ? roi[5] * std::numbers::pi / 180 : 0;
    const double rows = ratio > 0 ? ratio : std::ceil(roi[4] / 2);
    const double columns = ratio > 0 ? ratio : std::ceil(roi[3] / 3);
    double sum = 0;
    for (int row = 0; row < rows; ++row) {
      for (int column = 0; column < columns; ++column) {
        const double v = ((i[down] + (row + 0.5) / rows) / 2 - 0.5) * roi[4];
        const double u = ((i[down + 1] + (column + 0.5) / columns) / 3 - 0.5) * roi[3];
        sum += BilinearAt(image, i, down,
                          {roi[2] - 0.5 + v * std::cos(turn) - u * std::sin(turn),
                           roi[1] - 0.5 + u * std::cos(turn) + v * std::sin(turn)}) /
               (rows * columns);
      }
    }
    return sum;
  };
  if (!rotated) {
    rois = Tabulate({y[0], 5}, [&](const Index& i) {
      const auto at = [&](int64_t column) { return rois[{i[0], column}]; };
      return i[1] == 0  ? at(0)
             : i[1] < 3 ? at(i[1]) - at(i[1] + 2) / 2
                        : at(i[1] - 2) + at(i[1]) / 2;
    });
  }
  return {fmt::format("RoIAlign{} pooled_h=2 pooled_w=3 aligned=1 sampling_ratio={} order={}",
                      rotated ? "Rotated" : "", ratio, last ? "NHWC" : "NCHW"),
          {x, rois},
          Giving([=](const Arrays& in) {
            return Tabulate(y, [&](const Index& i) { return bin(in[0], i); });
          }),
          2e-5,
          {1}};
}

TEST(Detection, RoIAlignUprightAndRotated) {
  // Inside, over two edges, within a pixel, empty, and turned inside out.
  const Array rois = {{5, 6}, {1,   3.5,  3, 5, 4.5, 30, 0, 6, 0.5, 7.5, 6.25, -100, 1,  2.25, 2.25,
                               0.5, 0.25, 0, 0, 3,   3,  0, 0, 10,  1,   3,    3,    -4, -3,   45}};
  Random random;
  for (const bool rotated : {false, true}) {
    for (const bool last : {false, true}) {
      const Array x = random.Values(last ? Shape{2, 6, 7, 21} : Shape{2, 5, 6, 7});
      for (const int ratio : {0, 2}) CheckBoth(AlignmentCase(x, rois, rotated, last, ratio));
      if (last) CheckForward(AlignmentCase(random.Values({2, 6, 7, 139}), rois, rotated, last, 1));
      CheckBoth(AlignmentCase(x, Array({0, 6}), rotated, last, 0));
    }
    // More taps than one batch holds.
    CheckBoth(AlignmentCase(random.Values({1, 1, 40, 45}), {{1, 6}, {0, 22, 20, 42, 38, 5}},
                            rotated,
                            /*last=*/false, 0));
  }
  for (const std::vector<float>& bad : {std::vector<float>{1, 0, 0, 1, 1, 0}, {0, 0, 0, NAN, 1, 0}})
    EXPECT_THROW(Results("RoIAlignRotated", {Zeros({1, 1, 2, 2}), Floats({1, 6}, bad)}), Error);
}

TEST(Detection, RoIPool) {
  const Array x = Random().Distinct({2, 3, 4, 6});
  const Array rois = {{2, 5}, {1, 0, 0, 10.5, 6, 0, 8, 4, 18, 9.5}};
  // Each bin is 2 by 3 pixels. The second region starts at row 2 and column 4, and hangs over.
  const auto pool = [](const Arrays& in) {
    return Tabulate({2, 3, 2, 2}, [&](const Index& i) {
      double maximum = -HUGE_VAL;
      ForEachIndex({2, 3}, [&](const Index& k) {
        const int64_t row = 2 * (i[0] + i[2]) + k[0];
        const int64_t column = 4 * i[0] + 3 * i[3] + k[1];
        if (row < 4 && column < 6)
          maximum = std::max(maximum, in[0][{1 - i[0], i[1], row, column}]);
      });
      return std::isinf(maximum) ? 0 : maximum;
    });
  };
  CheckBoth(
      {"RoIPool pooled_h=2 pooled_w=2 spatial_scale=0.5", {x, rois}, Giving(pool), 1e-6, {1}});

  const Tensor image = Floats({1, 1, 1, 3}, {1, NAN, 2});
  const Tensor all = Floats({1, 5}, {0, -1e30F, 0, 3e30F, 0});
  ExpectNear(Results("RoIPool", {image, all})[0], {{1, 1, 1, 1}, {NAN}});
  for (const std::vector<float>& bad : {std::vector<float>{1, 0, 0, 1, 1}, {0, 0, NAN, 1, 1}})
    EXPECT_THROW(Results("RoIPool", {image, Floats({1, 5}, bad)}), Error);
  const Shape y = {1, 1, 1, 1};
  EXPECT_THROW(Results("RoIPoolGradient", {image, all, Tensor::Of<int32_t>(y, {3}), Zeros(y)}),
               Error);
}

TEST(Detection, BatchPermutation) {
  const Array x = Random().Values({3, 2, 5});
  const Array order = {{3}, {2, 0, 1}, DType::kInt32};
  CheckBoth({"BatchPermutation", {x, order}, Giving([&](const Arrays& in) {
               return Tabulate(x.shape, [&](const Index& i) {
                 return in[0][{(i[0] + 2) % 3, i[1], i[2]}];
               });
             })});
  EXPECT_THROW(Results("BatchPermutation", {Zeros({2}), Tensor::Of<int32_t>({2}, {0, 2})}), Error);
  EXPECT_TRUE(
      Rejects("BatchPermutationGradient i,dY -> dX", {{DType::kInt32, {2}}, F32({2})}, {"twice"}));
}

TEST(Detection, ProposalsPutANanLastAndATieInOrder) {
  const std::vector<Tensor> results =
      Results("GenerateProposals min_size=0.0 spatial_scale=0.125",
              {Floats({1, 1, 1, 4}, {NAN, -1, 2, 2}), Zeros({1, 4, 1, 4}),
               Floats({1, 3}, {8, 30, 1}), Floats({1, 4}, {0, 0, 7, 7})},
              2);
  ExpectNear(results[0],
             {{4, 5}, {0, 16, 0, 23, 7, 0, 24, 0, 29, 7, 0, 8, 0, 15, 7, 0, 0, 0, 7, 7}});
  ExpectNear(results[1], {{4}, {2, 2, -1, NAN}});
}

TEST(Detection, SuppressionByImageAndClass) {
  const Tensor scores = Floats({3, 2}, {1, 0.5, 1, 0.75, 1, 0.25});
  // A square, and twice that square turned by 45 degrees. They share an octagon: the IoU is
  // sqrt(1/2).
  const Tensor boxes = Floats({3, 5}, {5, 5, 2, 2, 0, 5, 5, 2, 2, 45, 5, 5, 2, 2, 45});
  const std::string op = "BoxWithNMSLimit rotated=1 cls_agnostic_bbox_reg=1";
  const auto run = [&](const std::string& args, const std::vector<float>& splits) {
    return Results(op + args, {scores, boxes, Floats({3}, splits)}, 6);
  };
  const std::vector<Tensor> hard = run(" nms=0.7", {2, 0, 1});
  EXPECT_EQ(hard[0], Floats({2}, {0.75, 0.25}));
  EXPECT_EQ(hard[3], Floats({3}, {1, 0, 1}));
  EXPECT_EQ(hard[4], Tensor::Of<int32_t>({2}, {1, 0}));
  EXPECT_EQ(hard[5], Tensor::Of<int32_t>({3, 2}, {0, 1, 0, 0, 0, 1}));
  ExpectNear(run(" soft_nms_enabled=1", {2, 0, 1})[0],
             {{3}, {0.75, 0.5 * (1 - std::sqrt(0.5)), 0.25}});
  for (const std::vector<float>& bad : {std::vector<float>{2, 0, 0}, {4, -1, 0}, {NAN, 0, 0}})
    EXPECT_THROW(run("", bad), Error);
  EXPECT_EQ(Results(op, {Zeros({0, 2}), Zeros({0, 5})}, 3)[1].shape(), (Shape{0, 5}));
  for (const float image : {-1.0F, 1.0F, NAN}) {
    EXPECT_THROW(Results("BBoxTransform",
                         {Floats({1, 5}, {image, 0, 0, 1, 1}), Zeros({1, 4}), Zeros({1, 3})}),
                 Error);
  }
}

TEST(Detection, LevelsOfAPyramid) {
  const Tensor rois = Floats({3, 5}, {0, 0, 0, HUGE_VALF, 9, 1, 0, 0, 223, 223, 2, 0, 0, 222, 222});
  const std::vector<Tensor> results =
      Results("CollectAndDistributeFpnRpnProposals rpn_max_level=3",
              {Zeros({0, 5}), rois, Zeros({0}), Floats({3}, {3, 2, 1})}, 6);
  EXPECT_EQ(results[0], rois);
  EXPECT_EQ(results[1].shape(), (Shape{0, 5}));
  EXPECT_EQ(results[3], Floats({1, 5}, {1, 0, 0, 223, 223}));
  EXPECT_EQ(results[5], Tensor::Of<int32_t>({3}, {2, 1, 0}));
  EXPECT_THROW(Results("DistributeFpnProposals", {Floats({1, 4}, {0, 0, NAN, 1})}, 5), Error);
}

TEST(Detection, AKeypointIsThePeakOfAQuadratic) {
  const Array heat = Tabulate({1, 2, 5, 5}, [](const Index& i) {
    const double x = i[3] - 2.25;
    const double y = i[2] - 1.125;
    return i[1] == 1 ? NAN : 3 - x * x - 2 * y * y + x * y;
  });
  const Array keypoints = {{1, 4, 2}, {10 + 2.75 * 2, NAN, 20 + 1.625, NAN, 3, NAN, 0, 0}};
  CheckForward({"HeatmapMaxKeypoint",
                {heat, {{1, 4}, {10, 20, 20, 25}}},
                Giving([&](const Arrays&) { return keypoints; })});
}

TEST(Detection, SpatialSoftmaxWithLoss) {
  Random random;
  const Shape pixels = {2, 3, 91};
  Array labels = random.Below(4, pixels);
  for (double& label : labels.values) --label;
  const auto reference = [&](const Arrays& in) {
    const Array sums = SumTo(in[0].shape, in[0].shape.With(1, 1),
                             [&](const Index& i) { return std::exp(in[0][i]); });
    const Array p =
        Tabulate(in[0].shape, [&](const Index& i) { return std::exp(in[0][i]) / sums[i]; });
    double loss = 0;
    double total = 0;
    ForEachIndex(pixels, [&](const Index& i) {
      if (labels[i] < 0) return;
      loss -= in[2][i] * std::log(p[{i[0], static_cast<int64_t>(labels[i]), i[1], i[2]}]);
      total += in[2][i];
    });
    return Arrays{p, Array(Shape(), std::vector{300 * loss / total})};
  };
  CheckBoth({"SpatialSoftmaxWithLoss scale=300.0",
             {random.Values({2, 3, 3, 91}), labels, random.Positive(pixels)},
             reference,
             1e-6,
             {2},
             1});
  EXPECT_THROW(Results("SpatialSoftmaxWithLoss",
                       {Zeros({1, 2, 1, 1}), Tensor::Of<int32_t>({1, 1, 1}, {2})}, 2),
               Error);
}

}  // namespace
}  // namespace doppio::test
