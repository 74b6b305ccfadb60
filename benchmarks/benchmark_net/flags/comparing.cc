// Comparing two nets or two runs, and checking results.
#include <charconv>
#include <iomanip>
#include <sstream>
#include <utility>

#include "doppio/benchmarks/benchmark_net/flags/flag.h"

FLAG(string, vs, "", "Compare, in turns, with another net's file or other flags: '--opt=0'.");
FLAG(string, baseline, "", "Compare with the JSON of an earlier run.");
FLAG(string, fail_if_slower, "",
     "Exit with 2 if the net is slower by more than this, as in 5%, with 95% confidence.");
FLAG(bool, fail_if_unsure, false, "With that, exit with 3 if the runs are too noisy to tell.");
FLAG(bool, calibrate, false,
     "Also time fixed loops, by which --baseline allows for a drifting machine. It is the default "
     "with --json but no --iter, and with a baseline that has them.");
FLAG(bool, force_compare, false,
     "Accept a baseline with other shapes, precision, threads or machine.");
FLAG(bool, verify, false, "Check the outputs against a plain CPU run, and look for NaNs.");
FLAG(bool, compare_precision, false,
     "Show each layer's time won and error caused, by --precision or against --vs.");
FLAG(double, max_error, 0, "With that, keep layers in float32 until the error is down to this.");

namespace doppio::benchmark_net {
namespace {

std::optional<double> Margin() {
  if (!IsGiven("fail_if_slower")) return std::nullopt;
  const std::string& text = FLAGS_fail_if_slower;
  const char* end = text.data() + text.size();
  double percent = -1;
  const char* stop = std::from_chars(text.data(), end, percent).ptr;
  Require(std::string_view(stop, end) == "%" && percent >= 0,
          "--fail_if_slower is '{}', but must be a percentage such as 5%", text);
  Require(!FLAGS_baseline.empty() || !FLAGS_vs.empty(),
          "--fail_if_slower needs --baseline or --vs");
  return percent / 100;
}

// The flags as they are, with those of --vs on top.
std::shared_ptr<const Settings> VsSettings() {
  if (FLAGS_vs.empty()) return nullptr;
  Require(FLAGS_baseline.empty(), "--vs and --baseline cannot both be given");
  const gflags::FlagSaver saver;
  const std::string given = std::exchange(FLAGS_vs, "");
  for (const char* flag : {"save_net", "save_weights", "save_inputs"}) {
    if (IsGiven(flag)) gflags::SetCommandLineOption(flag, "");
  }
  std::vector<std::string> words = {"benchmark_net"};
  if (given.starts_with('-')) {
    std::istringstream stream(given);
    for (std::string word; stream >> std::quoted(word);) words.push_back(word);
  } else {
    words.push_back("--net=" + given);
  }
  ReadCommandLine(words);
  Require(FLAGS_vs.empty(), "--vs cannot hold another --vs");
  return std::make_shared<const Settings>(CurrentSettings());
}

void CheckPrecisionComparison(const Settings& settings) {
  Require(settings.compare_precision || !settings.max_error,
          "--max_error needs --compare_precision");
  if (!settings.compare_precision) return;
  const bool lowers = settings.precision.precision != Precision::kFloat32;
  Require(
      lowers != (settings.vs_settings != nullptr),
      "--compare_precision takes either --precision with 16 bits, or for a quantised model --vs "
      "with the float one that it was made from");
  Require(settings.per_operator && (lowers || settings.vs_settings->per_operator),
          "--compare_precision needs the operators' times, so --run_individual must stay on");
  Require(settings.max_error.value_or(0) >= 0, "--max_error is {}, but must be at least 0",
          FLAGS_max_error);
}

}  // namespace

void ReadComparingFlags(Settings& settings) {
  RefuseWithPlan(settings, {"vs", "baseline", "calibrate", "verify", "compare_precision"});
  RefuseWithDataParallel(settings, {"vs", "calibrate", "verify"});
  settings.baseline = FLAGS_baseline;
  settings.force_compare = FLAGS_force_compare;
  if (IsGiven("calibrate")) settings.calibrate = FLAGS_calibrate;
  settings.verify = FLAGS_verify;
  settings.compare_precision = FLAGS_compare_precision;
  if (IsGiven("max_error")) settings.max_error = FLAGS_max_error;
}

void ReadBaselineFlags(Settings& settings) {
  settings.margin = Margin();
  settings.fail_if_unsure = FLAGS_fail_if_unsure;
  Require(settings.margin || !settings.fail_if_unsure, "--fail_if_unsure needs --fail_if_slower");
  Require(!FLAGS_calibrate || FLAGS_vs.empty(), "--calibrate does not go with --vs");
  settings.vs = FLAGS_vs;
  settings.vs_settings = VsSettings();
  CheckPrecisionComparison(settings);
}

}  // namespace doppio::benchmark_net
