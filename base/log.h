// Where the library's warnings go. It knows no logging library, so a host's cannot clash.
#pragma once

#include <functional>
#include <string_view>

namespace doppio {

using WarningSink = std::function<void(std::string_view message)>;

// Sends warnings to `sink` and returns the previous one. An empty sink, the default, writes to
// standard error. Any thread that creates a net may call the sink.
WarningSink SetWarningSink(WarningSink sink);

namespace internal {
void Warn(std::string_view message);
}

}  // namespace doppio
