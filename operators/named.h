// Operators that differ only in a template argument share one struct, and get their names from
// this. It is light enough for nvcc.
#pragma once

#include <algorithm>
#include <string_view>

namespace doppio::ops {

// A string literal as a template argument.
template <size_t kSize>
struct Text {
  constexpr Text(const char (&literal)[kSize]) : Text(literal, "") {}
  constexpr Text(std::string_view first, std::string_view second) {
    std::ranges::copy(second, std::ranges::copy(first, letters).out);
  }
  constexpr operator std::string_view() const { return {letters, kSize - 1}; }

  char letters[kSize] = {};
};

template <class Op>
constexpr Text<Op::kName.size() + sizeof("Gradient")> kGradientName = {Op::kName, "Gradient"};

template <Text kItsName, class Op, Text kItsDoc>
struct Named : Op {
  static constexpr std::string_view kName = kItsName;
  static constexpr std::string_view kDoc = kItsDoc;
};

// Turns the argument of a struct's constructor into a template argument.
template <class Op, auto kArgument>
struct With : Op {
  With() : Op(kArgument) {}
};

}  // namespace doppio::ops
