// Rooflines and comparisons on fixed numbers; checking results; sampling a net that serves.
#include <cmath>
#include <random>

#include "doppio/runtime/cpu/limits.h"
#include "doppio/runtime/profile/compare.h"
#include "doppio/runtime/profile/describe.h"
#include "doppio/runtime/profile/roofline.h"
#include "doppio/runtime/profile/timing.h"
#include "doppio/tests/support/nets.h"
#include "doppio/workspace/predictor.h"

namespace doppio::test {
namespace {

using internal::Summarize;
using Samples = std::vector<double>;

// On a machine of 100 GFLOP/s, with a megabyte of cache at 100 GB/s and memory at 10.
Profile OnAKnownMachine(OperatorProfile op, double ms, size_t footprint = 0) {
  op.time = Summarize({ms});
  Profile profile = {.operators = {op},
                     .memory = {footprint},
                     .limits = {{{}, 1e11, {{"L2", 1e6, 1e11}, {"DRAM", 0, 1e10}}}}};
  internal::ApplyLimits(profile);
  return profile;
}

void ExpectRoofline(const Profile& profile, const std::string& limit, double share) {
  const OperatorProfile& op = profile.operators[0];
  EXPECT_EQ(op.roofline->limit, limit);
  EXPECT_NEAR(op.roofline->share, share, 1e-9);
  EXPECT_NEAR(op.roofline->gain_ms, std::max(1 - share, 0.0) * op.time.median, 1e-9);
  EXPECT_EQ(op.roofline->reason.empty(), share <= 1);
}

TEST(Roofline, TheLimitThatTakesLongestBinds) {
  ExpectRoofline(OnAKnownMachine({.flops = 1e8, .bytes = 1e5}, 4), "FLOP", 0.25);
  ExpectRoofline(OnAKnownMachine({.flops = 1e5, .bytes = 5e5}, 0.01), "L2", 0.5);
  ExpectRoofline(OnAKnownMachine({.flops = 1e5, .bytes = 1e7}, 2), "DRAM", 0.5);
}

TEST(Roofline, WeightsComeFromWhereTheWholeNetFitsUnlessTheTimeShowsOtherwise) {
  const OperatorProfile op = {.inputs = {{"w", {DType::kUInt8, {100000}}}}, .bytes = 1e5};
  ExpectRoofline(OnAKnownMachine(op, 0.02, 1e5), "L2", 0.05);
  ExpectRoofline(OnAKnownMachine(op, 0.02, 1e8), "DRAM", 0.5);
  ExpectRoofline(OnAKnownMachine(op, 0.002, 1e8), "L2", 0.5);
}

TEST(Roofline, NothingIsAboveItsLimitWithoutAReason) {
  ExpectRoofline(OnAKnownMachine({.flops = 4e8, .saved_flops = 3e8}, 2), "FLOP", 0.5);
  const Profile a_little_faster = OnAKnownMachine({.flops = 1.1e8}, 1);
  ExpectRoofline(a_little_faster, "FLOP", 1);
  EXPECT_NEAR(a_little_faster.limits[0].flops_per_second, 1.1e11, 1);
  const Profile impossible = OnAKnownMachine({.type = "Odd", .flops = 3e8}, 1);
  ExpectRoofline(impossible, "FLOP", 3);
  EXPECT_NE(ToText(impossible).find("* Odd is above its limit: cause unknown"), std::string::npos);
}

TEST(Roofline, AReasonIsGivenOnlyIfItIsKnown) {
  const auto reason = [](const std::string& kernel, const std::string& output) {
    const OperatorProfile op = {
        .kernel = kernel, .inputs = {{"x"}}, .outputs = {{output}}, .bytes = 1e7};
    return OnAKnownMachine(op, 1e-3).operators[0].roofline->reason;
  };
  EXPECT_EQ(reason("copy", "x"), "in place it has nothing to copy");
  EXPECT_TRUE(reason("copy", "y").starts_with("cause unknown"));
  EXPECT_TRUE(reason("elementwise", "x").starts_with("cause unknown"));
  EXPECT_TRUE(reason("cuBLAS TF32", "y").starts_with("cause unknown"));
}

TEST(Roofline, TheMachineHasLevelsInOrder) {
  const Limits limits = internal::MeasureCpuLimits(2);
  EXPECT_TRUE(std::isfinite(limits.flops_per_second) && limits.flops_per_second > 0);
  EXPECT_EQ(limits.levels.front().name + limits.levels.back().name, "L1DRAM");
  for (size_t i = 1; i < limits.levels.size(); ++i) {
    EXPECT_GE(limits.levels[i - 1].bytes_per_second, limits.levels[i].bytes_per_second);
    EXPECT_GT(limits.levels[i].bytes_per_second, 0);
  }
}

TEST(Change, PairedBoundsAreThoseOfTheSignTest) {
  Samples after;
  for (int i = 1; i <= 20; ++i) after.push_back(100 + (7 * i) % 20 + 1);
  const Change change = internal::PairedChange(after, Samples(20, 100));
  EXPECT_DOUBLE_EQ(change.low, 1.06);  // The 6th and the 15th of 20.
  EXPECT_DOUBLE_EQ(change.ratio, 1.105);
  EXPECT_DOUBLE_EQ(change.high, 1.15);
  EXPECT_TRUE(change.IsSlowerBy(0.05));
  EXPECT_FALSE(change.IsSlowerBy(0.07));
  EXPECT_EQ(internal::PairedChange(Samples{2, 3, 4, 5, 6, 7}, Samples(6, 1)).low, 2);
  EXPECT_FALSE(internal::PairedChange(Samples(5, 9), Samples(5, 1)).IsSlowerBy(0));
}

// A machine whose speed wanders by `wander`, with 3% of jitter and a run in ten interrupted.
int FailuresIn100(double work, double wander, bool paired) {
  std::mt19937 bits;
  const auto uniform = [&] { return static_cast<double>(bits()) / 0x1p32; };
  int failures = 0;
  for (int trial = 0; trial < 100; ++trial) {
    std::array<Samples, 2> sides;
    const double phase = 7 * uniform();
    for (int run = 0; run < 60; ++run) {
      for (const int side : {0, 1}) {
        const double speed = 1 + wander * std::sin(phase + (run + (paired ? 0 : 60 * side)) / 9.0);
        sides[side].push_back((side == 0 ? work : 1) * speed * (0.97 + 0.06 * uniform()) *
                              (uniform() < 0.1 ? 3 : 1));
      }
    }
    const Change change =
        paired ? internal::PairedChange(sides[0], sides[1])
               : internal::UnpairedChange(Summarize(sides[0]), Summarize(sides[1]), 0.02);
    failures += change.IsSlowerBy(0.05) ? 1 : 0;
  }
  return failures;
}

TEST(Change, TellsFifteenPercentFromNothing) {
  EXPECT_EQ(FailuresIn100(1, 0.3, /*paired=*/true), 0);
  EXPECT_GE(FailuresIn100(1.15, 0.3, /*paired=*/true), 95);
  EXPECT_EQ(FailuresIn100(1, 0.3, /*paired=*/false), 0);
  EXPECT_GE(FailuresIn100(1.15, 0.02, /*paired=*/false), 95);
}

TEST(Compare, MatchesOperatorsByNameAndType) {
  const auto profile = [](const std::vector<std::tuple<std::string, std::string, double>>& ops) {
    Profile made = {.latency = Summarize(Samples(9, 1))};
    for (const auto& [type, name, ms] : ops)
      made.operators.push_back({.type = type, .name = name, .time = Summarize(Samples(9, ms))});
    return made;
  };
  const auto rows = [](const Profile& after, const Profile& before) {
    std::string text;
    for (const auto& [type, name, change] : Compare(after, before).operators)
      text += fmt::format("{} {} {} {}; ", type, change.before_ms, change.after_ms, change.ratio);
    return text;
  };
  Profile fused = profile({{"Conv+Relu", "a", 3.5}, {"Add", "b", 1}, {"Add", "b", 4}});
  const Profile written = profile({{"Conv", "a", 2}, {"Relu", "a", 5}, {"Add", "b", 2}});
  EXPECT_EQ(rows(fused, written),
            "Conv+Relu 0 3.5 0; Add 2 1 0.5; Add 0 4 0; Conv 2 0 0; Relu 5 0 0; ");

  fused.operators[0].holds = {0, 1};
  EXPECT_EQ(rows(fused, written), "Conv+Relu 7 3.5 0.5; Add 2 1 0.5; Add 0 4 0; ");
  EXPECT_EQ(rows(written, fused), "Conv+Relu 3.5 7 2; Add 1 2 2; Add 4 0 0; ");
}

TEST(Compare, RefusesOtherShapesThreadsOrMachinesUnlessForced) {
  const auto floats = [](const Shape& shape) { return TensorSpec(DType::kFloat32, shape); };
  const Profile baseline = {
      .cpu = "A",
      .simd = "AVX2",
      .threads = 2,
      .latency = Summarize({1}),
      .operators = {{.type = "GaussianFill", .outputs = {{"n", floats({4})}}}},
      .inputs = {{"x", floats({1, 8})}, {"w", floats({3, 8})}}};
  const auto refuses = [&](const std::function<void(Profile&)>& change, const std::string& words) {
    Profile profile = baseline;
    change(profile);
    EXPECT_EQ(Compare(profile, baseline, /*force=*/true).latency.ratio, 1);
    EXPECT_TRUE(Throws([&] { Compare(profile, baseline); }, {words}));
  };
  refuses([](Profile& p) { p.cpu = "B"; }, "the machine is B, AVX2 here and A, AVX2 there");
  refuses([](Profile& p) { p.simd = "SSE4"; }, "the machine");
  refuses([](Profile& p) { p.gpus = {"G"}; }, "the machine");
  refuses([](Profile& p) { p.threads = 1; }, "the thread count is 1 here and 2 there");
  refuses([&](Profile& p) { p.inputs[1].spec = floats({4, 8}); }, "'w' is float32[4, 8] here");
  refuses([&](Profile& p) { p.inputs[0] = {"data", floats({1, 9})}; }, "the first input");
  refuses([&](Profile& p) { p.operators[0].outputs[0].spec = floats({5}); }, "'n'");

  std::array renamed = {baseline, baseline};
  renamed[0].cpu = "Intel Xeon Gold 6130";
  renamed[1].cpu = "Intel(R) Xeon(R) Gold 6130 CPU @ 2.10GHz";
  EXPECT_EQ(Compare(renamed[0], renamed[1]).latency.ratio, 1);
  renamed[0].cpu = "Intel Xeon Gold 6230";
  EXPECT_TRUE(Throws([&] { Compare(renamed[0], renamed[1]); }, {"the machine"}));

  std::array packed = {baseline, baseline};
  packed[0].inputs[1] = {"w/packed", floats({1, 8, 16})};
  packed[1].inputs[1] = {"w/packed", floats({1, 8, 32})};
  EXPECT_NO_THROW(Compare(packed[0], packed[1]));

  Profile busy = baseline;
  busy.contended = true;
  const Warnings warnings;
  Compare(baseline, busy);
  EXPECT_EQ(warnings.all.size(), 1);
}

TEST(Profile, WarnsOfNoise) {
  const auto warning = [](const Samples& samples) {
    Profile profile = {.samples = samples};
    internal::SummarizeSamples(profile);
    return profile.warning;
  };
  EXPECT_EQ(warning({10, 10.1, 10.2, 30, 10, 10.1}), "");
  EXPECT_EQ(warning({10, 10, 10, 12, 12, 12}),
            "too noisy to trust: the later runs took 20% longer than the earlier");
  EXPECT_EQ(warning({8, 10, 12, 8, 10, 12}), "too noisy to trust: the quartiles are 30% apart");
  EXPECT_EQ(warning({1, 1}), "too few runs to tell how noisy they were");
}

TEST(Benchmark, TwoNetsTakeTurns) {
  Workspace workspace;
  workspace.FeedBlob("X", Zeros({5, 100}));
  NetDef other = Net({"Relu X -> Y", "Relu Y -> Z"});
  other.set_name("other");
  workspace.CreateNet(other);
  workspace.CreateNet(Net({"Relu X -> Y"}));
  const Profile profile = workspace.BenchmarkAgainst(
      "net", workspace, "other", {.warmup = 0, .iterations = 8, .roofline = false});
  EXPECT_EQ(profile.latency.runs, 8);
  EXPECT_EQ(profile.batch, 5);
  EXPECT_EQ(profile.memory.weights, 2000);
  EXPECT_EQ(profile.memory.activations, 2000);
  EXPECT_TRUE(profile.comparison->interleaved && profile.comparison->against == "other");
  EXPECT_EQ(profile.comparison->operators.size(), 2);
}

TEST(Verify, FindsTheOperatorThatMakesTheFirstNaN) {
  Workspace workspace;
  workspace.FeedBlob("X", Floats({2}, {-1, 2}));
  workspace.FeedBlob("mask", Floats({2}, {-INFINITY, 0}));
  const Accuracy accuracy =
      workspace.VerifyNet(Net({"Add X,mask -> masked", "Mul X,X -> X", "Relu masked -> A",
                               "Div A,A -> A", "Div X,A -> Y"}));
  EXPECT_EQ(accuracy.first_non_finite->position, 3);
  EXPECT_EQ(accuracy.outputs.at(0).name, "Y");
  EXPECT_EQ(accuracy.outputs[0].max_error, 0);
  EXPECT_EQ(workspace.FetchBlob("X"), Floats({2}, {1, 4}));
}

TEST(Verify, ShowsWinogradsError) {
  Workspace workspace;
  workspace.RunNetOnce(
      Net({"GaussianFill -> X shape=[2,32,30,30]", "GaussianFill -> W shape=[32,32,5,5]"}));
  const Accuracy accuracy = workspace.VerifyNet(Net({"Conv X,W -> Y"}));
  EXPECT_GT(accuracy.outputs.at(0).relative_l2_error, 0);
  EXPECT_LT(accuracy.outputs[0].relative_l2_error, 2e-5);
  EXPECT_FALSE(accuracy.first_non_finite || accuracy.random);
}

TEST(Sampler, TimesOneRunInSoManyAndStartsOverWithNewShapes) {
  const auto sampler = std::make_shared<Sampler>(4);
  EXPECT_TRUE(sampler->profile().operators.empty());
  Workspace workspace;
  workspace.FeedBlob("X", Zeros({3}));
  workspace.CreateNet(Net({"Relu X -> Y"}));
  workspace.Observe("net", sampler);
  const auto runs_after = [&](int more) {
    for (int i = 0; i < more; ++i) workspace.RunNet("net");
    return sampler->profile().operators.at(0).time.runs;
  };
  EXPECT_EQ(runs_after(13), 3);
  workspace.FeedBlob("X", Zeros({4}));
  EXPECT_EQ(runs_after(8), 2);
  workspace.Observe("net", nullptr);
  EXPECT_EQ(runs_after(8), 2);
  EXPECT_TRUE(Throws([] { Sampler(0).profile(); }, {"at least 1"}));
}

TEST(Sampler, SeesAPredictorsFusedSteps) {
  Predictor predictor(Net({"ConstantFill -> w shape=[2,3]"}), Net({"FC x,w -> y", "Relu y -> y"}));
  const auto sampler = std::make_shared<Sampler>(1);
  predictor.Observe(sampler);
  for (int i = 0; i < 3; ++i) predictor.Run({Zeros({1, 3})});
  EXPECT_EQ(sampler->profile().latency.runs, 2);
  EXPECT_EQ(sampler->profile().operators.at(0).type, "FC+Relu");
  EXPECT_EQ(predictor.Benchmark({{"x", Zeros({1, 3})}}, {.iterations = 1, .roofline = false})
                .operators.at(0)
                .holds,
            (std::vector{0, 1}));
}

}  // namespace
}  // namespace doppio::test
