// Internal: whole-file reads and writes whose errors name the path and the reason.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>

namespace doppio::internal {

// Also reads pipes. Refuses a file longer than `max_bytes`.
std::string ReadFile(const std::string& path,
                     uint64_t max_bytes = std::numeric_limits<uint64_t>::max());

// Replaces a regular file only once the new content is whole, so that a failure loses nothing.
void WriteFile(const std::string& path, std::string_view content);

// For content too large to join in memory first.
void WriteFileInPieces(const std::string& path, std::span<const std::string_view> pieces);

}  // namespace doppio::internal
