// Internal: measuring time.
#pragma once

#include <chrono>
#include <utility>

namespace doppio::internal {

// All times are in milliseconds.
class Stopwatch {
 public:
  double Elapsed() const { return Milliseconds(Clock::now() - start_).count(); }

  // Returns the elapsed time and starts again, with one reading of the clock.
  double Lap() {
    const Clock::time_point previous = std::exchange(start_, Clock::now());
    return Milliseconds(start_ - previous).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Milliseconds = std::chrono::duration<double, std::milli>;

  Clock::time_point start_ = Clock::now();
};

}  // namespace doppio::internal
