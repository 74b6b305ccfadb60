// Internal: protobuf text as Caffe2 and people write it.
#pragma once

#include <google/protobuf/message.h>

#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace doppio::internal {

struct TextError {
  // Both count from 1.
  int line = 1;
  int column = 1;
  std::string message;
  // The fields named at the top level, known or not. They tell what kind of file it is instead.
  std::set<std::string> top_level_fields;
};

// Also reads a byte-order mark, any line ends, and the field names of older Caffe2s.
std::optional<TextError> ParseText(std::string_view text, google::protobuf::Message& message);

// Whether an error in these bytes is worth a line and a column.
bool IsText(std::string_view bytes);

}  // namespace doppio::internal
