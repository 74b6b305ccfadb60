// Internal: the two kinds of record that hold an image and its label.
#pragma once

#include <optional>

#include "doppio/workspace/input/image.h"

namespace doppio::internal {

struct ImageRecord {
  // The pixels, or else the content of a file.
  std::optional<Image> raw;
  std::string file;
  // The label and whatever follows it, each as a list.
  std::vector<Tensor> fields;
};

// A TensorProtos. The first tensor is a string, or bytes of [height, width] or [height, width, 3].
ImageRecord ParseImageProtos(const std::string& value);

// Caffe's Datum, which has an int32 label.
ImageRecord ParseCaffeDatum(const std::string& value);

}  // namespace doppio::internal
