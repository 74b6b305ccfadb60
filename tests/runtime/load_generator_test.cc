// Percentiles under load, against those worked out by hand. Of n sorted latencies, counted from 0,
// the percentile p lies at p * (n - 1).
#include "doppio/runtime/profile/load_generator.h"

#include <condition_variable>
#include <set>
#include <thread>

#include "doppio/runtime/profile/sweep.h"
#include "doppio/tests/support/nets.h"
#include "doppio/workspace/operators.h"
#include "doppio/workspace/predictor.h"

namespace doppio::test {
namespace {

using internal::LoadResult;
using internal::LoadSpec;

// Time passes only while all callers sleep, and then jumps to the first one's waking.
class SimulatedClock final : public internal::LoadClock {
 public:
  explicit SimulatedClock(size_t callers) : callers_(callers) {}

  double Now() override {
    const std::scoped_lock lock(mutex_);
    return now_;
  }
  void SleepUntil(double ms) override {
    std::unique_lock lock(mutex_);
    const auto own = wakings_.insert(ms);
    changed_.notify_all();
    changed_.wait(lock, [&] { return wakings_.size() == callers_ && wakings_.begin() == own; });
    wakings_.erase(own);
    now_ = ms;
  }
  void Leave() {
    const std::scoped_lock lock(mutex_);
    --callers_;
    changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  size_t callers_;
  std::multiset<double> wakings_;
  double now_ = 0;
};

LoadResult SimulateLoad(const LoadSpec& spec, const std::function<double(int64_t)>& service_ms) {
  internal::LoadGenerator generator(spec);
  SimulatedClock clock(spec.callers);
  std::vector<std::jthread> callers(spec.callers);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      generator.RunCaller(clock, [&](int64_t n) { clock.SleepUntil(clock.Now() + service_ms(n)); });
      clock.Leave();
    });
  }
  callers.clear();
  return generator.Finish();
}

double StallOnRequest200(int64_t request) { return request == 200 ? 1002 : 2; }

// Requests 0 to 1000 are due 10 ms apart and take 2 ms, but one takes 1002. Each of those behind it
// catches up 8 ms, so the k-th has 1002 - 8k, until k = 125. Sorted, that is 876 times 2, and then
// 2 + 8 * (i - 875) at place i.
TEST(LoadGenerator, AStallDelaysTheRequestsBehindIt) {
  const LoadResult load = SimulateLoad({.rate = 100, .duration_ms = 10010}, StallOnRequest200);
  EXPECT_EQ(load.latency.runs, 1001);
  EXPECT_EQ(load.latency.median, 2);
  EXPECT_EQ(load.latency.p90, 2 + 8 * (900 - 875));
  EXPECT_EQ(load.latency.p99, 2 + 8 * (990 - 875));
  EXPECT_EQ(load.latency.max, 1002);
  EXPECT_EQ(load.latency.mean, (2 * 1001 + 8 * (125.0 * 126 / 2)) / 1001);
  EXPECT_EQ(load.requests_per_second, 100);
  EXPECT_FALSE(load.overloaded);
}

// No request falls due during the stall. 9010 ms of the rest hold 4505 calls.
TEST(LoadGenerator, AClosedLoopSeesTheStallOnce) {
  const LoadResult load = SimulateLoad({.duration_ms = 10012}, StallOnRequest200);
  EXPECT_EQ(load.latency.runs, 4506);
  EXPECT_EQ(load.latency.p99, 2);
  EXPECT_EQ(load.latency.max, 1002);
  EXPECT_EQ(load.requests_per_second, 4506e3 / 10012);
}

TEST(LoadGenerator, ASecondCallerServesTheQueueDuringAStall) {
  const LoadResult load =
      SimulateLoad({.callers = 2, .rate = 100, .duration_ms = 10010}, StallOnRequest200);
  EXPECT_EQ(load.latency.runs, 1001);
  EXPECT_EQ(load.latency.p99, 2);
  EXPECT_EQ(load.latency.max, 1002);
}

