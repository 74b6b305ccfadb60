// BoxWithNMSLimit.
#include "doppio/operators/detection/proposals.h"
#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {
namespace {

class SuppressionKernel {
 public:
  SuppressionKernel(const BoxWithNMSLimit& op, const InputSpec& scores, const InputSpec& splits)
      : op_(op),
        gaussian_(op.soft_nms_method == "gaussian"),
        regions_(scores.shape[0]),
        classes_(scores.shape[1]),
        images_(splits.present ? splits.shape.elements() : 1),
        splits_type_(splits.dtype) {}

  int64_t images() const { return images_; }
  int64_t box_columns() const { return (BoxOfClass(classes_ - 1) + 1) * op_.format.floats(); }
  size_t scratch_bytes() const {
    return (images_ + 1 + images_ * classes_) * sizeof(int64_t) +
           regions_ * classes_ * (sizeof(Detection) + sizeof(ScoreKey));
  }

  void operator()(const Buffers& io) const {
    Lists lists = {.starts = reinterpret_cast<int64_t*>(io.scratch)};
    lists.sizes = lists.starts + images_ + 1;
    lists.keys = reinterpret_cast<ScoreKey*>(lists.sizes + images_ * classes_);
    lists.detections = reinterpret_cast<Detection*>(lists.keys + regions_ * classes_);
    FindStarts(io, lists.starts);
    ParallelForDynamic(classes_, 8 * regions_, [&](Share share) {
      for (int64_t label = share.begin; label < share.end; ++label) {
        for (int64_t image = 0; image < images_; ++image)
          lists.sizes[image * classes_ + label] = label > 0 ? Detect(io, lists, image, label) : 0;
      }
    });
    int64_t total = 0;
    for (int64_t image = 0; image < images_; ++image) {
      const int64_t count = KeepBest(lists, image);
      if (io.out<float>(3) != nullptr) io.out<float>(3)[image] = static_cast<float>(count);
      total += count;
    }
    Write(io, lists, total);
  }

 private:
  struct Detection {
    float score;
    int32_t region;  // It counts over all images.
  };

  // A list of detections for each image and class, with room for all the image's regions.
  struct Lists {
    int64_t* starts;        // Each image's first region, and then the number of regions.
    int64_t* sizes;         // [images, classes]
    Detection* detections;  // [classes, regions]
    ScoreKey* keys;         // As many, to sort them by.
  };

  std::span<Detection> ListOf(const Lists& lists, int64_t image, int64_t label) const {
    return {lists.detections + label * regions_ + lists.starts[image],
            static_cast<size_t>(lists.sizes[image * classes_ + label])};
  }

  // Without boxes for the background, the scores start with class 1 too.
  int64_t ScoreOfClass(int64_t label) const {
    return op_.input_boxes_include_bg_cls ? label : label - 1;
  }
  int64_t BoxOfClass(int64_t label) const {
    return op_.cls_agnostic_bbox_reg ? 0 : ScoreOfClass(label);
  }
  // Returns a function from a detection to its box.
  auto BoxesOf(const Buffers& io, int64_t label) const {
    return [boxes = io.in<float>(1), column = BoxOfClass(label) * op_.format.floats(),
            columns = box_columns()](Detection of) { return boxes + of.region * columns + column; };
  }

  void FindStarts(const Buffers& io, int64_t* starts) const {
    starts[0] = 0;
    for (int64_t i = 0; i < images_; ++i) {
      auto size = static_cast<double>(regions_);
      if (splits_type_ == DType::kInt32) size = io.in<int32_t>(2)[i];
      if (splits_type_ == DType::kFloat32) size = io.in<float>(2)[i];
      Require(size >= 0 && size <= static_cast<double>(regions_) && size == std::floor(size),
              "batch_splits gives image {} {} regions, but there are {} in all", i, size, regions_);
      starts[i + 1] = starts[i] + static_cast<int64_t>(size);
    }
    Require(starts[images_] == regions_, "batch_splits adds up to {}, but there are {} regions",
            starts[images_], regions_);
  }

