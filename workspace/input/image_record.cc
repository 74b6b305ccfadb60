#include "doppio/workspace/input/image_record.h"

#include <google/protobuf/unknown_field_set.h>

#include "doppio/runtime/tensor/tensor_proto.h"

namespace doppio::internal {
namespace {

// The size is checked first, so that a few bytes cannot ask for much memory.
Image ImageFor(int64_t bytes, int64_t height, int64_t width, int64_t channels) {
  const Shape shape = {height, width, channels};
  Require(shape.elements() == bytes, "an image of {} has {} bytes instead of {}", shape, bytes,
          shape.elements());
  return {height, width, channels};
}

Image RawImage(const TensorProto& proto) {
  const Tensor pixels = TensorFromProto(proto);
  const Shape& shape = pixels.shape();
  Require(pixels.dtype() == DType::kUInt8 && (shape.rank() == 2 || shape.rank() == 3),
          "its image is {}, but must be a string, or bytes of [height, width, channels]",
          pixels.spec());
  Image image(shape[0], shape[1], shape.rank() == 3 ? shape[2] : 1);
  std::ranges::copy(pixels.values<uint8_t>(), image.row(0));
  return image;
}

// Those who write labels seldom give their dims.
Tensor AsList(TensorProto& proto) {
  proto.clear_dims();
  proto.add_dims(std::ssize(proto.byte_data()) + proto.float_data_size() + proto.int32_data_size() +
                 proto.int64_data_size() + proto.double_data_size() + proto.string_data_size());
  return TensorFromProto(proto);
}

}  // namespace

ImageRecord ParseImageProtos(const std::string& value) {
  TensorProtos list;
  Require(list.ParsePartialFromString(value) && list.protos_size() >= 2,
          "it is no TensorProtos of an image and a label; a Datum needs use_caffe_datum=1");
  ImageRecord record;
  TensorProto& image = *list.mutable_protos(0);
  if (image.data_type() == TensorProto::STRING) {
    Require(image.string_data_size() == 1, "it has {} images instead of one",
            image.string_data_size());
    record.file = std::move(*image.mutable_string_data(0));
  } else {
    record.raw = RawImage(image);
  }
  for (int i = 1; i < list.protos_size(); ++i)
    record.fields.push_back(AsList(*list.mutable_protos(i)));
  return record;
}

ImageRecord ParseCaffeDatum(const std::string& value) {
  using google::protobuf::UnknownField;
  enum Field { kChannels = 1, kHeight, kWidth, kData, kLabel, kFloatData, kEncoded, kEnd };
  google::protobuf::UnknownFieldSet datum;
  Require(datum.ParseFromString(value), "it is no Datum");
  std::array<int32_t, kEnd> numbers = {};
  std::string_view data;
  for (int i = 0; i < datum.field_count(); ++i) {
    const UnknownField& field = datum.field(i);
    if (field.type() == UnknownField::TYPE_VARINT && field.number() < kEnd)
      numbers[field.number()] = static_cast<int32_t>(field.varint());
    if (field.type() == UnknownField::TYPE_LENGTH_DELIMITED && field.number() == kData)
      data = field.length_delimited();
  }
  Require(!data.empty(), "it is no Datum with an image of bytes");

  ImageRecord record;
  record.fields.push_back(Tensor::Of<int32_t>({1}, {numbers[kLabel]}));
  if (numbers[kEncoded] != 0) {
    record.file = data;
    return record;
  }
  const int64_t channels = numbers[kChannels];
  record.raw = ImageFor(std::ssize(data), numbers[kHeight], numbers[kWidth], channels);
  uint8_t* pixels = record.raw->row(0);
  const int64_t plane = std::ssize(data) / channels;
  for (int64_t c = 0; c < channels; ++c) {  // A Datum has one channel after the other.
    for (int64_t i = 0; i < plane; ++i) pixels[i * channels + c] = data[c * plane + i];
  }
  return record;
}

}  // namespace doppio::internal
