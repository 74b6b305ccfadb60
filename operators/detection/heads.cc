#include "doppio/operators/detection/heads.h"

#include "doppio/kernels/chain/chain.h"
#include "doppio/kernels/layout/extent.h"
#include "doppio/kernels/softmax/softmax.h"
#include "doppio/operators/detection/boxes.h"
#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {
namespace {

// Of RoIPool, and of its gradient.
struct PooledRegions {
  Shape x;
  Shape y;
  float spatial_scale;

  int64_t area() const { return x[2] * x[3]; }
  int64_t bins() const { return y[2] * y[3]; }
  static const float* Region(const Buffers& io, int64_t region) {
    return io.in<float>(1) + 5 * region;
  }
  int64_t FirstPlane(const Buffers& io, int64_t region) const {
    return static_cast<int64_t>(Region(io, region)[0]) * x[1];
  }

  void CheckRegions(const Buffers& io) const {
    for (int64_t region = 0; region < y[0]; ++region) {
      const float* roi = Region(io, region);
      ImageOfRegion(roi[0], x[0], region);
      Require(std::all_of(roi + 1, roi + 5,
                          [&](float at) { return std::isfinite(at * spatial_scale); }),
              "RoI {} must be finite", region);
    }
  }

  // Writes the pixels of each bin along the axis 2 or 3.
  void CutIntoBins(float from, float to, int axis, Interval* pixels) const {
    const float start = std::round(from * spatial_scale);
    const float length = std::max(std::round(to * spatial_scale) - start + 1, 1.0F);
    const float step = length / static_cast<float>(y[axis]);
    const auto inside = [&](float at) {
      return at > 0 ? std::min(static_cast<int64_t>(std::min(at, 0x1p62F)), x[axis]) : 0;
    };
    for (int64_t bin = 0; bin < y[axis]; ++bin) {
      pixels[bin] = {inside(start + std::floor(static_cast<float>(bin) * step)),
                     inside(start + std::ceil(static_cast<float>(bin + 1) * step))};
    }
  }

  // Returns the first maximum's position, or -1 for an empty bin. A NaN is the greatest.
  int64_t Maximum(const float* plane, Interval rows, Interval columns) const {
    if (rows.size() <= 0 || columns.size() <= 0) return -1;
    int64_t best = rows.begin * x[3] + columns.begin;
    float maximum = plane[best];
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (int64_t i = row * x[3] + columns.begin; i < row * x[3] + columns.end; ++i) {
        if (std::isnan(plane[i])) return i;
        best = plane[i] > maximum ? i : best;
        maximum = std::max(maximum, plane[i]);
      }
    }
    return best;
  }

  void Pool(const Buffers& io) const {
    CheckRegions(io);
    // A share does a few channels of all regions, so that their planes stay in the cache.
    ParallelForDynamic(y[1], 4 * y[0] * bins(), [&](Share share) {
      Interval* rows = reinterpret_cast<Interval*>(io.scratch) + share.worker * intervals();
      Interval* columns = rows + y[2];
      for (int64_t region = 0; region < y[0]; ++region) {
        const float* roi = Region(io, region);
        CutIntoBins(roi[2], roi[4], 2, rows);
        CutIntoBins(roi[1], roi[3], 3, columns);
        for (int64_t channel = share.begin; channel < share.end; ++channel) {
          const float* plane = io.in<float>(0) + (FirstPlane(io, region) + channel) * area();
          int64_t bin = (region * y[1] + channel) * bins();
          for (const Interval down : std::span(rows, y[2])) {
            for (const Interval across : std::span(columns, y[3])) {
              const int64_t best = Maximum(plane, down, across);
              if (auto* argmaxes = io.out<int32_t>(1)) argmaxes[bin] = static_cast<int32_t>(best);
              io.out<float>(0)[bin++] = best < 0 ? 0 : plane[best];
            }
          }
        }
      }
    });
  }
  // For each thread, with a cache line between two threads.
  int64_t intervals() const { return y[2] + y[3] + 4; }

  void AddBack(const Buffers& io) const {
    CheckRegions(io);
    const auto* argmaxes = io.in<int32_t>(2);
    for (const int32_t best : std::span(argmaxes, y.elements())) {
      Require(best >= -1 && best < area(), "argmax {} is outside the {} pixels of an image", best,
              area());
    }
    ParallelForDynamic(y[1], x[0] * area() + y[0] * bins(), [&](Share share) {
      for (int64_t channel = share.begin; channel < share.end; ++channel) {
        for (int64_t image = 0; image < x[0]; ++image)
          std::fill_n(io.out<float>(0) + (image * x[1] + channel) * area(), area(), 0.0F);
        for (int64_t region = 0; region < y[0]; ++region) {
          float* plane = io.out<float>(0) + (FirstPlane(io, region) + channel) * area();
          const int64_t first = (region * y[1] + channel) * bins();
          for (int64_t bin = first; bin < first + bins(); ++bin) {
            if (argmaxes[bin] >= 0) plane[argmaxes[bin]] += io.in<float>(3)[bin];
          }
        }
      }
    });
  }
};

