// benchmark_net: runs a net and shows where the time goes.
#include <glog/logging.h>
#include <sys/resource.h>

#include <cstdio>
#include <filesystem>

#include "doppio/base/files.h"
#include "doppio/base/log.h"
#include "doppio/base/text.h"
#include "doppio/benchmarks/benchmark_net/nets.h"
#include "doppio/benchmarks/benchmark_net/outputs.h"
#include "doppio/benchmarks/benchmark_net/subject.h"
#include "doppio/runtime/op/parsed_op.h"
#include "doppio/workspace/operators.h"
#include "doppio/workspace/weights.h"

namespace doppio::benchmark_net {
namespace {

// An error with a second line that says what to do.
struct AdvisedError : Error {
  AdvisedError(const Error& error, std::string advice) : Error(error), advice(std::move(advice)) {}
  std::string advice;
};

void RunInitNet(const NetDef& init, Workspace& workspace) {
  try {
    workspace.RunNetOnce(init);
  } catch (const Error& error) {
    Fail("in the init net, {}", error.what());
  }
}

std::string MemoryReport(const internal::MemoryUse& loaded) {
  const auto mebibytes = [](size_t bytes) { return static_cast<double>(bytes) / (1 << 20); };
  const auto growth = [&](size_t before, size_t after) {
    return fmt::format("{:.1f} MiB after loading, {:.1f} MiB after running.", mebibytes(before),
                       mebibytes(after));
  };
  const internal::MemoryUse now = internal::CurrentMemoryUse();
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  return fmt::format(
      "Tensors and scratch: {} Peak of the process: {:.1f} MiB.\n{}",
      growth(loaded.bytes, now.bytes), mebibytes(usage.ru_maxrss * 1024),
      now.gpu_bytes > 0 ? "On GPUs: " + growth(loaded.gpu_bytes, now.gpu_bytes) + "\n" : "");
}

void Report(const Profile& profile, const Subject& subject, const Settings& settings,
            const internal::MemoryUse& loaded) {
  const bool json_only = settings.json == "-";
  fmt::print("{}", json_only ? ToJson(profile) : ToText(profile) + subject.Advice());
  if (settings.measure_memory)
    fmt::print(json_only ? stderr : stdout, "{}", MemoryReport(loaded) + subject.MemoryReport());
  Require(std::fflush(stdout) == 0, "cannot write the report to standard output");
  if (!json_only && !settings.json.empty()) internal::WriteFile(settings.json, ToJson(profile));
}

void Benchmark(const Settings& settings) {
  const std::filesystem::path json_folder = std::filesystem::path(settings.json).parent_path();
  Require(json_folder.empty() || std::filesystem::is_directory(json_folder),
          "cannot write {}: there is no folder {}", settings.json, json_folder.string());
  if (settings.device) internal::RequireAvailable(*settings.device);
  Workspace workspace;
  workspace.SetThreads(settings.threads);
  workspace.SetSeed(settings.seed);
  std::mt19937_64 random(settings.seed);

  Nets nets = LoadNets(settings);
  const std::vector<Input> inputs = LoadInputs(settings, random);
  // Fed before the init net, which may take a shape from them, and after, over its placeholders.
  const auto feed = [&] {
    for (const Input& input : inputs) workspace.FeedBlob(input.name, input.tensors[0]);
  };
  feed();
  RunInitNet(std::exchange(nets.init, {}), workspace);
  if (!settings.weights.empty()) LoadWeights(settings.weights, nets.main, workspace);
  feed();
  if (settings.compress_weights) {
    const Compression compression = CompressPrunedLayers(nets.main, workspace, settings.inputs);
    fmt::print(settings.json == "-" ? stderr : stdout, "{}\n", ToString(compression));
  }
  const internal::MemoryUse loaded = internal::CurrentMemoryUse();

  NetDef& net = nets.main;
  try {
    const std::vector<std::string> net_outputs = OutputsOf(net, settings);
    if (settings.backward) AddBackwardPass(net, settings, workspace, random);
    workspace.CreateNet(net, /*overwrite=*/true);
    Subject subject(net, net_outputs, settings, workspace);
    if (settings.print_net) return fmt::print("{}", ToText(subject.def()));
    const OutputFiles files(settings, net_outputs, workspace);
    Report(subject.Measure(inputs), subject, settings, loaded);
    files.Write(workspace);
  } catch (const internal::OperatorError& error) {
    throw AdvisedError(error, InputAdvice(net, error.index(), settings, workspace));
  }
}

void Main(int argc, char** argv) {
  FLAGS_logtostderr = true;
  FLAGS_log_prefix = false;
  google::InitGoogleLogging(argv[0]);
  SetWarningSink([](std::string_view message) { LOG(WARNING) << "warning: " << message; });

  const std::optional<Settings> settings = ParseFlags(argc, argv);
  if (!settings) return;
  if (settings->list_ops) {
    for (const std::string& name : ListOperators()) fmt::print("{}\n", name);
  } else if (settings->describe) {
    fmt::print("{}", DescribeOperator(*settings->describe));
  } else {
    Benchmark(*settings);
  }
}

void PrintError(const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", internal::Printable(error.what()).c_str());
  const auto* advised = dynamic_cast<const AdvisedError*>(&error);
  if (advised != nullptr && !advised->advice.empty()) {
    std::fprintf(stderr, "%s\n", internal::Printable(advised->advice).c_str());
  }
}

}  // namespace
}  // namespace doppio::benchmark_net

int main(int argc, char** argv) {
  try {
    doppio::benchmark_net::Main(argc, argv);
    return 0;
  } catch (const std::bad_alloc&) {
    std::fputs("error: out of memory\n", stderr);
  } catch (const std::exception& error) {
    doppio::benchmark_net::PrintError(error);
  }
  return 1;
}
