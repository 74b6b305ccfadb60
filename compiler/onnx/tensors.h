// Internal: reads the tensors of an ONNX model, from the model itself and from its external files.
#pragma once

#include <map>
#include <optional>

#include "doppio/base/mapped_file.h"
#include "doppio/proto/onnx.pb.h"
#include "doppio/runtime/tensor/tensor.h"

namespace doppio::onnx {

class TensorReader {
 public:
  // Nothing for a model that is not from a file.
  explicit TensorReader(std::optional<std::string> model_path) : path_(std::move(model_path)) {}

  // These take the elements out of the message, so that they are not held twice. Those of a
  // narrow type are widened.
  Tensor Take(wire::Tensor& message);
  Tensor Take(wire::SparseTensor& message);

 private:
  Tensor TakeDense(wire::Tensor& message, const TensorSpec& spec);
  Tensor MapExternal(const wire::Tensor& message, const TensorSpec& spec);
  const std::shared_ptr<internal::MappedFile>& Open(const std::string& location);

  std::optional<std::string> path_;
  std::map<std::string, std::shared_ptr<internal::MappedFile>> files_;
};

}  // namespace doppio::onnx
