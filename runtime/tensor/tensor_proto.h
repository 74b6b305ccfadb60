// Internal: tensors to and from Caffe2's TensorProto.
#pragma once

#include "doppio/proto/doppio.pb.h"
#include "doppio/runtime/tensor/tensor.h"

namespace doppio::internal {

// Throws unless the message holds exactly the elements that its dims call for.
Tensor TensorFromProto(const TensorProto& proto);

TensorProto TensorToProto(const Tensor& tensor);

// The content of an .npy file, or of a BlobProto or a TensorProtos in text or binary. At least one.
// `source` is what errors call the bytes.
std::vector<Tensor> ParseTensors(std::string_view bytes, std::string_view source = "the file");

}  // namespace doppio::internal