// The last of 1001 requests is due at 10000. Request 990 stalls until 10902, and the k-th behind it
// has 1002 - 8k: the 11 largest are 922 to 1002, and place 990 is the least of them.
TEST(LoadGenerator, RequestsThatAreQueuedAtTheEndCount) {
  const LoadResult load = SimulateLoad({.rate = 100, .duration_ms = 10010, .drain_ms = 1000},
                                       [](int64_t request) { return request == 990 ? 1002 : 2; });
  EXPECT_EQ(load.latency.runs, 1001);
  EXPECT_EQ(load.latency.p99, 922);
  EXPECT_EQ(load.unserved, 0);
  EXPECT_FALSE(load.overloaded);
}

// 101 requests, 10 ms apart, take 50 ms each. By the cut-off at 2000, 40 are served, the k-th with
// 50 + 40k, up to 1610. The other 61 have waited 2000 - 10k, which is 1000 to 1600. Sorted, 24
// served ones lie below 1000, and each 40 ms from there hold 5 more, so place 50 has 1210.
TEST(LoadGenerator, AnOverloadEndsAndDropsNoRequest) {
  const LoadResult load =
      SimulateLoad({.rate = 100, .duration_ms = 1010, .drain_ms = 990}, [](int64_t) { return 50; });
  EXPECT_TRUE(load.overloaded);
  EXPECT_EQ(load.latency.runs, 101);
  EXPECT_EQ(load.unserved, 61);
  EXPECT_EQ(load.latency.median, 1210);
  EXPECT_EQ(load.latency.max, 1610);
  EXPECT_EQ(load.requests_per_second, 20);
}

TEST(LoadGenerator, AnOverloadIsOneAlsoIfTheQueueDrains) {
  const auto overloaded = [](int callers, double ms) {
    const LoadResult load =
        SimulateLoad({.callers = callers, .rate = 100, .duration_ms = 1000, .drain_ms = 1000},
                     [=](int64_t) { return ms; });
    EXPECT_EQ(load.unserved, 0);
    return load.overloaded;
  };
  EXPECT_FALSE(overloaded(1, 9.9));
  EXPECT_TRUE(overloaded(1, 10.1));
  EXPECT_FALSE(overloaded(3, 29));
  EXPECT_TRUE(overloaded(3, 31));
}

// By Pollaczek and Khinchine, a server that is busy half the time has a mean wait of half its
// constant service time.
TEST(LoadGenerator, PoissonArrivalsQueueAsTheoryHasIt) {
  const LoadResult load =
      SimulateLoad({.rate = 100, .poisson = true, .duration_ms = 500e3, .drain_ms = 1e3},
                   [](int64_t) { return 5; });
  EXPECT_NEAR(load.requests_per_second, 100, 2);
  EXPECT_NEAR(load.latency.mean, 7.5, 0.3);
}

TEST(LoadGenerator, ASampleStandsForTheWholeOfALongRun) {
  constexpr int64_t kCount = 4 * internal::LatencySample::kCapacity;
  internal::LatencySample sample;
  for (int64_t i = 1; i <= kCount; ++i) sample.Add(static_cast<double>(i));
  const Timing timing = sample.Summary();
  EXPECT_EQ(timing.runs, kCount);
  EXPECT_EQ(timing.min, 1);
  EXPECT_EQ(timing.max, kCount);
  EXPECT_NEAR(timing.median / kCount, 0.5, 0.005);
  EXPECT_NEAR(timing.p99 / kCount, 0.99, 0.001);
}

TEST(LoadGenerator, AFailureStopsAllCallers) {
  for (const int64_t failing : {0, 7}) {  // While warming up, and after.
    const auto service = [&](int64_t request) { Require(request != failing, "it broke"); };
    EXPECT_TRUE(Throws([&] { internal::RunLoad({.callers = 3, .duration_ms = 1e9}, 1, service); },
                       {"it broke"}));
  }
}

