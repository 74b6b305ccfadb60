// The operators that make the boxes of an R-CNN, in the order in which it uses them. Each has an
// input `im_info`, or works on its coordinates: the height and the width of each image as the net
// sees it, and the scale by which the original was resized to that.
#pragma once

#include "doppio/operators/cpu_recipe.h"
#include "doppio/operators/detection/boxes.h"

namespace doppio::ops {

struct GenerateProposals : CpuOnly {
  static constexpr std::string_view kName = "GenerateProposals";
  static constexpr std::string_view kDoc =
      "Applies deltas to the anchors with the best scores, clips the boxes to the image, and drops "
      "those that are small or overlap a better one.";
  BoxDecoder decoder;
  float spatial_scale = 0.0625F;
  int64_t pre_nms_limit = 6000;
  int64_t post_nms_limit = 300;
  float nms_thresh = 0.7F;
  float min_size = 16;

  void Describe(Schema& op);
  CpuRecipe Infer(Specs& io) const;
};

struct BBoxTransform : CpuOnly {
  static constexpr std::string_view kName = "BBoxTransform";
  static constexpr std::string_view kDoc =
      "Applies each class's deltas to each region, and clips the boxes to the original image.";
  BoxDecoder decoder;
  Literal weights;
  bool apply_scale = true;

  void Describe(Schema& op);
  CpuRecipe Infer(Specs& io) const;
};

struct BoxWithNMSLimit : CpuOnly {
  static constexpr std::string_view kName = "BoxWithNMSLimit";
  static constexpr std::string_view kDoc =
      "Non-maximum suppression for each class but class 0, the background. The results are "
      "grouped by image and then by class, with the best first.";
  BoxFormat format;
  float score_thresh = 0.05F;
  float nms = 0.3F;
  int64_t detections_per_im = 100;
  bool soft_nms_enabled = false;
  std::string soft_nms_method = "linear";
  float soft_nms_sigma = 0.5F;
  float soft_nms_min_score_thres = 0.001F;
  bool cls_agnostic_bbox_reg = false;
  bool input_boxes_include_bg_cls = true;
  bool output_classes_include_bg_cls = true;

  void Describe(Schema& op);
  CpuRecipe Infer(Specs& io) const;
};

}  // namespace doppio::ops
