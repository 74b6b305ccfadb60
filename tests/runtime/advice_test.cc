// What a profile advises, on fixed numbers, and the memory that is live at each operator.
#include "doppio/runtime/profile/advice.h"

#include "doppio/base/text.h"
#include "doppio/runtime/profile/timing.h"
#include "doppio/tests/support/nets.h"
#include "doppio/workspace/predictor.h"

namespace doppio::test {
namespace {

using internal::TopAdvice;

OperatorProfile Gaining(const char* type, double ms, double gain_ms, const char* limit = "FLOP") {
  return {.type = type,
          .time = internal::Summarize({ms}),
          .roofline = Roofline{limit, 1 - gain_ms / ms, gain_ms}};
}

// The slowest operator has little to win, and the two Convs have more together than the Relu.
Profile WithGains() {
  return {.latency = internal::Summarize({34}),
          .operators = {Gaining("Conv", 4, 2), Gaining("FC", 20, 1), Gaining("Relu", 5, 3, "DRAM"),
                        Gaining("Conv", 4, 2), Gaining("Sum", 1, 0.5)},
          .limits = {{{}, 1e11, {{"DRAM", 0, 1e10}}}}};
}

TEST(Advice, TypesAreRankedByTheTimeToWin) {
  const auto advice = TopAdvice(WithGains());
  ASSERT_EQ(advice.size(), 3);
  EXPECT_EQ(advice[0].text,
            "Speed up the 2 Conv operators. They take 8.00 ms, at 50% of the hardware's limit. The "
            "limit is arithmetic, so look at the kernel and the shapes.");
  EXPECT_EQ(advice[0].gain_ms, 4);
  EXPECT_EQ(advice[0].operators, (std::vector{0, 3}));
  EXPECT_NE(advice[1].text.find("memory traffic"), std::string::npos);
  EXPECT_NE(advice[2].text.find("quantised"), std::string::npos);
  EXPECT_NE(ToText(WithGains()).find("the shapes. Up to 4.00 ms to win.\n2. "), std::string::npos);
}

TEST(Advice, WhatChangesEveryFigureComesFirstAndIsStored) {
  Profile profile = WithGains();
  profile.contended = true;
  profile.hints = {"Try \x1b this."};
  const auto advice = TopAdvice(ProfileFromJson(ToJson(profile)));
  ASSERT_EQ(advice.size(), 3);
  EXPECT_TRUE(advice[0].text.starts_with("Measure again") && !advice[0].gain_ms);
  EXPECT_EQ(advice[1].text, profile.hints[0]);
  EXPECT_NE(ToText(profile).find("2. Try \\x1b this.\n"), std::string::npos);
}

TEST(Advice, CopiesAndSteadyOverheadCount) {
  Profile profile = WithGains();
  profile.operators[2].copy_time = internal::Summarize({6});
  profile.latency = internal::Summarize({50});
  EXPECT_EQ(TopAdvice(profile)[0].gain_ms, 10);
  profile.warning = "too noisy to trust";
  EXPECT_TRUE(TopAdvice(profile)[0].text.starts_with("Keep the data on one device"));
  EXPECT_EQ(TopAdvice(profile)[0].operators, std::vector{2});
}

TEST(Advice, WithoutLimitsItPromisesNoGain) {
  Profile profile = WithGains();
  profile.limits.clear();
  for (OperatorProfile& op : profile.operators) op.roofline.reset();
  const internal::Advice first = TopAdvice(profile).at(0);
  EXPECT_EQ(first.text, "Look at the FC operator. It takes 20.00 ms, 59% of all operators' time.");
  EXPECT_FALSE(first.gain_ms);
}

TEST(Advice, NestedOperatorsStandForTheirHolderAndFollowItInCsv) {
  Profile profile = WithGains();
  profile.operators[1].nested = {Gaining("Tanh", 19, 9)};
  profile.operators[1].nested[0].calls = 7;
  EXPECT_TRUE(TopAdvice(profile)[0].text.starts_with("Speed up the Tanh operator"));
  EXPECT_EQ(TopAdvice(profile)[0].operators, std::vector{1});
  const std::string row = internal::SplitList(ToCsv(profile), '\n').at(3);
  EXPECT_TRUE(row.starts_with(",\"Tanh\",") && row.ends_with(",1,7")) << row;
}

constexpr size_t kValueBytes = 2048 * sizeof(float);

// In tensors of 2x1024 floats. Alias would copy a smaller one.
std::vector<size_t> LiveValues(const Profile& profile) {
  std::vector<size_t> counts;
  counts.reserve(profile.operators.size());
  for (const OperatorProfile& op : profile.operators)
    counts.push_back(op.live_bytes.value() / kValueBytes);
  return counts;
}

TEST(LiveBytes, InAWorkspaceAValueLivesUntilItsLastReader) {
  Workspace workspace;
  workspace.FeedBlob("x", Zeros({2, 1024}));
  workspace.CreateNet(Net({"Relu x -> a", "Relu a -> a", "Tanh a -> result", "Alias a -> b",
                           "Tanh b -> c", "Tanh c -> d", "Relu x -> x"}));
  const Profile profile = workspace.BenchmarkNet("net", {.iterations = 1, .roofline = false});
  EXPECT_EQ(LiveValues(profile), (std::vector<size_t>{1, 1, 2, 2, 3, 3, 2}));
}

TEST(LiveBytes, InAnArenaViewsAreFreeAndOutputsLast) {
  NetDef net = Net({"FC x,w -> a", "Reshape a -> view,old shape=[2,1024,1]", "FC view,w -> b",
                    "FC b,w -> c", "FC c,w -> d"});
  net.add_external_output("b");
  net.add_external_output("d");
  Predictor predictor(Net({"ConstantFill -> w shape=[1024,1024] value=0.001"}), net);
  const Profile profile = predictor.Benchmark({{"x", Zeros({2, 1024})}},
                                              {.warmup = 0, .iterations = 1, .roofline = false});
  EXPECT_EQ(LiveValues(profile), (std::vector<size_t>{1, 1, 2, 2, 3}));
  EXPECT_EQ(profile.memory.activations / kValueBytes, 3);
}

}  // namespace
}  // namespace doppio::test
