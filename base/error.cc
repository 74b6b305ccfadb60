#include "doppio/base/error.h"

namespace doppio::internal {

void ThrowError(fmt::string_view format, fmt::format_args args) {
  throw Error(fmt::vformat(format, args));
}

}  // namespace doppio::internal
