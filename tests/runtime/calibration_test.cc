// Comparing calibrated profiles, on fixed numbers; and what measuring a calibration does.
#include "doppio/runtime/profile/calibration.h"

#include <thread>

#include "doppio/runtime/cpu/threads.h"
#include "doppio/runtime/profile/timing.h"
#include "doppio/tests/support/nets.h"

namespace doppio::test {
namespace {

// How many times as long each kind of work takes as on the baseline's machine.
struct Slowness {
  double scalar = 1;
  double arithmetic = 1;
  double memory = 1;
};

// At first its FLOPs take 6 ms, its bytes 3 and the rest 1. Two threads halve that.
Profile CalibratedProfile(double work, Slowness machine = {}) {
  const auto rounds = [](double ms) { return std::vector<double>(20, ms); };
  const double ms = work * (6 * machine.arithmetic + 3 * machine.memory + machine.scalar);
  const Timing timing = internal::Summarize(rounds(ms / 2));
  return {.threads = 2,
          .latency = timing,
          .operators = {{.type = "FC", .time = timing}},
          .calibration = Calibration{.version = 1,
                                     .net_flops = 600,
                                     .net_bytes = 3000,
                                     .footprint = 900,
                                     .net_ms = rounds(ms),
                                     .scalar_ms = rounds(machine.scalar),
                                     .arithmetic_flops = 100,
                                     .arithmetic_ms = rounds(machine.arithmetic),
                                     .memory = {{250, rounds(7)}, {1000, rounds(machine.memory)}}}};
}

void StretchClockTimes(Profile& profile, double factor) {
  const std::vector<double> times(20, profile.latency.median * factor);
  profile.latency = profile.operators[0].time = internal::Summarize(times);
}

TEST(Calibration, OneOperatorsLossOfScalingMakesNoOtherFaster) {
  Profile before = CalibratedProfile(1);
  before.operators.push_back({.type = "Relu", .time = before.latency});
  Profile after = before;
  after.operators[0].time = internal::Summarize(std::vector(20, 2 * before.latency.median));
  const Change relu = Compare(after, before).operators[1].change;
  EXPECT_LT(relu.low, 1);
  EXPECT_GT(relu.high, 1);
}

TEST(Calibration, WeighsEachProbeByItsShareOfTheNet) {
  const std::pair<Slowness, double> cases[] = {
      {{.scalar = 1.5}, 1.05}, {{.arithmetic = 1.5}, 1.3}, {{.memory = 0.5}, 0.85}};
  for (const auto& [machine, drift] : cases) {
    const Comparison same = Compare(CalibratedProfile(1, machine), CalibratedProfile(1));
    EXPECT_NEAR(*same.drift, drift, 1e-9);
    EXPECT_NEAR(same.latency.ratio, 1, 1e-9);
    EXPECT_NEAR(same.operators[0].change.ratio, 1, 1e-9);
    EXPECT_TRUE(same.IsWithin(0.05));
    const Comparison slower = Compare(CalibratedProfile(1.2, machine), CalibratedProfile(1));
    EXPECT_NEAR(slower.latency.ratio, 1.2, 1e-9);
    EXPECT_TRUE(slower.latency.IsSlowerBy(0.05));
    EXPECT_FALSE(slower.IsWithin(0.05));
  }
}

TEST(Calibration, CannotTellAfterAGreatDrift) {
  const Comparison comparison = Compare(CalibratedProfile(1.2, {5, 5, 5}), CalibratedProfile(1));
  EXPECT_FALSE(comparison.latency.IsSlowerBy(0.05));
  EXPECT_FALSE(comparison.IsWithin(0.05));
}

TEST(Calibration, ALossOfScalingCountsOnlyIfBothSidesHadTheirCores) {
  Profile profile = CalibratedProfile(1);
  StretchClockTimes(profile, 2);
  const Comparison quiet = Compare(profile, CalibratedProfile(1));
  EXPECT_FALSE(quiet.one_thread);
  EXPECT_NEAR(quiet.latency.ratio, 2, 1e-9);

  Profile memory_bound = CalibratedProfile(1);
  memory_bound.calibration->net_bytes = 10'000;
  EXPECT_TRUE(Compare(profile, memory_bound).one_thread);

  profile.contended = true;
  profile.comparison = Compare(profile, CalibratedProfile(1));
  EXPECT_TRUE(profile.comparison->one_thread);
  EXPECT_TRUE(profile.comparison->IsWithin(0.05));
  EXPECT_NE(ToText(profile).find("+100.0% is due to the machine"), std::string::npos);
  EXPECT_NE(ToText(profile).find("may miss a loss of scaling"), std::string::npos);
}

TEST(Calibration, IsLeftOutUnlessBothSidesHaveTheSameKind) {
  const std::function<void(Profile&)> changes[] = {[](Profile& p) { p.calibration.reset(); },
                                                   [](Profile& p) { p.calibration->version = 2; },
                                                   [](Profile& p) { p.threads = 1; }};
  for (const auto& change : changes) {
    Profile profile = CalibratedProfile(1, {2, 2, 2});
    change(profile);
    const Comparison comparison = Compare(profile, CalibratedProfile(1), /*force=*/true);
    EXPECT_FALSE(comparison.drift);
    EXPECT_EQ(comparison.latency.ratio, 2);
  }
  Profile busy = CalibratedProfile(1);
  busy.calibration.reset();
  busy.contended = true;
  EXPECT_FALSE(Compare(busy, CalibratedProfile(1)).IsWithin(0.05));
}

TEST(Calibration, RefusesMissingOrImpossibleTimes) {
  std::array broken = {CalibratedProfile(1), CalibratedProfile(1), CalibratedProfile(1)};
  broken[0].calibration->net_ms.clear();
  broken[1].calibration->memory[0].ms.pop_back();
  broken[2].calibration->scalar_ms[3] = 0;
  for (const Profile& profile : broken)
    EXPECT_TRUE(Throws([&] { Compare(CalibratedProfile(1), profile); }, {"a positive time"}));
}

TEST(Calibration, RunsTheSameSharesOnOneThreadAndCountsSleep) {
  const internal::ScopedThreads threads(4);
  std::array<std::thread::id, 4> runners;
  const double ms = internal::SingleThreadMs([&] {
    ParallelFor(4, internal::kElementsPerThread, [&](Share share) {
      runners[share.worker] = std::this_thread::get_id();
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    });
  });
  EXPECT_EQ(std::ranges::count(runners, std::this_thread::get_id()), 4);
  EXPECT_GE(ms, 10);
}

TEST(Calibration, IsMeasuredUnlessTheRunsAreCountedAndSurvivesJson) {
  Workspace workspace;
  workspace.FeedBlob("X", Floats({1}, {3}));
  workspace.CreateNet(Net({"Mul X,X -> X"}));
  BenchmarkOptions options = {.warmup = 0, .per_operator = false, .roofline = false};
  options.seconds = 0.001;
  const Profile profile = workspace.BenchmarkNet("net", options);
  ASSERT_TRUE(profile.calibration);
  EXPECT_GE(profile.calibration->net_ms.size(), 8);
  EXPECT_EQ(profile.calibration->net_flops, 1);
  EXPECT_EQ(workspace.FetchBlob("X"), Floats({1}, {9}));
  const Comparison comparison = Compare(profile, ProfileFromJson(ToJson(profile)));
  EXPECT_DOUBLE_EQ(comparison.latency.ratio, 1);
  EXPECT_DOUBLE_EQ(comparison.drift.value_or(0), 1);

  EXPECT_FALSE(
      workspace.BenchmarkNet("net", {.warmup = 0, .iterations = 1, .roofline = false}).calibration);
}

}  // namespace
}  // namespace doppio::test
