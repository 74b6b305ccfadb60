#include <nlohmann/json.hpp>

#include "doppio/base/text.h"
#include "doppio/runtime/profile/roofline.h"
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

TEST(Benchmark, CountsTheSupportAndTheWorkOnIt) {
  NetDef net = Net({"Attention Q,K,K -> Y alpha=2.0", "Attention Q,K,K -> dense"});
  AddGradientOperators(net, {{"Y", "Q"}});
  Workspace workspace;
  // The first query gives a weight to two keys, and the second to three.
  workspace.FeedBlob("Q", Floats({1, 1, 2, 1}, {1, -1}));
  workspace.FeedBlob("K", Floats({1, 1, 6, 1}, {5, -5, 0, -5, 5, -5}));
  workspace.CreateNet(net);
  for (const int warmup : {0, 3}) {
    const Profile profile =
        workspace.BenchmarkNet("net", {.warmup = warmup, .iterations = 2, .roofline = false});
    EXPECT_EQ(profile.operators[0].mean_support, 2.5);
    EXPECT_EQ(profile.operators[0].flops, 2 * 12 + 2 * 5);
    EXPECT_FALSE(profile.operators[1].mean_support);
    EXPECT_EQ(profile.operators[1].flops, 2 * 12 + 2 * 12);
    EXPECT_EQ(profile.operators[2].mean_support, 2.5);
  }
  workspace.RunNet("net");  // It must not report to a profile that is gone.
}

TEST(Report, ShowsTheSupport) {
  Profile profile = Example();
  EXPECT_EQ(ToText(profile).find("support"), std::string::npos);
  EXPECT_EQ(ToJson(profile).find("support"), std::string::npos);
  profile.operators[2].mean_support = 19.5;
  EXPECT_NE(ToText(profile).find("mean support\n2  Sum   c             19.5\n"), std::string::npos)
      << ToText(profile);
  EXPECT_TRUE(ToCsv(profile).ends_with(",19.5,\"\",float32,,,1\r\n"));
  const Profile read = ProfileFromJson(ToJson(profile));
  EXPECT_FALSE(read.operators[0].mean_support);
  EXPECT_EQ(read.operators[2].mean_support, 19.5);
}

TEST(Report, Text) {
  const std::string text = ToText(Example());
  for (const char* part :
       {"demo on Some CPU, AVX2, 2 threads\n",
        "median 9.00 ms   quartiles 8.50 to 9.50   p90 9.80   p99 9.98   (3 runs)",
        "2.0000  25.0%      2.0   4.0      -  f32  elementwise\n", "a\\x1b",
        "nnnnnnnn..nnnnnnnnnnn",
        "Sum        2  6.0000   75.0%        -   0.7\n"
        "Relu       1  2.0000   25.0%      2.0   4.0\n"
        "total      3  8.0000  100.0%      0.5   1.5\n",
        "operators 8.00 ms of 9.00; the rest, 11.1%,"}) {
    EXPECT_NE(text.find(part), std::string::npos) << part << "\nis not in\n" << text;
  }
}

TEST(Report, ALongNetWithLongNamesFitsTheTerminal) {
  Profile profile = Example();
  profile.net = std::string(300, 'x');
  profile.operators[1].type = "Conv+SpatialBN+Mul+Add+Sum+Relu+Conv+SpatialBN+Relu";
  profile.operators[1].kernel = "on a kernel whose name is rather too long";
  profile.operators[1].inputs.assign(4, {"x", {DType::kFloat32, {1000, 1000, 1000, 1000, 1000}}});
  profile.operators[1].time = internal::Summarize({12345});
  profile.operators[1].saved_flops = 1;
  profile.operators.resize(1000, profile.operators[1]);
  profile.limits = {{{}, 1e9, {{"DRAM", 0, 1e6}}}};
  internal::ApplyLimits(profile);
  profile.comparison = Compare(profile, Example(), /*force=*/true);
  const std::vector<std::string> lines = internal::SplitList(ToText(profile), '\n');
  EXPECT_LT(lines.size(), 90);
  for (const std::string& line : lines) EXPECT_LE(line.size(), 100) << line;
  EXPECT_GT(internal::SplitList(ToText(profile, 0), '\n').size(), 1000);
}

TEST(Report, AFusedStepKeepsWhatTellsMost) {
  Profile profile = Example();
  OperatorProfile& op = profile.operators[1];
  op.type = "Reshape+Transpose+Mul+Reshape+Transpose+Mul+MatMul+Add+Softmax+MatMul+Transpose";
  for (int i = 0; i < 20; ++i) op.nodes.push_back(fmt::format("/encoder/layer.1/step_{}", i));
  const std::string text = ToText(profile);
  EXPECT_NE(text.find("\nMatMul+Softmax+9 "), std::string::npos) << text;
  EXPECT_NE(text.find("\n1  /encoder/layer.1/{step_0, step_1, "), std::string::npos) << text;
  EXPECT_NE(text.find(", step_7, 12 more}\n"), std::string::npos) << text;
  EXPECT_EQ(ProfileFromJson(ToJson(profile)).operators[1].nodes, op.nodes);
}

TEST(Report, JsonComesBackWhole) {
  Workspace workspace;
  workspace.FeedBlob("X", Zeros({2, 3}));
  workspace.CreateNet(Net({"Relu X -> Y", "ReluGradient Y,X -> dX"}));
  const std::string json = ToJson(workspace.BenchmarkNet("net", {0, 7}));
  EXPECT_EQ(ToJson(ProfileFromJson(json)), json);
  EXPECT_TRUE(Throws([&] { ProfileFromJson(json.substr(0, 200)); }, {"not a profile in JSON"}));
  EXPECT_TRUE(Throws([] { ProfileFromJson(R"({"format_version": 2})"); }, {"later release"}));
  EXPECT_TRUE(Throws([] { ProfileFromJson(R"({"format_version": 1})"); }, {"not found"}));
  EXPECT_TRUE(Throws([] { ProfileFromJson(std::string(100000, '[')); }, {"nested"}));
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
