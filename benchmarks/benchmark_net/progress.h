// Progress on standard error.
#pragma once

#include <string_view>

#include "doppio/base/stopwatch.h"

namespace doppio::benchmark_net {

// On a terminal it is one line, which is rewritten and at last erased. A log gets plain lines: none
// in the first ten seconds, and ever fewer after that.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { Hide(); }

  // Whether it is time for new text. A terminal shows at once that a `new_stage` has begun.
  bool IsDue(bool new_stage = false) const;
  void Show(std::string_view text);
  void Hide();

 private:
  const bool on_terminal_;
  internal::Stopwatch stopwatch_;
  double shown_at_ms_ = 0;
  bool needs_erasing_ = false;
};

}  // namespace doppio::benchmark_net
