// Internal: a look at protobuf text that protobuf's own parser has refused.
#pragma once

#include <string>
#include <string_view>

namespace doppio::internal {

// Splits text into words, quoted strings and single marks. Unlike protobuf's tokenizer it returns
// views of the text, so that a caller can edit in place.
class TextTokens {
 public:
  explicit TextTokens(std::string_view text) : rest_(text) {}

  // Empty at the end.
  std::string_view Next();

 private:
  std::string_view rest_;
};

// Whether bytes may be protobuf text rather than a binary message.
bool LooksLikeText(std::string_view bytes);

// Rewrites the fields that older Caffe2s wrote. Every other token keeps its line and column.
std::string WithCurrentFieldNames(std::string_view text);

}  // namespace doppio::internal
