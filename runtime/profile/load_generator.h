// Internal: puts a service under load, and measures what its clients would see.
//
// A request is *due* when a client would send it, and its latency counts from then. Requests wait
// in one queue for the next free *caller*, which is a thread. So a call that stalls also delays the
// requests behind it. Timing only the calls would hide that, which is known as coordinated
// omission.
#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <random>

#include "doppio/runtime/profile/timing.h"

namespace doppio::internal {

struct LoadSpec {
  int callers = 1;
  // Requests a second. Absent, a caller's next request is due as its last one ends: a closed loop.
  std::optional<double> rate;
  // Whether the gaps between requests are exponential, as those of independent clients are.
  bool poisson = false;
  uint64_t seed = 0;
  // Requests fall due for this long, and then the queue has `drain_ms` to empty.
  double duration_ms = 0;
  double drain_ms = 0;
};

struct LoadResult {
  // Of all requests. One that was never served counts with the time that it had waited.
  Timing latency;
  int64_t unserved = 0;
  // Of those that were served.
  double requests_per_second = 0;
  // Whether requests came faster than the callers could serve them.
  bool overloaded = false;
};

// Keeps every latency up to kCapacity, and beyond that a uniform sample (a reservoir). The count,
// the mean and the extremes are always exact.
class LatencySample {
 public:
  static constexpr int64_t kCapacity = 1 << 18;

  // Growing later would hold up the callers.
  LatencySample() { kept_.reserve(kCapacity); }

  void Add(double ms);
  // Needs at least one latency.
  Timing Summary() const;

 private:
  std::vector<double> kept_;
  std::mt19937_64 random_;
  int64_t count_ = 0;
  double sum_ = 0;
  double min_ = 0;
  double max_ = 0;
};

// Milliseconds since the load began. Tests supply simulated time.
class LoadClock {
 public:
  virtual double Now() = 0;
  virtual void SleepUntil(double ms) = 0;

 protected:
  ~LoadClock() = default;
};

// Serves the request with this number, which counts from 0.
using Service = std::function<void(int64_t request)>;

class LoadGenerator {
 public:
  explicit LoadGenerator(const LoadSpec& spec) : spec_(spec), random_(spec.seed) {}

  // Serves requests until the load is over. Each of the callers runs it once, on its own thread.
  void RunCaller(LoadClock& clock, const Service& service);

  // Gives out no more requests. Thread-safe.
  void Cancel();

  // Call it once, after all callers have returned.
  LoadResult Finish();

 private:
  struct Request {
    int64_t number;
    double due_ms;
  };

  std::optional<Request> NextRequest(double now_ms);
  Request TakeScheduled();

  const LoadSpec spec_;
  std::mutex mutex_;
  std::mt19937_64 random_;
  bool cancelled_ = false;
  int64_t issued_ = 0;
  double next_due_ms_ = 0;
  LatencySample latencies_;
  // Summed over the callers.
  double busy_ms_ = 0;
  double last_end_ms_ = 0;
};

// What RunLoad calls on its own thread, while all callers exist and none is serving.
struct LoadHooks {
  std::function<void()> after_warmup = [] {};
  std::function<void()> after_load = [] {};
};

// Starts the callers and runs the load in real time. First each caller makes `warmup` calls, at
// least one, or without that calls for a tenth of a second. Throws the service's first exception.
LoadResult RunLoad(const LoadSpec& spec, std::optional<int64_t> warmup, const Service& service,
                   const LoadHooks& hooks = {});

}  // namespace doppio::internal
