#include "doppio/base/log.h"

#include <cstdio>
#include <mutex>
#include <string>
#include <utility>

namespace doppio {
namespace {

struct SharedSink {
  std::mutex mutex;
  WarningSink sink;
};

SharedSink& Shared() {
  static SharedSink shared;
  return shared;
}

WarningSink CurrentSink() {
  const std::scoped_lock lock(Shared().mutex);
  return Shared().sink;
}

}  // namespace

WarningSink SetWarningSink(WarningSink sink) {
  const std::scoped_lock lock(Shared().mutex);
  return std::exchange(Shared().sink, std::move(sink));
}

void internal::Warn(std::string_view message) {
  if (const WarningSink sink = CurrentSink()) {
    sink(message);
  } else {
    std::fprintf(stderr, "doppio: warning: %s\n", std::string(message).c_str());
  }
}

}  // namespace doppio
