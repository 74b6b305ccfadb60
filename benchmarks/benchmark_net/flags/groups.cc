// The groups of flags: reading them all, and --help.
#include <sstream>

#include "doppio/benchmarks/benchmark_net/flags/flag.h"

namespace doppio::benchmark_net {
namespace {

struct FlagGroup {
  // docs/benchmark-net.md has a table under the same title.
  std::string_view title;
  // The end of the path of the file that defines the flags.
  std::string_view file;
  void (*read)(Settings&);
};

constexpr FlagGroup kFlagGroups[] = {
    {"Loading a model", "/model.cc", ReadModelFlags},
    {"Giving it inputs", "/inputs.cc", ReadInputFlags},
    {"Choosing how it runs", "/running.cc", ReadRunningFlags},
    {"Timing it", "/timing.cc", ReadTimingFlags},
    {"Sizing a server", "/serving.cc", ReadServingFlags},
    {"Comparing and checking", "/comparing.cc", ReadComparingFlags},
    {"Saving results", "/results.cc", ReadResultFlags},
    {"Looking up and adding operators", "/operators.cc", ReadOperatorFlags},
    {"Reusing Caffe2's command lines", "/caffe2.cc", ReadCaffe2Flags}};

constexpr std::string_view kHelpOpening =
    R"(Runs an ONNX model or a Caffe2 net, and shows where the time goes.

Time a model, and write a page with charts:
  benchmark_net --net model.onnx --html profile.html
Time a Caffe2 model, optimised as a Predictor runs it:
  benchmark_net --net predict_net.pb --init_net init_net.pb \
    --input_dims 1,3,224,224 --opt=1
Fail if a model has become slower than a stored run of --json before.json:
  benchmark_net --net model.onnx --baseline before.json --fail_if_slower 5%
)";

void PrintFlag(const gflags::CommandLineFlagInfo& flag) {
  constexpr size_t kIndent = 22;
  constexpr size_t kWidth = 80;
  const std::string& value = flag.default_value;
  const bool worth_saying = !value.empty() && value != "0" && value != "false";
  std::istringstream words(flag.description +
                           (worth_saying ? fmt::format(" Default: {}.", value) : ""));
  std::string line = fmt::format("{:<{}}", "  --" + flag.name, kIndent);
  for (std::string word; words >> word; line += " " + word) {
    if (line.size() + 1 + word.size() <= kWidth) continue;
    fmt::print("{}\n", line);
    line.assign(kIndent, ' ');
  }
  fmt::print("{}\n", line);
}

void PrintHelp() {
  fmt::print("{}", kHelpOpening);
  for (const FlagGroup& group : kFlagGroups) {
    fmt::print("\n{}\n", group.title);
    for (const std::string_view name : ListedFlags()) {
      const auto flag = gflags::GetCommandLineFlagInfoOrDie(std::string(name).c_str());
      if (flag.filename.ends_with(group.file)) PrintFlag(flag);
    }
  }
}

}  // namespace

Settings CurrentSettings() {
  Settings settings = {};
  for (const FlagGroup& group : kFlagGroups) group.read(settings);
  Require(!settings.net.empty() || !settings.plan.empty() || !settings.report.empty() ||
              settings.list_ops || settings.describe,
          "name the net to time with --net FILE; --help lists the flags");
  return settings;
}

std::optional<Settings> ParseFlags(int argc, char** argv) {
  ReadCommandLine({argv, argv + argc});
  if (IsGiven("help") || IsGiven("helpshort") || IsGiven("helpfull")) {
    PrintHelp();
    return std::nullopt;
  }
  if (IsGiven("version")) {
    fmt::print("benchmark_net, doppio {}\n", DOPPIO_VERSION);
    return std::nullopt;
  }
  Settings settings = CurrentSettings();
  ReadBaselineFlags(settings);
  return settings;
}

}  // namespace doppio::benchmark_net
