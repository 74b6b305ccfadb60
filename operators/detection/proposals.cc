#include "doppio/operators/detection/proposals.h"

#include <numeric>

#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {
namespace {

constexpr std::string_view kImageInfoDoc =
    "[N, 3]: each image's height and width, and the scale by which it was resized to those.";

struct ProposalKernel {
  struct Proposal {
    BoxCoordinates box;
    float score;
  };

  GenerateProposals op;
  int64_t images;
  int64_t anchors;
  int64_t height;
  int64_t width;

  // All three are of one image.
  int64_t scores() const { return anchors * height * width; }
  int64_t candidates() const { return LimitedTo(op.pre_nms_limit, scores()); }
  int64_t most_proposals() const { return LimitedTo(op.post_nms_limit, candidates()); }

  size_t scratch_bytes() const {
    return images *
           (sizeof(int64_t) + scores() * sizeof(ScoreKey) + most_proposals() * sizeof(Proposal));
  }

  void operator()(const Buffers& io) const {
    auto* counts = reinterpret_cast<int64_t*>(io.scratch);
    auto* keys = reinterpret_cast<ScoreKey*>(counts + images);
    auto* proposals = reinterpret_cast<Proposal*>(keys + images * scores());
    ParallelForDynamic(images, 16 * scores(), [&](Share share) {
      for (int64_t i = share.begin; i < share.end; ++i)
        counts[i] = Propose(io, i, keys + i * scores(), proposals + i * most_proposals());
    });

    const int64_t total = std::accumulate(counts, counts + images, int64_t{0});
    auto* rois = static_cast<float*>(io.late->Resize(0, {total, 1 + op.decoder.floats()}));
    auto* best_scores = static_cast<float*>(io.late->Resize(1, {total}));
    for (int64_t image = 0; image < images; ++image) {
      for (const Proposal& kept : std::span(proposals + image * most_proposals(), counts[image])) {
        *rois++ = static_cast<float>(image);
        rois = std::copy_n(kept.box.data(), op.decoder.floats(), rois);
        *best_scores++ = kept.score;
      }
    }
  }

  // Returns how many it has kept. The candidates after the last of those are never decoded.
  int64_t Propose(const Buffers& io, int64_t image, ScoreKey* keys, Proposal* kept) const {
    const float* score = io.in<float>(0) + image * scores();
    const float* info = io.in<float>(2) + 3 * image;
    for (int64_t i = 0; i < scores(); ++i) keys[i] = ScoreKey(score[i], i);
    int64_t count = 0;
    for (const ScoreKey key : SortBest({keys, keys + scores()}, candidates())) {
      const BoxCoordinates box = BoxAt(io, image, key.position());
      const auto suits = [&](int axis) {
        return op.decoder.Length(box.data(), axis) >= op.min_size * info[2] &&
               op.decoder.Center(box.data(), axis) < info[1 - axis];
      };
      const auto overlaps = [&](const Proposal& better) {
        return op.decoder.Overlap(better.box.data(), box.data(), op.nms_thresh);
      };
      if (!suits(0) || !suits(1) || std::any_of(kept, kept + count, overlaps)) continue;
      kept[count] = {box, score[key.position()]};
      if (++count == most_proposals()) break;
    }
    return count;
  }

  // `position` is in the image's scores.
  BoxCoordinates BoxAt(const Buffers& io, int64_t image, int64_t position) const {
    const int64_t floats = op.decoder.floats();
    const int64_t area = height * width;
    const int64_t anchor = position / area;
    const int64_t row = position % area / width;
    const int64_t column = position % width;
    const float stride = 1 / op.spatial_scale;
    const float* planes = io.in<float>(1) + (image * anchors + anchor) * floats * area;
    BoxCoordinates placed = {};
    BoxCoordinates deltas = {};
    for (int64_t i = 0; i < floats; ++i) {
      const bool is_position = i < 2 || !op.decoder.rotated;
      const float shift = is_position ? static_cast<float>(i % 2 == 0 ? column : row) * stride : 0;
      placed[i] = io.in<float>(3)[anchor * floats + i] + shift;
      deltas[i] = planes[i * area + row * width + column];
    }
    const float* info = io.in<float>(2) + 3 * image;
    BoxCoordinates box = {};
    op.decoder.Decode(placed.data(), deltas.data(), {std::trunc(info[1]), std::trunc(info[0])},
                      box.data());
    return box;
  }
};

struct BoxTransformKernel {
  BoxDecoder decoder;
  BoxCoordinates weights;
  bool apply_scale;
  int64_t images;
  int64_t regions;
  int64_t columns;  // Of the regions.
  int64_t classes;

  void operator()(const Buffers& io) const {
    const bool indexed = columns > decoder.floats();
    float* splits = io.out<float>(1);
    auto* counts = reinterpret_cast<int64_t*>(io.scratch);
    std::fill_n(counts, images, 0);
    for (int64_t i = 0; i < regions; ++i)
      ++counts[indexed ? ImageOfRegion(io.in<float>(0)[i * columns], images, i) : 0];
    if (splits != nullptr) std::copy_n(counts, images, splits);
    ParallelForDynamic(regions, 32 * classes, [&](Share share) {
      for (int64_t i = share.begin; i < share.end; ++i)
        Transform(io, i, indexed ? static_cast<int64_t>(io.in<float>(0)[i * columns]) : 0);
    });
  }

