#include "doppio/base/text.h"
#include "doppio/workspace/input/image_input.h"
#include "doppio/workspace/input/image_record.h"

namespace doppio::internal {
namespace {

// A row of `count` zeros, but for `values`, or else ones, at the positions.
Tensor SparseLabels(const Tensor& positions, const Tensor* values, int64_t count) {
  Require(values == nullptr || values->spec() == TensorSpec(DType::kFloat32, positions.shape()),
          "it needs a float32 weight for each of its {} labels", positions.shape().elements());
  Tensor row(values != nullptr ? DType::kFloat32 : positions.dtype(), {count});
  kNumbers.Visit(positions.dtype(), [&]<class T>(T) {
    for (size_t i = 0; const T position : positions.values<T>()) {
      Require(position >= 0 && static_cast<double>(position) < static_cast<double>(count),
              "it has the label {}, but num_labels is {}", position, count);
      if (values != nullptr) {
        row.values<float>()[static_cast<size_t>(position)] = values->values<float>()[i++];
      } else {
        row.values<T>()[static_cast<size_t>(position)] = 1;
      }
    }
  });
  return row;
}

class ImageBatchFiller {
 public:
  ImageBatchFiller(const ImageInputArgs& args, size_t outputs, uint64_t seed)
      : args_(args),
        images_(args.ImagesSpec()),
        transform_(args.Transform()),
        box_(args.BoundingBox()),
        outputs_(outputs),
        seed_(seed) {
    args.CheckLabels(outputs);
  }

  void operator()(Batch& batch) const {
    const int64_t count = args_.batch_size;
    batch.outputs.resize(outputs_);
    batch.outputs[0].Resize(images_);
    std::vector<Decoded> decoded(count);
    constexpr int64_t kElementsPerImage = 1 << 18;
    batch.ForRecords(0, count, kElementsPerImage,
                     [&](int64_t i) { decoded[i] = Decode(batch, i); });

    for (size_t k = 1; k < outputs_; ++k) {
      const Tensor& first = decoded[0].fields[k - 1];
      batch.outputs[k].Resize({first.dtype(), Shape{count}.Append(first.shape())});
    }
    batch.ForRecords(0, count, 1, [&](int64_t i) {
      for (size_t k = 1; k < outputs_; ++k) batch.SetField(k, i, decoded[i].fields[k - 1]);
    });
    for (int64_t i = 0; i < count; ++i) {
      if (decoded[i].fault.empty()) continue;
      const std::string message =
          fmt::format("the record '{}': {}", Printable(batch.records[i].key), decoded[i].fault);
      batch.warnings.push_back("ImageInput gives a black image for " + message);
      const float share = static_cast<float>(batch.warnings.size()) / static_cast<float>(count);
      Require(share <= args_.max_decode_error_ratio, "{}", message);
    }
  }

 private:
  struct Decoded {
    std::vector<Tensor> fields;  // One for each output but the images.
    std::string fault;           // Why the image is black.
  };

  Decoded Decode(Batch& batch, int64_t index) const {
    const std::string& value = batch.records[index].value;
    ImageRecord record = args_.use_caffe_datum ? ParseCaffeDatum(value) : ParseImageProtos(value);
    const std::optional<PixelBox> box = TakeBox(record.fields);
    Decoded decoded = {OutputFields(std::move(record.fields))};
    std::optional<Image> image;
    try {
      image = record.raw ? WithChannels(std::move(*record.raw), args_.channels())
                         : DecodeImage(record.file, args_.channels());
    } catch (const UndecodableImage& error) {
      decoded.fault = error.what();
      std::ranges::fill(image.emplace(1, 1, args_.channels()).bytes(), 0);
    }
    const PixelBox whole = {0, 0, image->height(), image->width()};
    const bool fits =
        box && box->height <= whole.height - box->top && box->width <= whole.width - box->left;
    // The seed depends on the reader's count, and so not on who decodes the record, or when.
    const uint64_t seed = MixBits(seed_ + MixBits(batch.begin.count + index));
    Write(*image, fits ? *box : whole, seed, batch.outputs[0], index);
    return decoded;
  }

