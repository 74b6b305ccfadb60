// Internal: small helpers for messages and reports.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace doppio::internal {

// "; did you mean 'stride'?" for the known name nearest to `name`, or "" when none is close.
std::string Suggestion(std::string_view name, std::span<const std::string_view> known);

// Writes control characters as \xNN, so that a name cannot steer a terminal.
std::string Printable(std::string_view text);

// The trimmed pieces between separators. Blank text has none.
std::vector<std::string> SplitList(std::string_view text, char separator);

std::string Join(std::span<const std::string> pieces, std::string_view separator);

bool EqualIgnoringCase(std::string_view a, std::string_view b);

}  // namespace doppio::internal