  // Fills one list, and returns its size.
  int64_t Detect(const Buffers& io, const Lists& lists, int64_t image, int64_t label) const {
    const int64_t first = label * regions_ + lists.starts[image];
    const auto detection = [&](int64_t region) {
      return Detection{io.in<float>(0)[region * classes_ + ScoreOfClass(label)],
                       static_cast<int32_t>(region)};
    };
    ScoreKey* keys = lists.keys + first;
    int64_t count = 0;
    for (int64_t region = lists.starts[image]; region < lists.starts[image + 1]; ++region) {
      const float score = detection(region).score;
      if (score > op_.score_thresh) keys[count++] = ScoreKey(score, region);
    }
    if (!op_.soft_nms_enabled) SortBest({keys, keys + count}, count);
    const std::span list(lists.detections + first, count);
    for (int64_t i = 0; i < count; ++i) list[i] = detection(keys[i].position());
    return op_.soft_nms_enabled ? SuppressSoftly(io, label, list) : Suppress(io, label, list);
  }

  // Both move those that stay to the front of the list, and return their number. This one needs the
  // list sorted.
  int64_t Suppress(const Buffers& io, int64_t label, std::span<Detection> list) const {
    const auto box = BoxesOf(io, label);
    int64_t kept = 0;
    for (const Detection next : list) {
      const auto overlaps = [&](Detection better) {
        return op_.format.Overlap(box(better), box(next), op_.nms);
      };
      if (std::ranges::any_of(list.first(kept), overlaps)) continue;
      list[kept] = next;
      if (++kept == op_.detections_per_im) break;
    }
    return kept;
  }

  int64_t SuppressSoftly(const Buffers& io, int64_t label, std::span<Detection> list) const {
    const auto box = BoxesOf(io, label);
    auto end = list.end();
    for (auto best = list.begin(); best != end; ++best) {
      std::iter_swap(best, std::ranges::max_element(best, end, {}, &Detection::score));
      const std::span<Detection> rest(best + 1, end);
      end = best + 1;
      for (Detection other : rest) {
        other.score *= Decay(op_.format.IntersectionOverUnion(box(*best), box(other)));
        if (other.score >= op_.soft_nms_min_score_thres) *end++ = other;
      }
    }
    return end - list.begin();
  }

  float Decay(float overlap) const {
    if (gaussian_) return overlap == 0 ? 1 : std::exp(-overlap * overlap / op_.soft_nms_sigma);
    return overlap > op_.nms ? 1 - overlap : 1;
  }

  // Applies detections_per_im over all classes. Returns how many detections the image has.
  int64_t KeepBest(const Lists& lists, int64_t image) const {
    const auto key = [&](const Detection& of) {
      return ScoreKey(of.score, &of - lists.detections);
    };
    int64_t count = 0;
    for (int64_t label = 1; label < classes_; ++label) {
      for (const Detection& detection : ListOf(lists, image, label))
        lists.keys[count++] = key(detection);
    }
    const int64_t limit = LimitedTo(op_.detections_per_im, count);
    if (limit == count) return count;
    const ScoreKey worst = SortBest({lists.keys, lists.keys + count}, limit).back();
    for (int64_t label = 1; label < classes_; ++label) {
      const std::span<Detection> list = ListOf(lists, image, label);
      int64_t kept = 0;
      for (const Detection& detection : list) {
        if (!(worst < key(detection))) list[kept++] = detection;
      }
      lists.sizes[image * classes_ + label] = kept;
    }
    return limit;
  }

  void Write(const Buffers& io, const Lists& lists, int64_t total) const {
    auto* scores = static_cast<float*>(io.late->Resize(0, {total}));
    auto* boxes = static_cast<float*>(io.late->Resize(1, {total, op_.format.floats()}));
    auto* labels = static_cast<float*>(io.late->Resize(2, {total}));
    auto* keeps =
        static_cast<int32_t*>(io.outputs.size() > 4 ? io.late->Resize(4, {total}) : nullptr);
    for (int64_t image = 0; image < images_; ++image) {
      for (int64_t label = 1; label < classes_; ++label) {
        for (const Detection detection : ListOf(lists, image, label)) {
          *scores++ = detection.score;
          boxes = std::copy_n(BoxesOf(io, label)(detection), op_.format.floats(), boxes);
          *labels++ = static_cast<float>(op_.output_classes_include_bg_cls ? label : label - 1);
          if (keeps != nullptr)
            *keeps++ = detection.region - static_cast<int32_t>(lists.starts[image]);
        }
      }
    }
    if (auto* sizes = io.out<int32_t>(5)) std::copy_n(lists.sizes, images_ * classes_, sizes);
  }