  void Write(const Image& image, const PixelBox& box, uint64_t seed, Tensor& images,
             int64_t index) const {
    const int64_t size = images_.shape.From(1).elements();
    if (images_.dtype == DType::kFloat32 && !args_.use_gpu_transform)
      return transform_.Apply(image, box, seed, images.values<float>().subspan(index * size, size));
    Tensor square;
    square.Resize({DType::kFloat32, {size}});
    const std::span<float> pixels = square.values<float>();
    transform_.Apply(image, box, seed, pixels);
    const int64_t planes = args_.use_gpu_transform ? image.channels() : 1;
    const auto store = [&](auto* result, const auto& convert) {
      for (int64_t plane = 0; plane < planes; ++plane) {
        for (int64_t i = plane; i < size; i += planes) *result++ = convert(pixels[i]);
      }
    };
    if (images_.dtype == DType::kFloat32)
      return store(&images.values<float>()[index * size], std::identity());
    store(&images.values<Float16>()[index * size], RoundTo<Float16>);
  }

  bool has_weights() const {
    return !args_.use_caffe_datum && (args_.label_type == ImageInputArgs::kWeightedSparse ||
                                      args_.label_type == ImageInputArgs::kWeightedSingle);
  }

  // As in Caffe2, exactly one tensor more than the outputs need is a box.
  std::optional<PixelBox> TakeBox(std::vector<Tensor>& fields) const {
    const size_t needed = outputs_ - (has_weights() ? 0 : 1);
    Require(fields.size() >= needed, "it has {} tensors, but {} are needed", fields.size() + 1,
            needed + 1);
    std::optional<PixelBox> box = box_;
    if (fields.size() == needed + 1) {
      Require(fields.back().spec() == TensorSpec(DType::kInt32, {4}),
              "its last tensor is {}, but a bounding box is 4 int32", fields.back().spec());
      const std::span sides = fields.back().values<int32_t>();
      box = {sides[0], sides[1], sides[2], sides[3]};
      Require(box->top >= 0 && box->left >= 0 && box->height > 0 && box->width > 0,
              "its bounding box is empty, or starts outside the image");
    }
    fields.resize(needed);
    return box;
  }

  std::vector<Tensor> OutputFields(std::vector<Tensor> fields) const {
    Tensor& labels = fields[0];
    if (args_.label_type == ImageInputArgs::kSparse ||
        args_.label_type == ImageInputArgs::kWeightedSparse)
      labels = SparseLabels(labels, has_weights() ? &fields[1] : nullptr, args_.num_labels);
    const int64_t count = args_.has_one_label() ? 1 : args_.num_labels;
    Require(labels.shape().elements() == count, "it has {} labels instead of {}",
            labels.shape().elements(), count);
    if (args_.has_one_label()) {
      Tensor scalar(labels.dtype(), {});
      CopyElements(labels.dtype(), labels.data(), 1, scalar.data());
      labels = std::move(scalar);
    }
    if (has_weights()) fields.erase(fields.begin() + 1);
    for (size_t k = 1; k < fields.size(); ++k) {
      const int64_t size = args_.output_sizes.empty() ? 1 : args_.output_sizes[k - 1];
      Require(fields[k].shape().elements() == size,
              "it has {} values for output {}, but output_sizes allows {}",
              fields[k].shape().elements(), k + 1, size);
    }
    return fields;
  }

  ImageInputArgs args_;
  TensorSpec images_;
  ImageTransform transform_;
  std::optional<PixelBox> box_;
  size_t outputs_;
  uint64_t seed_;
};

}  // namespace

std::function<void(Batch&)> ImageBatchDecoder(const ImageInputArgs& args, size_t outputs,
                                              uint64_t seed) {
  return ImageBatchFiller(args, outputs, seed);
}

}  // namespace doppio::internal