// (heat maps, boxes, their softmax or null) -> (keypoints)
struct KeypointKernel {
  int64_t boxes;
  int64_t box_columns;
  int64_t keypoints;
  int64_t side;

  struct Peak {
    // From the greatest pixel.
    std::array<double, 2> shift;
    double score;
  };

  void operator()(const Buffers& io) const {
    ParallelForDynamic(boxes * keypoints, side * side, [&](Share share) {
      for (int64_t map = share.begin; map < share.end; ++map) {
        const float* heat = io.in<float>(0) + map * side * side;
        const float* box = io.in<float>(1) + map / keypoints * box_columns;
        float* result = io.out<float>(0) + map / keypoints * 4 * keypoints + map % keypoints;
        const int64_t best = GreatestPixel(heat);
        const std::array pixel = {best % side, best / side};
        const Peak peak = PeakNear(heat, pixel[0], pixel[1]);
        for (int axis = 0; axis < 2; ++axis) {
          const double at = static_cast<double>(pixel[axis]) + 0.5 + peak.shift[axis];
          const float length = std::max(box[axis + 2] - box[axis], 1.0F);
          result[axis * keypoints] =
              static_cast<float>(box[axis] + at * length / static_cast<double>(side));
        }
        result[2 * keypoints] = static_cast<float>(peak.score);
        result[3 * keypoints] =
            io.inputs.size() > 2 ? io.in<float>(2)[map * side * side + best] : 0;
      }
    });
  }

  // Several maxima at once hide the latency of each comparison.
  int64_t GreatestPixel(const float* heat) const {
    const int64_t area = side * side;
    std::array<float, 16> maxima;
    maxima.fill(-HUGE_VALF);
    int64_t i = 0;
    for (; i + std::ssize(maxima) <= area; i += std::ssize(maxima)) {
#pragma GCC unroll 16
      for (size_t k = 0; k < maxima.size(); ++k) maxima[k] = std::max(maxima[k], heat[i + k]);
    }
    float maximum = std::ranges::max(maxima);
    for (; i < area; ++i) maximum = std::max(maximum, heat[i]);
    return (std::find(heat, heat + area, maximum) - heat) % area;  // The first if all are NaN.
  }

  // One step of Newton's method, with central differences. The map is mirrored at its edges.
  Peak PeakNear(const float* heat, int64_t x, int64_t y) const {
    constexpr double kLeastDeterminant = 1e-4;
    constexpr double kLongestShift = 1.5;
    const auto at = [&](int right, int down) -> double {
      const int64_t column = InRange(x + right, side) ? x + right : x - right;
      return heat[(InRange(y + down, side) ? y + down : y - down) * side + column];
    };
    const double dx = (at(1, 0) - at(-1, 0)) / 2;
    const double dy = (at(0, 1) - at(0, -1)) / 2;
    const double dxx = at(1, 0) + at(-1, 0) - 2 * at(0, 0);
    const double dyy = at(0, 1) + at(0, -1) - 2 * at(0, 0);
    const double dxy = (at(1, 1) + at(-1, -1) - at(1, -1) - at(-1, 1)) / 4;
    const double determinant = dxx * dyy - dxy * dxy;
    if (std::abs(determinant) < kLeastDeterminant) return {{0, 0}, at(0, 0)};
    double u = (dxy * dy - dyy * dx) / determinant;
    double v = (dxy * dx - dxx * dy) / determinant;
    const double excess = std::max({std::abs(u), std::abs(v), kLongestShift}) / kLongestShift;
    u /= excess;
    v /= excess;
    return {{u, v}, at(0, 0) + dx * u + dy * v + (dxx * u * u + dyy * v * v) / 2 + dxy * u * v};
  }
};

}  // namespace

void RoIPoolArgs::DescribeArgs(Schema& op) {
  op.Arg("pooled_h", pooled_h, "The bins down a region.").AtLeast(1);
  op.Arg("pooled_w", pooled_w, "The bins across.").AtLeast(1);
  op.Arg("spatial_scale", spatial_scale, "Turns the RoIs' coordinates into those of X.");
  op.Arg("order", order, "Channels must be the second axis.").OneOf({"NCHW"});
}