struct StallOnce {
  static constexpr std::string_view kName = "StallOnce";
  static constexpr std::string_view kDoc = "Copies a number, and sleeps 200 ms in its 12th call.";

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "One number.");
    op.Output("Y", "The same.");
  }
  struct Params {};
  Params Infer(Specs& io) const {
    io.SetOutput(0, DType::kFloat32, io.input(0).shape);
    return {};
  }
  static Kernel Cpu(const Params&, const CpuDevice&) {
    return {"sleep", [calls = std::make_shared<std::atomic<int>>()](const Buffers& io) {
              if (++*calls == 12) std::this_thread::sleep_for(std::chrono::milliseconds(200));
              io.out<float>(0)[0] = io.in<float>(0)[0];
            }};
  }
};

// 101 requests are due 4 ms apart, and the k-th behind the stall waits at least 200 - 4k ms. So
// place 100 - k has at least that. A busy machine can only add to it.
TEST(LoadGenerator, AStallInAPredictorShowsInRealTime) {
  if (!IsOperator(StallOnce::kName)) RegisterOperator<StallOnce>();
  Predictor predictor(NetDef(), Net({"StallOnce x -> y"}));
  const std::map<std::string, Tensor> inputs = {{"x", Floats({1}, {3})}};
  const LoadResult load = internal::RunLoad({.rate = 250, .duration_ms = 404, .drain_ms = 1e9}, 1,
                                            [&](int64_t) { predictor.RunByName(inputs); });
  EXPECT_EQ(load.latency.runs, 101);
  EXPECT_EQ(load.unserved, 0);
  EXPECT_GE(load.latency.p75, 100);
  EXPECT_GE(load.latency.p90, 160);
  EXPECT_GE(load.latency.p99, 196);
  EXPECT_GE(load.latency.max, 200);
  EXPECT_LE(load.requests_per_second, 250);
}

SweepPoint MeasuredPoint(int64_t batch, double per_second, std::optional<double> p99_ms) {
  return {{.batch = batch, .p99_ms = p99_ms, .requests_per_second = per_second}};
}

using Sentences = std::vector<std::string>;

TEST(ChooseBest, TakesTheMostItemsWithinTheLimit) {
  std::vector sweep = {MeasuredPoint(1, 100, 10), MeasuredPoint(4, 50, 20),
                       MeasuredPoint(8, 40, 21), MeasuredPoint(64, 9, {})};
  EXPECT_EQ(internal::ChooseBest(sweep, 20),
            (Sentences{"Most throughput with a p99 within 20 ms: 200.0 items/s, with batch=4.",
                       "1 setting had too few requests for a p99, which takes 100. Raise "
                       "--duration."}));
  EXPECT_TRUE(sweep[1].best);
  EXPECT_EQ(std::ranges::count(sweep, true, &SweepPoint::best), 1);
  EXPECT_EQ(internal::ChooseBest(sweep, {})[0], "Most throughput: 576.0 items/s, with batch=64.");
  EXPECT_EQ(internal::ChooseBest(sweep, 5)[0],
            "No setting has a p99 within 5 ms. The lowest is 10.00 ms, with batch=1.");
}

TEST(ChooseBest, AtOneRateTakesTheLowestP99ThatKeepsUp) {
  std::vector sweep = {MeasuredPoint(1, 100, 9), MeasuredPoint(1, 99.9, 8),
                       MeasuredPoint(2, 90, 7)};
  for (SweepPoint& point : sweep) point.rate = 100;
  sweep[2].overloaded = true;
  internal::ChooseBest(sweep, 10);
  EXPECT_TRUE(sweep[1].best);
}

TEST(ChooseBest, AnswersForEachLength) {
  std::vector sweep = {MeasuredPoint(1, 100, 9), MeasuredPoint(1, 30, 40)};
  sweep[0].dimensions = {{"length", 32}};
  sweep[1].dimensions = {{"length", 128}};
  sweep[1].overloaded = true;
  EXPECT_EQ(internal::ChooseBest(sweep, 50)[1], "length=128: Every setting was overloaded.");
  EXPECT_TRUE(sweep[0].best);
}

}  // namespace
}  // namespace doppio::test
