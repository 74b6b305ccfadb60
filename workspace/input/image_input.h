// Internal: the operator ImageInput.
#pragma once

#include "doppio/workspace/input/batch_loader.h"
#include "doppio/workspace/input/image_transform.h"

namespace doppio::internal {

// Its arguments. Each thread that decodes has them for as long as it needs.
struct ImageInputArgs {
  enum LabelType { kSingle, kSparse, kDense, kWeightedSparse, kWeightedSingle, kEmbedding };

  int64_t batch_size = 0;
  bool use_caffe_datum = false;
  bool color = true;
  int64_t bounding_ymin = -1;
  int64_t bounding_xmin = -1;
  int64_t bounding_height = -1;
  int64_t bounding_width = -1;
  int64_t scale = -1;
  int64_t minsize = -1;
  Integers random_scale = {-1, -1};
  int64_t scale_jitter_type = 0;
  bool warp = false;
  int64_t crop = -1;
  bool mirror = false;
  bool is_test = false;
  bool color_jitter = false;
  float img_saturation = 0.4;
  float img_brightness = 0.4;
  float img_contrast = 0.4;
  bool color_lighting = false;
  float color_lighting_std = 0.1;
  float mean = 0;
  float std = 1;
  Literal mean_per_channel;
  Literal std_per_channel;
  bool use_gpu_transform = false;
  Literal output_type;
  int64_t label_type = kSingle;
  int64_t num_labels = 0;
  Integers output_sizes;
  float max_decode_error_ratio = 0;
  int64_t decode_threads = 4;
  std::string db;
  std::string db_type;

  int64_t channels() const { return color ? 3 : 1; }
  bool has_one_label() const { return label_type == kSingle || label_type == kWeightedSingle; }

  // These throw for arguments that do not go together.
  ImageTransform Transform() const;
  TensorSpec ImagesSpec() const;
  std::optional<PixelBox> BoundingBox() const;
  void CheckLabels(size_t outputs) const;
};

struct ImageInput : ImageInputArgs {
  static constexpr std::string_view kName = "ImageInput";
  static constexpr std::string_view kDoc =
      "Reads a batch of images and labels from a database, and scales, crops and normalises the "
      "images. The next batch is decoded while the net runs.";

  void Describe(Schema& op);
  void Infer(Specs& io) const;
  static constexpr bool kOnlyItsBlobs = true;
  static bool Draws() { return true; }
  static void Gradient(Backward&) {}
  void Run(const WorkspaceOpContext& context);

 private:
  std::optional<DbReader> own_reader_;
  std::shared_ptr<BatchLoader> loader_;
};

// The Options::decode of an ImageInput with so many outputs.
std::function<void(Batch&)> ImageBatchDecoder(const ImageInputArgs& args, size_t outputs,
                                              uint64_t seed);

}  // namespace doppio::internal