Shape RoIPoolArgs::Resolve(const Specs& io) const {
  const auto [x, rois] = io.inputs<2>();
  Require(x.shape.rank() == 4 && x.shape.From(2).elements() <= INT32_MAX,
          "X {} must have 4 dimensions, and fewer than 2^31 pixels in an image", x);
  Require(rois.shape.rank() == 2 && rois.shape[1] == 5, "RoIs {} must have 5 columns", rois);
  Require(spatial_scale > 0, "spatial_scale is {}, but must be above 0", spatial_scale);
  return {rois.shape[0], x.shape[1], pooled_h, pooled_w};
}

void RoIPool::Describe(Schema& op) {
  op.Input("X", kFloat32, "[N, C, H, W].");
  op.Input("RoIs", kFloat32, "[R, 5]: an image's index, and left, top, right and bottom.");
  op.Output("Y", "[R, C, pooled_h, pooled_w].");
  op.OptionalOutput("argmaxes", "int32: each maximum's position in its plane, or -1 for none.");
  DescribeArgs(op);
}

CpuRecipe RoIPool::Infer(Specs& io) const {
  const PooledRegions regions = {io.input(0).shape, Resolve(io), spatial_scale};
  io.SetOutput(0, DType::kFloat32, regions.y);
  io.SetOutput(1, DType::kInt32, regions.y);
  // The values decide a bin's pixels, so this counts one.
  return {PerElement(1, regions.y), [=](const CpuDevice& cpu) {
            return Kernel{"loop", [=](const Buffers& buffers) { regions.Pool(buffers); },
                          cpu.threads * regions.intervals() * sizeof(Interval)};
          }};
}

void RoIPoolGradient::Describe(Schema& op) {
  op.Input("X", kFloat32, "The forward input.").ShapeOnly();
  op.Input("RoIs", kFloat32, "Likewise.");
  op.Input("argmaxes", TypeList<int32_t>(), "The second forward result.");
  op.Input("dY", kFloat32, "The gradient of the first.");
  op.Output("dX", "Shaped like X.");
  DescribeArgs(op);
}

CpuRecipe RoIPoolGradient::Infer(Specs& io) const {
  const PooledRegions regions = {io.input(0).shape, Resolve(io), spatial_scale};
  RequireSpec(io.input(2), {DType::kInt32, regions.y});
  RequireSpec(io.input(3), {DType::kFloat32, regions.y});
  io.SetOutput(0, DType::kFloat32, regions.x);
  return KernelRecipe(PerElement(1, regions.y),
                      {"loop", [=](const Buffers& buffers) { regions.AddBack(buffers); }});
}

void HeatmapMaxKeypoint::Describe(Schema& op) {
  op.Input("heatmaps", kFloat32, "[R, K, S, S]: a square of logits for each box and keypoint.");
  op.Input("boxes", kFloat32, "A row for each: left, top, right and bottom. More is ignored.");
  op.Output("keypoints", "[R, 4, K]: the peak's x, y and logit, and its pixel's probability.");
  op.Arg("should_output_softmax", should_output_softmax, "If 0, the probabilities are left at 0.");
}

CpuRecipe HeatmapMaxKeypoint::Infer(Specs& io) const {
  const auto [heatmaps, boxes] = io.inputs<2>();
  const Shape maps = heatmaps.shape;
  Require(maps.rank() == 4 && maps[2] == maps[3] && maps[2] >= 2,
          "the heat maps {} must have 4 dimensions, and be squares of at least 2 by 2", heatmaps);
  Require(boxes.shape.rank() == 2 && boxes.shape[0] == maps[0] && boxes.shape[1] >= 4,
          "the boxes {} must have at least 4 columns, and as many rows as the heat maps {}", boxes,
          heatmaps);
  io.SetOutput(0, DType::kFloat32, {maps[0], 4, maps[1]});
  const Kernel find = {"loop", KeypointKernel{maps[0], boxes.shape[1], maps[1], maps[2]}};
  if (!should_output_softmax) return KernelRecipe(PerElement(1, maps), find);
  return {PerElement(6, maps), [=](const CpuDevice& cpu) {
            Chain chain;
            const Slot probabilities = TemporaryFloats(chain, maps);
            chain.Add(PrepareSoftmax(maps.AsMatrix(2), cpu), {In(0)}, {probabilities});
            chain.Add(find, {In(0), In(1), probabilities}, {Out(0)});
            return chain.Finish("softmax");
          }};
}

}  // namespace doppio::ops
