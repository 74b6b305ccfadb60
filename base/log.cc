#include "doppio/base/log.h"

#include <cstdio>
#include <mutex>
#include <string>
#include <utility>

#include "doppio/base/safepoint.h"

namespace doppio {
namespace {

struct SharedSink {
  std::mutex mutex;
  WarningSink sink;
};

// Never destroyed, since the application's static destructors may still warn.
SharedSink& Shared() {
  static auto* const shared = new SharedSink;
  return *shared;
}

WarningSink CurrentSink() {
  const internal::LibraryCall call;
  const std::scoped_lock lock(Shared().mutex);
  return Shared().sink;
}

}  // namespace

WarningSink SetWarningSink(WarningSink sink) {
  const internal::LibraryCall call;
  const std::scoped_lock lock(Shared().mutex);
  return std::exchange(Shared().sink, std::move(sink));
}

void internal::Warn(std::string_view message) {
  if (const WarningSink sink = CurrentSink()) {
    const SafeRegion application;
    sink(message);
  } else {
    std::fprintf(stderr, "doppio: warning: %s\n", std::string(message).c_str());
  }
}

}  // namespace doppio
