// Whether a run had its cores, judged on given readings.
#include "doppio/runtime/profile/contention.h"

#include "doppio/runtime/profile/roofline.h"
#include "doppio/tests/support/nets.h"

namespace doppio::test {
namespace {

using internal::SchedulerStats;

std::string CauseIn(const SchedulerStats& stats, int threads = 2) {
  const std::string warning = internal::ContentionWarning(stats, threads).value_or(": none");
  return warning.substr(warning.find(": ") + 2);
}

// A second on two cores, with these changes.
SchedulerStats IdleSecond(const std::function<void(SchedulerStats&)>& change) {
  SchedulerStats stats = {.wall_ms = 1000,
                          .cores = 2,
                          .running_ms = 1990,
                          .waiting_ms = 6,
                          .timeslices = 40,
                          .caller_ms = 996,
                          .caller_preemptions = 9,
                          .machine_busy_ms = 2000,
                          .stolen_ms = 10};
  change(stats);
  return stats;
}

TEST(Contention, AnIdleMachineRaisesNoAlarm) {
  EXPECT_EQ(CauseIn(IdleSecond([](SchedulerStats&) {})), "none");
  // Workers that sleep between pieces, and are woken all the time.
  EXPECT_EQ(CauseIn(IdleSecond([](SchedulerStats& s) {
              s.running_ms = 1100;
              s.waiting_ms = 300;
              s.timeslices = 10000;
            })),
            "none");
  // A caller that waits for a GPU, or pauses.
  EXPECT_EQ(CauseIn(IdleSecond([](SchedulerStats& s) {
              s.running_ms = s.caller_ms = 50;
              s.caller_sleeps = 30;
            })),
            "none");
  // A very short run that met one interruption and one tick.
  EXPECT_EQ(CauseIn({.wall_ms = 1,
                     .cores = 2,
                     .running_ms = 0.5,
                     .waiting_ms = 0.5,
                     .timeslices = 1,
                     .caller_ms = 0.5,
                     .caller_preemptions = 1,
                     .stolen_ms = 10}),
            "none");
  // A system that tells nothing.
  EXPECT_EQ(CauseIn({.wall_ms = 1000}), "none");
}

TEST(Contention, EachWayToLoseACoreIsNamed) {
  EXPECT_EQ(CauseIn(IdleSecond([](SchedulerStats&) {}), 3), "3 threads share 2 cores");
  EXPECT_EQ(CauseIn(IdleSecond([](SchedulerStats& s) { s.throttled_ms = 400; })),
            "its cgroup's quota held it back for 400 ms");
  // The caller had its core, and did the work of a worker that had none.
  EXPECT_EQ(CauseIn(IdleSecond([](SchedulerStats& s) {
              s.running_ms = 1500;
              s.waiting_ms = 500;
              s.timeslices = 300;
            })),
            "its threads waited for a core 25% of the time");
  EXPECT_EQ(CauseIn(IdleSecond([](SchedulerStats& s) { s.stolen_ms = 500; })),
            "the hypervisor took 20% of the CPU time");
  EXPECT_EQ(CauseIn({.wall_ms = 1000, .caller_ms = 500, .caller_preemptions = 100}),
            "its main thread was preempted 50% of the time");
}

TEST(Contention, ARunWithMoreThreadsThanCoresSaysSoFirstAndHasNoRoofline) {
  const int cores = internal::ContentionMonitor().Stats().cores;
  ASSERT_GT(cores, 0);
  Workspace workspace;
  workspace.SetThreads(cores + 1);
  workspace.FeedBlob("X", Zeros({4}));
  workspace.CreateNet(Net({"Relu X -> Y"}));
  const BenchmarkOptions options = {.warmup = 0, .iterations = 1};
  for (const Profile& measured : {workspace.BenchmarkNet("net", options),
                                  workspace.BenchmarkAgainst("net", workspace, "net", options)}) {
    const Profile profile = ProfileFromJson(ToJson(measured));
    EXPECT_TRUE(profile.contended && profile.limits.empty() && !profile.operators.at(0).roofline);
    const std::string text = ToText(profile);
    EXPECT_TRUE(text.starts_with("warning   the run did not have the cores to itself: ")) << text;
    EXPECT_EQ(text.find("Most worth"), std::string::npos);
  }
}

TEST(Contention, LimitsFromABusyMachineAreNeitherUsedNorKept) {
  bool busy = true;
  int probes = 0;
  internal::LimitsCache cache(
      [&](Device device, int) -> std::optional<Limits> {
        ++probes;
        if (busy) return std::nullopt;
        return Limits{device, 1e9, {{"DRAM", 0, 1e9}}};
      },
      nullptr);
  Profile profile = {.operators = {{.flops = 1e6, .time = internal::Summarize({2})}}};
  internal::AddRoofline(profile, cache);
  EXPECT_TRUE(profile.limits.empty() && !profile.operators[0].roofline);
  EXPECT_NE(ToText(profile).find("none, since the machine was busy"), std::string::npos);

  busy = false;
  probes = 0;
  internal::AddRoofline(profile, cache);
  internal::AddRoofline(profile, cache);
  EXPECT_EQ(probes, 1);
  EXPECT_DOUBLE_EQ(profile.operators[0].roofline.value().share, 0.5);
  EXPECT_EQ(profile.why_no_roofline, "");
  EXPECT_NE(ToText(profile).find("Most worth working on"), std::string::npos);
}

}  // namespace
}  // namespace doppio::test
