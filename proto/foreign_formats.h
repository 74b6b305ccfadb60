// Internal: names the files that people mistake for Caffe2's.
#pragma once

#include <optional>
#include <string_view>

namespace doppio::internal {

// Each returns words that complete "the file is ...", with advice where there is some.
std::optional<std::string_view> ForeignTextFormat(std::string_view text, bool expects_plan);
std::optional<std::string_view> ForeignBinaryFormat(std::string_view bytes);

}  // namespace doppio::internal
