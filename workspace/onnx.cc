#include "doppio/base/safepoint.h"
#include "doppio/compiler/onnx/model_file.h"
#include "doppio/workspace/registry.h"

namespace doppio {

OnnxModel ReadOnnx(const std::string& path) {
  const internal::LibraryCall call;
  return onnx::ReadModel(path, internal::GlobalRegistry());
}

OnnxModel ParseOnnx(std::string_view bytes) {
  const internal::LibraryCall call;
  return onnx::ParseModel(bytes, internal::GlobalRegistry());
}

}  // namespace doppio
