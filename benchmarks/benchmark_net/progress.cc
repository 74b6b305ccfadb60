#include "doppio/benchmarks/benchmark_net/progress.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "doppio/base/error.h"

namespace doppio::benchmark_net {
namespace {

constexpr const char* kClearLine = "\r\x1b[K";

}  // namespace

Progress::Progress() : on_terminal_(isatty(STDERR_FILENO) == 1) {}

bool Progress::IsDue(bool new_stage) const {
  const double waited_ms = stopwatch_.Elapsed() - shown_at_ms_;
  return on_terminal_ ? new_stage || waited_ms >= 250
                      : waited_ms >= std::max(10e3, shown_at_ms_ / 10);
}

void Progress::Show(std::string_view text) {
  shown_at_ms_ = stopwatch_.Elapsed();
  needs_erasing_ = on_terminal_;
  // A line that wraps could not be erased.
  const std::string line =
      on_terminal_ ? fmt::format("{}{:.79}", kClearLine, text) : fmt::format("{}\n", text);
  std::fputs(line.c_str(), stderr);
}

void Progress::Hide() {
  if (std::exchange(needs_erasing_, false)) std::fputs(kClearLine, stderr);
}

}  // namespace doppio::benchmark_net