  void Transform(const Buffers& io, int64_t region, int64_t image) const {
    const int64_t floats = decoder.floats();
    const float* info = io.in<float>(2) + 3 * image;
    const float scale = info[2];
    const std::array original = {std::round(info[1] / scale), std::round(info[0] / scale)};
    BoxCoordinates box = {};
    std::copy_n(io.in<float>(0) + (region + 1) * columns - floats, floats, box.data());
    for (int i = 0; i < 4; ++i) box[i] /= scale;
    for (int64_t at = region * classes * floats, k = 0; k < classes; ++k, at += floats) {
      BoxCoordinates deltas = {};
      for (int64_t i = 0; i < floats; ++i) deltas[i] = io.in<float>(1)[at + i] / weights[i];
      float* result = io.out<float>(0) + at;
      decoder.Decode(box.data(), deltas.data(), original, result);
      for (int i = 0; apply_scale && i < 4; ++i) result[i] *= scale;
    }
  }
};

// The angle's weight is always 1.
BoxCoordinates DeltaWeights(const Literal& given) {
  BoxCoordinates weights = {1, 1, 1, 1, 1};
  if (given == nullptr) return weights;
  Require(given->shape().elements() == 4 && given->dtype() == DType::kFloat32,
          "weights is {}, but must be 4 floats", given->spec());
  std::ranges::copy(given->values<float>(), weights.begin());
  return weights;
}

}  // namespace

void GenerateProposals::Describe(Schema& op) {
  op.Input("scores", kFloat32, "[N, A, H, W]: one for each of A anchors at each position.");
  op.Input("bbox_deltas", kFloat32, "[N, A * 4, H, W], or A * 5 for rotated anchors.");
  op.Input("im_info", kFloat32, kImageInfoDoc);
  op.Input("anchors", kFloat32,
           "[A, 4]: the left, top, right and bottom of each at the first position. Or [A, 5]: x "
           "and y of its centre, its width, its height and its anticlockwise angle in degrees.");
  op.Output("rois", "A row for each proposal: its image's index, and its box.");
  op.Output("rois_probs", "Their scores. Each image's best comes first.");
  op.Arg("spatial_scale", spatial_scale, "One over the pixels from one position to the next.");
  op.Arg("pre_nms_topN", pre_nms_limit, "The most anchors to try in an image; below 1, all.");
  op.Arg("post_nms_topN", post_nms_limit, "The most proposals for an image; below 1, no limit.");
  op.Arg("nms_thresh", nms_thresh,
         "Boxes overlap if their intersection over their union is above it.");
  op.Arg("min_size", min_size, "The least width and height, in pixels of the original image.");
  decoder.Describe(op);
}

CpuRecipe GenerateProposals::Infer(Specs& io) const {
  const auto [scores, deltas, info, anchors] = io.inputs<4>();
  const Shape& grid = scores.shape;
  Require(grid.rank() == 4, "the scores {} must have 4 dimensions", scores);
  Require(anchors.shape == Shape{grid[1], 4} || anchors.shape == Shape{grid[1], 5},
          "the anchors {} must have 4 or 5 columns, and a row for each channel of the scores {}",
          anchors, scores);
  RequireSpec(deltas, {DType::kFloat32, grid.With(1, anchors.shape.elements())});
  RequireSpec(info, {DType::kFloat32, {grid[0], 3}});
  Require(spatial_scale > 0, "spatial_scale is {}, but must be above 0", spatial_scale);
  ScoreKey::RequireRoom(grid.With(0, std::max<int64_t>(grid[0], 1)));
  ProposalKernel kernel = {*this, grid[0], grid[1], grid[2], grid[3]};
  kernel.op.decoder.rotated = anchors.shape[1] == 5;
  kernel.op.decoder.CheckAngleBounds();
  for (const int i : {0, 1}) io.SetLateOutput(i, DType::kFloat32);
  return KernelRecipe(0, {"sort", kernel, kernel.scratch_bytes()});
}

void BBoxTransform::Describe(Schema& op) {
  op.Input("rois", kFloat32,
           "A row for each of R regions: its image's index, which one image may leave out, and "
           "its box.");
  op.Input("deltas", kFloat32, "[R, classes * 4], or classes * 5 for rotated boxes.");
  op.Input("im_info", kFloat32, kImageInfoDoc);
  op.Output("box_out", "A box for each region and class, shaped like the deltas.");
  op.OptionalOutput("roi_batch_splits", "[N], of float32: how many regions each image has.");
  op.Arg("weights", weights, "Divisors for the deltas of x, y, width and height; 1 if absent.");
  op.Arg("apply_scale", apply_scale,
         "Gives the boxes in pixels of the resized image, and not of the original.");
  decoder.DescribeRotated(op);
  decoder.Describe(op);
}

CpuRecipe BBoxTransform::Infer(Specs& io) const {
  const auto [rois, deltas, info] = io.inputs<3>();
  const int64_t floats = decoder.floats();
  Require(info.shape.rank() == 2 && info.shape[1] == 3, "im_info {} must have 3 columns", info);
  const int64_t images = info.shape[0];
  Require(rois.shape.rank() == 2 &&
              (rois.shape[1] == floats + 1 || (rois.shape[1] == floats && images == 1)),
          "the regions {} must have {} columns, or {} if there is one image", rois, floats + 1,
          floats);
  Require(
      deltas.shape.rank() == 2 && deltas.shape[0] == rois.shape[0] && deltas.shape[1] % floats == 0,
      "the deltas {} must have a row for each of the regions {}, and {} columns for each class",
      deltas, rois, floats);
  decoder.CheckAngleBounds();
  io.SetOutput(0, DType::kFloat32, deltas.shape);
  io.SetOutput(1, DType::kFloat32, {images});
  const BoxTransformKernel kernel = {
      decoder,       DeltaWeights(weights),   apply_scale, images, rois.shape[0],
      rois.shape[1], deltas.shape[1] / floats};
  return KernelRecipe(PerElement(6, deltas.shape), {"loop", kernel, images * sizeof(int64_t)});
}

}  // namespace doppio::ops
