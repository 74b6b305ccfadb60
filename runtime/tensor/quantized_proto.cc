// Quantised tensors in Caffe2's wire format.
#include <limits>

#include "doppio/proto/doppio.pb.h"
#include "doppio/runtime/tensor/quantized_tensor.h"

namespace doppio::internal {

Tensor QuantizedFromProto(const QTensorProto& proto) {
  Require(!proto.is_multiparam() && proto.scales().empty(),
          "a quantised tensor must have one scale, not one for each channel");
  const Shape shape(std::span(proto.dims().data(), proto.dims().size()));
  const TensorSpec spec =
      QuantizedSpec({DTypeFromNumber(proto.data_type()), shape}, proto.scale(), proto.bias());
  Require(proto.data_size() == shape.elements(), "a tensor of {} holds {} values instead of {}",
          spec, proto.data_size(), shape.elements());
  Tensor tensor;
  tensor.Resize(spec);
  kIntegerTypes.Visit(IntegerType(spec.dtype), [&]<class T>(T) {
    std::ranges::transform(proto.data(), static_cast<T*>(tensor.data()), [&](int32_t value) {
      Require(static_cast<T>(value) == value, "a tensor of {} cannot hold {}", spec, value);
      return static_cast<T>(value);
    });
  });
  return tensor;
}

BlobProto QuantizedToBlob(const std::string& name, const Tensor& quantized) {
  // Caffe2 has no chunks for this type.
  Require(quantized.shape().elements() < std::numeric_limits<int32_t>::max(),
          "'{}' is {}, but a BlobProto holds at most 2 GiB", name, quantized.spec());
  const Tensor integers = BorrowedIntegers(quantized);
  BlobProto blob;
  blob.set_name(name);
  blob.set_type(std::string(kInt8BlobType));
  QTensorProto& proto = *blob.mutable_qtensor();
  proto.set_name(name);
  proto.mutable_dims()->Add(integers.shape().begin(), integers.shape().end());
  proto.set_data_type(static_cast<TensorProto::DataType>(integers.dtype()));
  proto.set_scale(quantized.spec().quantization.scale);
  proto.set_bias(quantized.spec().quantization.zero_point);
  // Caffe2 writes these two for int32 as well.
  proto.set_precision(8);
  proto.set_is_signed(false);
  kIntegerTypes.Visit(integers.dtype(), [&]<class T>(T) {
    const std::span<const T> values = integers.values<T>();
    proto.mutable_data()->Add(values.begin(), values.end());
  });
  return blob;
}

}  // namespace doppio::internal
