#include "doppio/workspace/input/image_input.h"

#include "doppio/base/text.h"
#include "doppio/runtime/cpu/cores.h"

namespace doppio::internal {
namespace {

constexpr int64_t kMaxImageSide = 1 << 16;

std::array<float, 3> PerChannel(const Literal& list, float otherwise, std::string_view argument) {
  if (!list || list->shape().elements() == 0) return {otherwise, otherwise, otherwise};
  const int64_t count = list->shape().elements();
  Require(list->dtype() != DType::kString && (count == 1 || count == 3),
          "argument '{}' must have 1 or 3 numbers", argument);
  return kNumbers.Visit(list->dtype(), [&]<class T>(T) {
    const auto at = [&](int c) { return static_cast<float>(list->values<T>()[c % count]); };
    return std::array{at(0), at(1), at(2)};
  });
}

// Caffe2 takes the name of a type or its number.
DType ImageType(const Literal& type) {
  const auto is = [&](DType dtype, std::string_view name) {
    if (type->shape().elements() != 1) return false;
    if (type->dtype() == DType::kString)
      return EqualIgnoringCase(type->values<std::string>()[0], name);
    return type->dtype() == DType::kInt64 && type->values<int64_t>()[0] == static_cast<int>(dtype);
  };
  if (!type || is(DType::kFloat32, "float")) return DType::kFloat32;
  Require(is(DType::kFloat16, "float16"), "argument 'output_type' must be float or float16");
  return DType::kFloat16;
}

}  // namespace

ImageTransform ImageInputArgs::Transform() const {
  Require(random_scale.size() == 2 && random_scale[0] <= random_scale[1],
          "random_scale must be a least and a greatest length");
  const bool has_range = random_scale[0] > 0;
  Require(has_range || random_scale[1] == -1, "random_scale must be above 0");
  Require((scale > 0) != (minsize > 0 || has_range),
          "needs either scale, or else minsize or random_scale");
  const int64_t side = std::max(scale, minsize);
  ImageTransform transform = {.random_area = scale_jitter_type == 1 && !is_test,
                              .min_side = has_range ? random_scale[0] : side,
                              .max_side = has_range ? random_scale[1] : side,
                              .warp = warp,
                              .only_enlarge = scale <= 0,
                              .crop = crop,
                              .random_crop = !is_test,
                              .random_mirror = mirror && !is_test,
                              .mean = PerChannel(mean_per_channel, mean, "mean_per_channel"),
                              .std = PerChannel(std_per_channel, std, "std_per_channel")};
  Require(crop <= transform.min_side, "crop is {}, but images are scaled to only {}", crop,
          transform.min_side);
  for (const float divisor : transform.std) Require(divisor != 0, "std must not be 0");
  if (color_jitter && !is_test)
    transform.jitter = std::array{img_saturation, img_brightness, img_contrast};
  if (color_lighting && !is_test) transform.lighting = color_lighting_std;
  return transform;
}

TensorSpec ImageInputArgs::ImagesSpec() const {
  Require(batch_size > 0 && crop > 0, "needs the arguments batch_size and crop");
  return {ImageType(output_type), use_gpu_transform ? Shape{batch_size, channels(), crop, crop}
                                                    : Shape{batch_size, crop, crop, channels()}};
}

std::optional<PixelBox> ImageInputArgs::BoundingBox() const {
  if (std::max({bounding_ymin, bounding_xmin, bounding_height, bounding_width}) < 0)
    return std::nullopt;
  Require(bounding_ymin >= 0 && bounding_xmin >= 0 && bounding_height > 0 && bounding_width > 0,
          "a bounding box needs all four arguments, and at least one pixel");
  return PixelBox{bounding_ymin, bounding_xmin, bounding_height, bounding_width};
}

void ImageInputArgs::CheckLabels(size_t outputs) const {
  Require(!use_caffe_datum || (has_one_label() && outputs == 2),
          "a Datum has only an image and one label");
  Require(has_one_label() || num_labels > 0, "label_type {} needs num_labels", label_type);
  Require(output_sizes.empty() || output_sizes.size() == outputs - 2,
          "output_sizes has {} sizes for {} further outputs", output_sizes.size(), outputs - 2);
}

void ImageInput::Describe(Schema& op) {
  if (op.given_inputs() != 0)
    op.ObjectInput<DbReader>("reader", "From CreateDB. Old nets have `db` instead.");
  op.Output("images", "[batch_size, crop, crop, channels], with blue first.");
  op.Output("labels", "[batch_size] or [batch_size, num_labels], of the type in the records.");
  op.AnyOutputs("more", "The tensors after the label, each as [batch_size, its size].");
  op.Arg("batch_size", batch_size, "Required.").Between(1, kMaxBatchSize);
  op.Arg("use_caffe_datum", use_caffe_datum, "A record is Caffe's Datum, not a TensorProtos.");
  op.Arg("color", color, "3 channels, or else 1.");
  op.Arg("bounding_ymin", bounding_ymin,
         "With the next three, the part to use of each image that has room for it, unless its "
         "record ends with a box of its own.");
  op.Arg("bounding_xmin", bounding_xmin, "Its left edge.");
  op.Arg("bounding_height", bounding_height, "Its height.");
  op.Arg("bounding_width", bounding_width, "Its width.");
  op.Arg("scale", scale, "The length that the shorter side is scaled to.")
      .Between(-1, kMaxImageSide);
  op.Arg("minsize", minsize, "In place of `scale`: only smaller images are scaled.")
      .Between(-1, kMaxImageSide);
  op.Arg("random_scale", random_scale, "A range, from which each image draws its `minsize`.")
      .Between(-1, kMaxImageSide);
  op.Arg("scale_jitter_type", scale_jitter_type,
         "1 scales a random part, of 8% to all of the area, to the size of the crop.")
      .Between(0, 1);
  op.Arg("warp", warp, "Scales both sides to the same length.");
  op.Arg("crop", crop, "Required. The side of the square that is cut out, at a random place.")
      .Between(1, kMaxImageSide);
  op.Arg("mirror", mirror, "Mirrors half of the images.");
  op.Arg("is_test", is_test, "Crops the centre, and neither mirrors nor jitters.");
  op.Arg("color_jitter", color_jitter, "Multiplies the next three by random factors around 1.");
  op.Arg("img_saturation", img_saturation, "How far its factor may be from 1.");
  op.Arg("img_brightness", img_brightness, "Likewise.");
  op.Arg("img_contrast", img_contrast, "Likewise.");
  op.Arg("color_lighting", color_lighting, "Adds a random colour, as for AlexNet.");
  op.Arg("color_lighting_std", color_lighting_std, "The strength of that.");
  op.Arg("mean", mean, "Subtracted from the pixels, which are from 0 to 255.");
  op.Arg("std", std, "What they are then divided by.");
  op.Arg("mean_per_channel", mean_per_channel, "For blue, green and red, in place of `mean`.");
  op.Arg("std_per_channel", std_per_channel, "Likewise.");
  op.Arg("use_gpu_transform", use_gpu_transform,
         "Gives [batch_size, channels, crop, crop]. The work stays on the CPU.");
  op.Arg("output_type", output_type, "Of the images: float, the default, or float16.");
  op.Arg("label_type", label_type,
         "0: one label. 1: the positions of 1s among zeros. 2 and 5: all values. 3: positions, and "
         "a tensor of their values; the result is float32. 4: one label, and a tensor to skip.")
      .Between(kSingle, kEmbedding);
  op.Arg("num_labels", num_labels, "The length of a row of labels.").AtLeast(0);
  op.Arg("output_sizes", output_sizes, "Of the further outputs. 1 if absent.").AtLeast(0);
  op.Arg("max_decode_error_ratio", max_decode_error_ratio,
         "The share of a batch that may be damaged files. Each is black, with a warning.");
  op.Arg("decode_threads", decode_threads, "At most as many as there are cores.").AtLeast(1);
  op.Arg("db", db, "Without a reader: as for CreateDB.");
  op.Arg("db_type", db_type, "Not needed, since the content tells.")
      .OneOf({"minidb", "lmdb", "leveldb"});
}

void ImageInput::Infer(Specs& io) const {
  const TensorSpec images = ImagesSpec();
  io.SetOutput(0, images.dtype, images.shape);
  // Only the records tell the types of the rest.
  for (int i = 1; i < io.output_count(); ++i) io.SetLateOutput(i, DType::kInt32);
  if (use_caffe_datum) io.SetOutput(1, DType::kInt32, {batch_size});
}

void ImageInput::Run(const WorkspaceOpContext& context) {
  if (!loader_) {
    loader_ = std::make_shared<BatchLoader>(BatchLoader::Options{
        batch_size, static_cast<int>(std::min<int64_t>(decode_threads, UsableCores())),
        ImageBatchDecoder(*this, context.outputs.size(), context.seed)});
  }
  if (!context.inputs.empty()) return loader_->Run(ReaderInput(context, 0), context);
  Require(!db.empty(), "needs a reader, or the argument db");
  if (!own_reader_) own_reader_.emplace(db, 1, 0, context.environment.files);
  loader_->Run(*own_reader_, context);
}

}  // namespace doppio::internal
