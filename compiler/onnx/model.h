// ONNX models, translated to nets. Predictor::FromOnnx is the short way to run one; this is for
// looking at the net first, saving it, or giving it a device. See docs/onnx.md.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "doppio/proto/io.h"
#include "doppio/runtime/tensor/tensor.h"

namespace doppio {

// What a model declares of an input or an output.
struct ValueInfo {
  struct Dimension {
    // Nothing for a free dimension, which each call chooses.
    std::optional<int64_t> size;
    // Of a free dimension. It may be empty.
    std::string name;
  };

  std::string name;
  // kUndefined, and nothing, where they are not declared.
  DType dtype = DType::kUndefined;
  std::optional<std::vector<Dimension>> shape;

  bool Admits(const TensorSpec& spec) const;
};

// "int64[batch, 128]"
std::string ToString(const ValueInfo& info);

struct OnnxModel {
  // Each operator has the name of the node that it came from.
  NetDef net;
  // Those from external files are mapped, so the files must not change while they are in use.
  std::map<std::string, Tensor> weights;
  std::vector<ValueInfo> inputs;
  // The inputs that are weights too. A call may give one, or leave it out.
  std::vector<ValueInfo> optional_inputs;
  std::vector<ValueInfo> outputs;
};

// Throws Error for a damaged model, and one Error that lists all that cannot run.
OnnxModel ReadOnnx(const std::string& path);

// As ReadOnnx, from memory. Such a model has no folder, so it can have no external files.
OnnxModel ParseOnnx(std::string_view bytes);

}  // namespace doppio
