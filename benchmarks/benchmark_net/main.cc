// benchmark_net: runs a net and shows where the time goes.
#include <glog/logging.h>

#include <cstdio>
#include <filesystem>

#include "doppio/base/files.h"
#include "doppio/base/log.h"
#include "doppio/base/text.h"
#include "doppio/benchmarks/benchmark_net/advised_error.h"
#include "doppio/benchmarks/benchmark_net/baseline.h"
#include "doppio/benchmarks/benchmark_net/model.h"
#include "doppio/benchmarks/benchmark_net/outputs.h"
#include "doppio/benchmarks/benchmark_net/plan.h"
#include "doppio/benchmarks/benchmark_net/sweep.h"
#include "doppio/runtime/op/device_names.h"
#include "doppio/workspace/data_parallel.h"
#include "doppio/workspace/operators.h"
#include "doppio/workspace/registry.h"

namespace doppio::benchmark_net {
namespace {

using Writer = std::string (*)(const Profile&);

std::vector<std::pair<std::string, Writer>> ReportFiles(const Settings& settings) {
  std::vector<std::pair<std::string, Writer>> files = {
      {settings.json == "-" ? "" : settings.json, ToJson},
      {settings.csv, ToCsv},
      {settings.trace, ToTrace},
      {settings.html, ToHtml}};
  std::erase_if(files, [](const auto& file) { return file.first.empty(); });
  for (const auto& [path, writer] : files) {
    const std::filesystem::path folder = std::filesystem::path(path).parent_path();
    Require(folder.empty() || std::filesystem::is_directory(folder),
            "cannot write {}: there is no folder {}", path, folder.string());
  }
  return files;
}

std::string MemoryReport(const internal::MemoryUse& loaded) {
  const auto growth = [](size_t before, size_t after) {
    return fmt::format("{:.1f} MiB after loading, {:.1f} MiB after running.\n",
                       static_cast<double>(before) / (1 << 20),
                       static_cast<double>(after) / (1 << 20));
  };
  const internal::MemoryUse now = internal::CurrentMemoryUse();
  return "Tensors and scratch: " + growth(loaded.bytes, now.bytes) +
         (now.gpu_bytes > 0 ? "On GPUs: " + growth(loaded.gpu_bytes, now.gpu_bytes) : "");
}

// The files come first, since a reader such as `head` may end the process while it prints.
void Publish(const Profile& profile, const std::vector<std::pair<std::string, Writer>>& files,
             const Settings& settings) {
  for (const auto& [path, writer] : files) internal::WriteFile(path, writer(profile));
  const auto text = [&] { return settings.top ? ToText(profile, *settings.top) : ToText(profile); };
  fmt::print("{}", settings.json == "-" ? ToJson(profile) : text());
  Require(std::fflush(stdout) == 0, "cannot write the report to standard output");
}

int ShowStoredProfile(const Settings& settings) {
  const auto report_files = ReportFiles(settings);
  Profile profile = ReadStoredProfile(settings.report);
  if (!settings.baseline.empty())
    profile.comparison =
        CompareWithBaseline(profile, ReadStoredProfile(settings.baseline), settings);
  Publish(profile, report_files, settings);
  return ExitStatus(profile, settings);
}

int Benchmark(Settings settings) {
  const auto report_files = ReportFiles(settings);
  std::optional<Profile> baseline;
  if (!settings.baseline.empty()) baseline = ReadStoredProfile(settings.baseline);
  Sweep sweep = RunSweep(settings);
  // A calibration is of use only beside another one, now or later.
  if (baseline && baseline->calibration) settings.calibrate = settings.calibrate.value_or(true);
  if (settings.json.empty()) settings.calibrate = settings.calibrate.value_or(false);
  Model model(settings);
  if (settings.print_net) {
    fmt::print("{}", ToText(model.def()));
    return 0;
  }
  const OutputFiles blob_files(settings, model.outputs(), model.workspace());
  std::optional<Model> other;
  if (settings.vs_settings) other.emplace(*settings.vs_settings);

  Profile profile = model.Measure(other ? &*other : nullptr);
  other.reset();
  if (settings.data_parallel && Rank() != 0) return 0;
  if (baseline) profile.comparison = CompareWithBaseline(profile, *baseline, settings);
  if (profile.comparison && !baseline) profile.comparison->against = settings.vs;
  blob_files.Write(model.workspace());
  profile.sweep = std::move(sweep.points);
  profile.sweep_summary = std::move(sweep.summary);
  Publish(profile, report_files, settings);
  if (settings.measure_memory)
    fmt::print(settings.json == "-" ? stderr : stdout, "{}",
               MemoryReport(model.memory_after_loading()));
  return ExitStatus(profile, settings);
}

int Main(int argc, char** argv) {
  FLAGS_logtostderr = true;
  FLAGS_log_prefix = false;
  google::InitGoogleLogging(argv[0]);
  SetWarningSink([](std::string_view message) { LOG(WARNING) << "warning: " << message; });

  const std::optional<Settings> settings = ParseFlags(argc, argv);
  if (!settings) return 0;
  SetMemoryLimit(settings->memory_limit);
  for (const std::string& library : settings->operator_libraries) LoadOperators(library);
  if (settings->list_ops) {
    for (const std::string& name : ListOperators())
      fmt::print("{:<40} {}\n", name, internal::DeviceNames(internal::GlobalRegistry().Find(name)));
  } else if (settings->describe) {
    fmt::print("{}", DescribeOperator(*settings->describe));
  } else if (!settings->report.empty()) {
    return ShowStoredProfile(*settings);
  } else if (!settings->plan.empty()) {
    TimePlan(*settings);
  } else {
    return Benchmark(*settings);
  }
  return 0;
}

void PrintError(const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", internal::Printable(error.what()).c_str());
  const auto* advised = dynamic_cast<const AdvisedError*>(&error);
  if (advised != nullptr && !advised->advice.empty()) {
    std::fprintf(stderr, "%s\n", advised->advice.c_str());
  }
}

}  // namespace
}  // namespace doppio::benchmark_net

int main(int argc, char** argv) {
  try {
    return doppio::benchmark_net::Main(argc, argv);
  } catch (const std::bad_alloc&) {
    std::fputs("error: out of memory\n", stderr);
  } catch (const std::exception& error) {
    doppio::benchmark_net::PrintError(error);
  }
  return 1;
}
