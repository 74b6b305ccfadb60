// Internal: the long names of fused steps, made to fit a line.
#pragma once

#include <string>
#include <vector>

namespace doppio::internal {

// The room for a type in a sentence or a chart.
constexpr size_t kShortTypeWidth = 24;

// A type such as "MatMul+Add+Div+Erf+Add+Mul+Mul", in at most `max_width` characters. It keeps the
// parts that tell most, and counts the rest: "MatMul+Erf+5".
std::string ShortenedType(const std::string& type, size_t max_width);

// As many of the names as fit, with the folder that they share written once:
// "/layer.0/{dense/MatMul, dense/Add, 5 more}".
std::string NamesText(const std::vector<std::string>& names, size_t max_width);

}  // namespace doppio::internal
