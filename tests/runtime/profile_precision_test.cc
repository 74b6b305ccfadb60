// Precisions in a profile, on fixed numbers: ceilings, files, and the ranking of layers.
#include <cmath>
#include <nlohmann/json.hpp>

#include "doppio/base/text.h"
#include "doppio/kernels/gemm/peak.h"
#include "doppio/runtime/profile/layers.h"
#include "doppio/runtime/profile/roofline.h"
#include "doppio/runtime/profile/timing.h"
#include "doppio/tests/support/nets.h"

namespace doppio::test {
namespace {

// It takes `ms` in its one run.
OperatorProfile StepIn(DType precision, double ms, std::vector<int> holds = {}) {
  return {.name = fmt::format("{} ms", ms),
          .flops = 1e6,
          .time = internal::Summarize({ms}),
          .holds = std::move(holds),
          .samples = {ms},
          .precision = precision};
}

Profile ProfileOfSteps(std::vector<OperatorProfile> steps) {
  return {.latency = internal::Summarize({100}), .operators = std::move(steps), .samples = {100}};
}

TEST(Ceilings, EachRowIsHeldToItsOwn) {
  std::vector<DType> probed;
  internal::LimitsCache cache(
      [](Device device, int) {
        return Limits{device, 1e9, {{"DRAM", 0, 1e9}}};
      },
      [&](DType precision, int) {
        probed.push_back(precision);
        return precision == DType::kInt8 ? 4e9 : 0.9e9;
      });
  Profile profile = ProfileOfSteps({StepIn(DType::kFloat32, 2), StepIn(DType::kInt8, 2)});
  internal::AddRoofline(profile, cache);
  EXPECT_EQ(probed, std::vector{DType::kInt8});
  profile.operators.push_back(StepIn(DType::kBFloat16, 4));
  internal::AddRoofline(profile, cache);
  EXPECT_EQ(probed, (std::vector{DType::kInt8, DType::kBFloat16}));

  const Profile read = ProfileFromJson(ToJson(profile));
  EXPECT_DOUBLE_EQ(read.operators[0].roofline->share, 0.5);
  EXPECT_DOUBLE_EQ(read.operators[1].roofline->share, 0.125);
  EXPECT_DOUBLE_EQ(read.operators[2].roofline->share, 0.25);  // Never below float32's peak.
  for (const char* part : {"cpu in int8: 4 GFLOP/s", "FLOP  int8", "FLOP  bf16", "FLOP  f32"})
    EXPECT_NE(ToText(read).find(part), std::string::npos) << part << "\n" << ToText(read);
  EXPECT_TRUE(ToCsv(read).ends_with(",bfloat16,,,1\r\n"));
}

TEST(Ceilings, AreMeasuredForBothTypes) {
  for (const DType type : {DType::kBFloat16, DType::kInt8}) {
    const double peak = ops::MeasureGemmPeak(type, 2);
    EXPECT_TRUE(std::isfinite(peak) && peak > 0) << peak;
  }
}

TEST(ProfilePrecision, AnOldFileHasThatOfItsTensors) {
  OperatorProfile op = StepIn(DType::kFloat32, 1);
  op.inputs = {{"x", {DType::kFloat64, {3}}}};
  op.outputs = {{"y", {DType::kBool, {3}}}};
  auto json = nlohmann::json::parse(ToJson(ProfileOfSteps({op})));
  json.erase("precision");
  json["operators"][0].erase("precision");
  const Profile old = ProfileFromJson(json.dump());
  EXPECT_EQ(old.precision, "float32");
  EXPECT_EQ(old.operators[0].precision, DType::kFloat64);
}

TEST(PrecisionLayers, StepsAreGroupedWhereTheTwoNetsFuseDifferently) {
  const Profile float32 =
      ProfileOfSteps({StepIn(DType::kFloat32, 10, {0, 1, 2}), StepIn(DType::kFloat32, 20, {3}),
                      StepIn(DType::kInt8, 5, {4})});
  const Profile lower =
      ProfileOfSteps({StepIn(DType::kBFloat16, 1, {0}), StepIn(DType::kFloat32, 2, {1, 2}),
                      StepIn(DType::kFloat32, 21, {3}), StepIn(DType::kInt8, 6, {4})});
  const PrecisionComparison comparison = internal::TimeLayers(
      internal::MatchLayers(lower, float32, [](int position) { return position; }), lower, float32);
  ASSERT_EQ(comparison.layers.size(), 1);
  EXPECT_EQ(comparison.layers[0].time.before_ms, 10);
  EXPECT_EQ(comparison.layers[0].time.after_ms, 3);
  EXPECT_EQ(comparison.rest.before_ms, 25);
  EXPECT_EQ(comparison.rest.after_ms, 27);
}

TEST(PrecisionLayers, TheWorstBargainsAreKept) {
  const auto ranking = [](std::optional<double> max_error) {
    std::vector<PrecisionComparison::Layer> layers = {{"", "fair", {2, 1}, 3},
                                                      {"", "large", {20, 10}, 4},
                                                      {"", "slower", {1, 2}, 0.1},
                                                      {"", "costly", {2, 1}, 9},
                                                      {"", "overflows", {9, 1}, HUGE_VAL}};
    internal::RankLayers(layers, max_error);
    std::vector<std::string> names;
    names.reserve(layers.size());
    for (const auto& layer : layers) names.push_back((layer.keep ? "+" : "") + layer.name);
    return internal::Join(names, " ");
  };
  EXPECT_EQ(ranking(std::nullopt), "+overflows +slower +costly fair large");
  EXPECT_EQ(ranking(100), "+overflows +slower costly fair large");
  EXPECT_EQ(ranking(5), "+overflows +slower +costly fair large");
  EXPECT_EQ(ranking(4.9), "+overflows +slower +costly +fair large");
}

}  // namespace
}  // namespace doppio::test
