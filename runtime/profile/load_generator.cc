#include "doppio/runtime/profile/load_generator.h"

#include <sys/prctl.h>

#include <cmath>
#include <latch>
#include <thread>

namespace doppio::internal {
namespace {

class RealTimeClock final : public LoadClock {
 public:
  void Restart() { stopwatch_.Lap(); }
  double Now() override { return stopwatch_.Elapsed(); }
  void SleepUntil(double ms) override {
    std::this_thread::sleep_for(std::chrono::duration<double, std::milli>(ms - Now()));
  }

 private:
  Stopwatch stopwatch_;
};

void WarmUpCaller(std::optional<int64_t> calls, const Service& service) {
  constexpr double kDefaultMs = 100;
  const Stopwatch stopwatch;
  int64_t done = 0;
  do {
    service(done++);
  } while (calls ? done < *calls : stopwatch.Elapsed() < kDefaultMs);
}

}  // namespace

void LatencySample::Add(double ms) {
  min_ = count_ == 0 ? ms : std::min(min_, ms);
  max_ = std::max(max_, ms);
  sum_ += ms;
  if (++count_ <= kCapacity) return kept_.push_back(ms);
  if (const uint64_t place = random_() % count_; place < kept_.size()) kept_[place] = ms;
}

Timing LatencySample::Summary() const {
  Timing timing = Summarize(kept_);
  timing.runs = count_;
  timing.min = min_;
  timing.max = max_;
  timing.mean = sum_ / static_cast<double>(count_);
  return timing;
}

void LoadGenerator::RunCaller(LoadClock& clock, const Service& service) {
  double free_ms = clock.Now();
  std::unique_lock lock(mutex_);
  while (const std::optional<Request> request = NextRequest(free_ms)) {
    lock.unlock();
    if (request->due_ms > free_ms) clock.SleepUntil(request->due_ms);
    service(request->number);
    const double end_ms = clock.Now();
    lock.lock();
    latencies_.Add(end_ms - request->due_ms);
    busy_ms_ += end_ms - std::max(request->due_ms, free_ms);
    last_end_ms_ = std::max(last_end_ms_, end_ms);
    free_ms = end_ms;
  }
}

void LoadGenerator::Cancel() {
  const std::scoped_lock lock(mutex_);
  cancelled_ = true;
}

// The first request is served however late it is, so that there is something to report.
std::optional<LoadGenerator::Request> LoadGenerator::NextRequest(double now_ms) {
  const bool over =
      spec_.rate ? next_due_ms_ >= spec_.duration_ms || now_ms >= spec_.duration_ms + spec_.drain_ms
                 : now_ms >= spec_.duration_ms;
  if (cancelled_ || (over && issued_ > 0)) return std::nullopt;
  return spec_.rate ? TakeScheduled() : Request{issued_++, now_ms};
}

// The queue is only this schedule, so its length costs no memory.
LoadGenerator::Request LoadGenerator::TakeScheduled() {
  const Request request = {issued_++, next_due_ms_};
  if (spec_.poisson) {
    next_due_ms_ += 1e3 * std::exponential_distribution(*spec_.rate)(random_);
  } else {
    next_due_ms_ = 1e3 * static_cast<double>(issued_) / *spec_.rate;
  }
  return request;
}

LoadResult LoadGenerator::Finish() {
  const auto served = static_cast<double>(issued_);
  LoadResult result;
  for (; spec_.rate && next_due_ms_ < spec_.duration_ms; ++result.unserved)
    latencies_.Add(std::max(last_end_ms_, spec_.duration_ms + spec_.drain_ms) -
                   TakeScheduled().due_ms);
  result.latency = latencies_.Summary();
  // The gap after the last request belongs to the run, or a short one would seem to beat the rate.
  result.requests_per_second = 1e3 * served / std::max(last_end_ms_, next_due_ms_);
  const double capacity = 1e3 * spec_.callers * served / busy_ms_;
  result.overloaded = spec_.rate && (result.unserved > 0 || *spec_.rate > capacity);
  return result;
}

// The same threads warm up and serve, since each has caches and streams of its own.
LoadResult RunLoad(const LoadSpec& spec, std::optional<int64_t> warmup, const Service& service,
                   const LoadHooks& hooks) {
  LoadGenerator generator(spec);
  RealTimeClock clock;
  std::once_flag failed;
  std::exception_ptr error;
  const auto guarded = [&](const auto& action) {
    try {
      action();
    } catch (...) {
      std::call_once(failed, [&] { error = std::current_exception(); });
      generator.Cancel();
    }
  };

  std::latch warmed_up(spec.callers), begin(1), served(spec.callers), leave(1);
  const auto caller = [&] {
    prctl(PR_SET_TIMERSLACK, 1UL);  // By default a sleep may end 50 microseconds late.
    guarded([&] { WarmUpCaller(warmup, service); });
    warmed_up.count_down();
    begin.wait();
    guarded([&] { generator.RunCaller(clock, service); });
    served.count_down();
    leave.wait();
  };
  std::vector<std::jthread> threads;
  guarded([&] {
    while (std::ssize(threads) < spec.callers) threads.emplace_back(caller);
    warmed_up.wait();
    hooks.after_warmup();
  });
  clock.Restart();
  begin.count_down();
  if (std::ssize(threads) == spec.callers) served.wait();
  guarded(hooks.after_load);
  leave.count_down();
  threads.clear();
  if (error) std::rethrow_exception(error);
  return generator.Finish();
}

}  // namespace doppio::internal
