// How doppio reports bad input: it throws Error, and the workspace stays usable.
#pragma once

#include <fmt/core.h>
#if FMT_VERSION >= 110000  // The lighter header lost fmt::format.
#include <fmt/format.h>
#endif

#include <stdexcept>

namespace doppio {

class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A run was stopped by the workspace's cancel callback.
class Cancelled : public Error {
 public:
  using Error::Error;
};

namespace internal {

[[noreturn]] void ThrowError(fmt::string_view format, fmt::format_args args);

template <class Format>
fmt::string_view TextOf(const Format& format) {
#if FMT_VERSION >= 110000
  return format.get();
#else
  return format;
#endif
}

// The base of the fmt::formatter of a type that has a ToString.
struct ToStringFormatter {
  static constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }

  template <class T>
  auto format(const T& value, fmt::format_context& context) const {
    return fmt::format_to(context.out(), "{}", ToString(value));
  }
};

}  // namespace internal

template <class... Args>
[[noreturn]] void Fail(fmt::format_string<const Args&...> format, const Args&... args) {
  internal::ThrowError(internal::TextOf(format), fmt::make_format_args(args...));
}

// Throws Error unless `condition` holds. Only a failure formats the message.
template <class... Args>
void Require(bool condition, fmt::format_string<const Args&...> format, const Args&... args) {
  if (!condition) internal::ThrowError(internal::TextOf(format), fmt::make_format_args(args...));
}

}  // namespace doppio
