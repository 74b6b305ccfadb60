#include <nlohmann/json.hpp>

#include "doppio/runtime/profile/timing.h"
#include "doppio/tests/support/nets.h"

namespace doppio::test {
namespace {

using Phase = BenchmarkOptions::Phase;

Profile Example() {
  const Timing time = internal::Summarize({2});
  const OperatorProfile::Blob x = {"x", {DType::kFloat32, {2, 3}}};
  return {
      .net = "demo",
      .cpu = "Some CPU",
      .simd = "AVX2",
      .threads = 2,
      .latency = internal::Summarize({8, 9, 10}),
      .operators = {{"Relu", "a\x1b\xff\"", "elementwise", false, {x}, {x}, 4e6, 8e6, time},
                    {"Sum", std::string(50, 'n') + "end", "copy", false, {x}, {x}, 0, 2e6, time},
                    {"Sum", "c", "copy", true, {x}, {x}, 0, 2e6, internal::Summarize({4})}}};
}

TEST(Timing, PercentilesInterpolate) {
  const Timing timing = internal::Summarize({40, 10, 30, 20});
  EXPECT_EQ(timing.runs, 4);
  EXPECT_EQ(
      (std::vector{timing.min, timing.p25, timing.median, timing.p75, timing.max, timing.mean}),
      (std::vector{10.0, 17.5, 25.0, 32.5, 40.0, 25.0}));
  EXPECT_DOUBLE_EQ(timing.p99, 39.7);
}

TEST(Benchmark, RunsAsOftenAsAskedAndRestoresOverwrittenInputs) {
  Workspace workspace;
  workspace.FeedBlob("X", Floats({1}, {3}));
  workspace.CreateNet(Net({"Mul X,X -> X"}));
  std::map<Phase, int> runs;
  const Profile profile = workspace.BenchmarkNet(
      "net", {.warmup = 2, .iterations = 5, .before_run = [&](Phase phase, int64_t run) {
                EXPECT_EQ(run, runs[phase]++);
                EXPECT_EQ(workspace.FetchBlob("X"), Floats({1}, {3}));
              }});
  EXPECT_EQ(runs,
            (std::map<Phase, int>{{Phase::kWarmup, 2}, {Phase::kNet, 5}, {Phase::kOperators, 5}}));
  EXPECT_EQ(profile.latency.runs, 5);
  EXPECT_FALSE(profile.forward || profile.backward);
  EXPECT_EQ(workspace.FetchBlob("X"), Floats({1}, {9}));
  EXPECT_TRUE(Throws([&] { workspace.BenchmarkNet("net", {.iterations = 0}); }, {"at least 1"}));
}

TEST(Benchmark, KeepsForwardAndBackwardApart) {
  NetDef net = Net({"Relu X -> Y"});
  AddGradientOperators(net, {{"Y", "X"}});
  Workspace workspace;
  workspace.FeedBlob("X", Zeros({4}));
  workspace.CreateNet(net);
  const Profile profile = workspace.BenchmarkNet("net", {.warmup = 0, .iterations = 3});
  ASSERT_TRUE(profile.forward && profile.backward);
  EXPECT_EQ(profile.forward->median, profile.operators[0].time.median);
  EXPECT_EQ(profile.backward->median, profile.operators[1].time.median);
}

TEST(Report, Text) {
  const std::string text = ToText(Example());
  for (const char* part : {"demo on Some CPU, AVX2, 2 threads\n",
                           "median 9.00 ms   quartiles 8.50 to 9.50   p99 9.98   (3 runs)",
                           "2.0000  25.0%      2.0   4.0  elementwise  2x3 -> 2x3\n", "a\\x1b",
                           "nnnnnnnn..nnnnnnnnnnnend ",
                           "Sum        2  6.0000   75.0%        -   0.7\n"
                           "Relu       1  2.0000   25.0%      2.0   4.0\n"
                           "total      3  8.0000  100.0%      0.5   1.5\n"}) {
    EXPECT_NE(text.find(part), std::string::npos) << part << "\nis not in\n" << text;
  }
}

TEST(Report, Json) {
  const auto json = nlohmann::json::parse(ToJson(Example()));
  EXPECT_EQ(json["format_version"], 1);
  EXPECT_EQ(json["latency_ms"]["median"], 9);
  const auto& op = json["operators"][0];
  EXPECT_EQ(op["type"], "Relu");
  EXPECT_EQ(op["median_ms"], 2);
  EXPECT_EQ(op["name"], "a\x1b\xef\xbf\xbd\"");
  EXPECT_EQ(op["inputs"][0].dump(), R"({"dtype":"float32","name":"x","shape":[2,3]})");
}

}  // namespace
}  // namespace doppio::test
