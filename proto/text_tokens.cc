#include "doppio/proto/text_tokens.h"

#include <algorithm>
#include <cctype>

namespace doppio::internal {
namespace {

bool IsWordCharacter(unsigned char c) { return std::isalnum(c) != 0 || c == '_'; }

size_t TokenLength(std::string_view text) {
  const char first = text.front();
  if (first == '#') return text.find('\n');
  if (first == '"' || first == '\'') {
    size_t i = 1;
    while (i < text.size() && text[i] != first && text[i] != '\n') i += text[i] == '\\' ? 2 : 1;
    return i + 1;
  }
  if (!IsWordCharacter(first)) return 1;
  return std::find_if_not(text.begin(), text.end(), IsWordCharacter) - text.begin();
}

}  // namespace

std::string_view TextTokens::Next() {
  while (!rest_.empty()) {
    const std::string_view token = rest_.substr(0, TokenLength(rest_));
    rest_.remove_prefix(token.size());
    if (token[0] != '#' && std::isspace(static_cast<unsigned char>(token[0])) == 0) return token;
  }
  return {};
}

// The tags and lengths of a binary message are control characters, and they come early.
bool LooksLikeText(std::string_view bytes) {
  const std::string_view start = bytes.substr(0, 512);
  return std::none_of(start.begin(), start.end(),
                      [](unsigned char c) { return c < '\t' || (c > '\r' && c < ' '); });
}

std::string WithCurrentFieldNames(std::string_view text) {
  std::string updated(text);
  // Every new spelling is shorter than the old one, so blanks keep the columns.
  const auto replace = [&](std::string_view token, std::string replacement) {
    if (token.empty()) return;
    replacement.resize(token.size(), ' ');
    updated.replace(token.data() - text.data(), token.size(), replacement);
  };

  TextTokens tokens(text);
  for (std::string_view token = tokens.Next(); !token.empty(); token = tokens.Next()) {
    if (token == "cuda_gpu_id" || token == "hip_gpu_id") {
      replace(token, "device_id");
    } else if (token == "net_type") {
      replace(token, "type");
    } else if (token == "uuid" || token == "custom_data_type") {
      replace(token, "");
      replace(tokens.Next(), "");  // The colon.
      replace(tokens.Next(), "");  // The value.
    } else if (token == "device_type" && tokens.Next() == ":") {
      const std::string_view value = tokens.Next();
      if (value == "CPU") replace(value, "0");
      if (value == "CUDA") replace(value, "1");
    }
  }
  return updated;
}

}  // namespace doppio::internal
