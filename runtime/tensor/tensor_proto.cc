#include "doppio/runtime/tensor/tensor_proto.h"

#include <cstring>

#include "doppio/proto/io.h"
#include "doppio/proto/text_format.h"
#include "doppio/runtime/tensor/npy.h"
#include "doppio/runtime/tensor/quantized_tensor.h"

namespace doppio::internal {
namespace {

// The field of a TensorProto that holds elements of type T.
template <class T>
const auto& Field(const TensorProto& proto) {
  if constexpr (std::is_same_v<T, float>) {
    return proto.float_data();
  } else if constexpr (std::is_same_v<T, double>) {
    return proto.double_data();
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return proto.int64_data();
  } else if constexpr (std::is_same_v<T, std::string>) {
    return proto.string_data();
  } else {
    return proto.int32_data();
  }
}

template <class T>
void Append(std::span<const T> values, TensorProto& proto) {
  if constexpr (std::is_same_v<T, float>) {
    proto.mutable_float_data()->Add(values.begin(), values.end());
  } else if constexpr (std::is_same_v<T, double>) {
    proto.mutable_double_data()->Add(values.begin(), values.end());
  } else if constexpr (std::is_same_v<T, int64_t>) {
    proto.mutable_int64_data()->Add(values.begin(), values.end());
  } else if constexpr (std::is_same_v<T, std::string>) {
    proto.mutable_string_data()->Add(values.begin(), values.end());
  } else if constexpr (kIsHalf<T>) {
    for (const T value : values) proto.add_int32_data(value.bits);
  } else {
    proto.mutable_int32_data()->Add(values.begin(), values.end());
  }
}

void RequireCount(const TensorSpec& spec, int64_t count) {
  Require(count == spec.shape.elements(), "a tensor of {} holds {} values instead of {}", spec,
          count, spec.shape.elements());
}

template <class T, class Stored>
Tensor Convert(const Shape& shape, const Stored& stored) {
  RequireCount({kDTypeOf<T>, shape}, stored.size());
  Tensor tensor(kDTypeOf<T>, shape);
  std::transform(stored.begin(), stored.end(), tensor.values<T>().begin(), [](const auto& value) {
    if constexpr (kIsHalf<T>) {
      return T{static_cast<uint16_t>(value)};
    } else {
      return static_cast<T>(value);
    }
  });
  return tensor;
}

// Caffe2's way to store a float32 tensor in half the space.
Tensor FromBfloat16(const Shape& shape, const std::string& bytes) {
  RequireCount({DType::kFloat32, shape}, static_cast<int64_t>(bytes.size() / sizeof(uint16_t)));
  Tensor tensor(DType::kFloat32, shape);
  const char* next = bytes.data();
  for (float& value : tensor.values<float>()) {
    BFloat16 upper;
    std::memcpy(&upper, next, sizeof(upper));
    next += sizeof(upper);
    value = ToFloat(upper);
  }
  return tensor;
}

}  // namespace

Tensor TensorFromProto(const TensorProto& proto) {
  const Shape shape(std::span(proto.dims().data(), proto.dims().size()));
  const DType dtype = DTypeFromNumber(proto.data_type());
  if (proto.data_format() == TensorProto::FMT_BFLOAT16 && dtype == DType::kFloat32) {
    return FromBfloat16(shape, proto.raw_data());
  }
  Require(proto.data_format() == TensorProto::FMT_PROTOBUF,
          "a {} tensor has the unknown data_format {}", dtype, proto.data_format());
  if (proto.data_type() == TensorProto::BYTE) return Convert<uint8_t>(shape, proto.byte_data());
  return kAnyType.Visit(dtype,
                        [&]<class T>(const T&) { return Convert<T>(shape, Field<T>(proto)); });
}

TensorProto TensorToProto(const Tensor& tensor) {
  TensorProto proto;
  proto.mutable_dims()->Add(tensor.shape().begin(), tensor.shape().end());
  proto.set_data_type(static_cast<TensorProto::DataType>(tensor.dtype()));
  kAnyType.Visit(tensor.dtype(), [&]<class T>(const T&) { Append(tensor.values<T>(), proto); });
  return proto;
}

std::vector<Tensor> ParseTensors(std::string_view bytes, std::string_view source) {
  std::vector<Tensor> tensors;
  if (IsNpy(bytes)) {
    tensors.push_back(TensorFromNpy(bytes));
    return tensors;
  }
  // A TensorProtos also parses as a BlobProto, but then has no tensor.
  BlobProto blob;
  try {
    ParseMessage(bytes, source, blob);
  } catch (const Error&) {
    // Text with this word was meant as a TensorProtos, so its mistake is reported below.
    if (IsText(bytes) && bytes.find("protos") == std::string_view::npos) throw;
    blob.Clear();
  }
  if (blob.has_tensor()) {
    tensors.push_back(TensorFromProto(blob.tensor()));
    return tensors;
  }
  if (blob.type() == kInt8BlobType) {
    tensors.push_back(QuantizedFromProto(blob.qtensor()));
    return tensors;
  }
  Require(blob.type().empty(), "it holds a blob of type '{}', not a tensor", blob.type());
  TensorProtos protos;
  ParseMessage(bytes, source, protos);
  for (const TensorProto& proto : protos.protos()) tensors.push_back(TensorFromProto(proto));
  Require(!tensors.empty(), "it holds no tensor");
  return tensors;
}

}  // namespace doppio::internal