  BoxWithNMSLimit op_;
  bool gaussian_;
  int64_t regions_;
  int64_t classes_;
  int64_t images_;
  DType splits_type_;  // kUndefined without that input.
};

// A convolutional head leaves two axes of size 1 after the matrix.
void RequireRowsOfRegions(const InputSpec& x) {
  Require(x.shape.rank() == 2 || (x.shape.rank() == 4 && x.shape.From(2) == Shape{1, 1}),
          "{} must be a matrix, or have two more dimensions of 1", x);
}

}  // namespace

void BoxWithNMSLimit::Describe(Schema& op) {
  op.Input("scores", kFloat32, "[R, classes], for R regions.");
  op.Input("boxes", kFloat32, "[R, classes * 4], or classes * 5 for rotated boxes.");
  op.OptionalInput("batch_splits", TypeList<float, int32_t>(),
                   "[N]: how many regions each image has; one image if absent.");
  op.Output("scores", "One for each detection.");
  op.Output("boxes", "A row for each.");
  op.Output("classes", "One for each, of float32.");
  op.OptionalOutput("batch_splits", "[N], of float32: how many detections each image has.");
  op.OptionalOutput("keeps", "int32: which of its image's regions each detection is.");
  op.OptionalOutput("keeps_size", "[N, classes], of int32: how many detections each has.");
  op.Arg("score_thresh", score_thresh, "A score must be above it.");
  op.Arg("nms", nms, "Boxes overlap if their intersection over their union (IoU) is above it.");
  op.Arg("detections_per_im", detections_per_im, "The most for an image; below 1, no limit.");
  op.Arg("soft_nms_enabled", soft_nms_enabled,
         "Lowers the score of a box that overlaps a better one, and does not drop it.");
  op.Arg("soft_nms_method", soft_nms_method,
         "The factor is 1 - IoU for boxes that overlap, or exp(-IoU^2 / sigma) for all.")
      .OneOf({"linear", "gaussian"});
  op.Arg("soft_nms_sigma", soft_nms_sigma, "That sigma.");
  op.Arg("soft_nms_min_score_thres", soft_nms_min_score_thres,
         "A box is dropped once its score is below it.");
  op.Arg("cls_agnostic_bbox_reg", cls_agnostic_bbox_reg, "A region has one box for all classes.");
  op.Arg("input_boxes_include_bg_cls", input_boxes_include_bg_cls,
         "If 0, the boxes and the scores start with class 1, and the last score is not read.");
  op.Arg("output_classes_include_bg_cls", output_classes_include_bg_cls,
         "If 0, the results number the classes from 0 and not from 1.");
  format.DescribeRotated(op);
  format.DescribePlusOne(op);
}

CpuRecipe BoxWithNMSLimit::Infer(Specs& io) const {
  const auto [scores, boxes, splits] = io.inputs<3>();
  RequireRowsOfRegions(scores);
  RequireRowsOfRegions(boxes);
  Require(!splits.present || splits.shape.rank() == 1, "batch_splits {} must be a vector", splits);
  Require(scores.shape[1] > 0, "the scores {} must have at least one class", scores);
  Require(!soft_nms_enabled || soft_nms_method != "gaussian" || soft_nms_sigma > 0,
          "soft_nms_sigma is {}, but must be above 0", soft_nms_sigma);
  const SuppressionKernel kernel(*this, scores, splits);
  const int64_t classes = scores.shape[1];
  ScoreKey::RequireRoom({std::max<int64_t>({scores.shape[0], kernel.images(), 1}), classes});
  Require(boxes.shape.Before(2) == Shape{scores.shape[0], kernel.box_columns()},
          "the boxes {} must have {} columns, and a row for each of the scores {}", boxes,
          kernel.box_columns(), scores);
  for (const int i : {0, 1, 2}) io.SetLateOutput(i, DType::kFloat32);
  io.SetOutput(3, DType::kFloat32, {kernel.images()});
  if (io.output_count() > 4) io.SetLateOutput(4, DType::kInt32);
  io.SetOutput(5, DType::kInt32, {kernel.images(), classes});
  return KernelRecipe(0, {soft_nms_enabled ? "soft" : "sort", kernel, kernel.scratch_bytes()});
}

}  // namespace doppio::ops
