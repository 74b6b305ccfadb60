#include "doppio/benchmarks/benchmark_net/sweep.h"

#include <cstring>
#include <filesystem>
#include <fstream>

#include "doppio/base/log.h"
#include "doppio/base/text.h"
#include "doppio/benchmarks/benchmark_net/advised_error.h"
#include "doppio/benchmarks/benchmark_net/child_process.h"
#include "doppio/benchmarks/benchmark_net/model.h"
#include "doppio/benchmarks/benchmark_net/progress.h"
#include "doppio/runtime/cpu/machine.h"
#include "doppio/runtime/cpu/threads.h"
#include "doppio/runtime/profile/contention.h"
#include "doppio/runtime/profile/load_generator.h"
#include "doppio/runtime/profile/sweep.h"

namespace doppio::benchmark_net {
namespace {

// The settings, as points that are yet to be measured. A 0 stands for what the other flags say.
std::vector<SweepPoint> SweepGrid(const SweepSettings& sweep) {
  constexpr size_t kMaxSettings = 10'000;
  std::vector<SweepPoint> grid(1);
  const auto vary = [&](const auto& values, const auto& set) {
    if (values.empty()) return;
    Require(grid.size() * values.size() <= kMaxSettings, "the sweep has more than {} settings",
            kMaxSettings);
    for (const SweepPoint& point : std::exchange(grid, {})) {
      for (const auto value : values) set(grid.emplace_back(point), value);
    }
  };
  for (const SweptDimension& dimension : sweep.dimensions) {
    vary(dimension.sizes,
         [&](SweepPoint& p, int64_t size) { p.dimensions.emplace_back(dimension.name, size); });
  }
  vary(sweep.batches, [](SweepPoint& p, int64_t batch) { p.batch = batch; });
  vary(sweep.threads, [](SweepPoint& p, int64_t count) { p.threads = static_cast<int>(count); });
  vary(sweep.callers, [](SweepPoint& p, int64_t count) { p.callers = static_cast<int>(count); });
  vary(sweep.rates, [](SweepPoint& p, double rate) { p.rate = rate; });
  return grid;
}

// Leaves out what is done once, for the profile.
Settings SettingsAt(const SweepPoint& point, Settings settings) {
  settings.is_sweep_point = true;
  settings.batch = point.batch;
  if (point.threads > 0) settings.threads = point.threads;
  for (const auto& [name, size] : point.dimensions) SetSweptSize(name, size, settings);
  if (settings.sweep.seconds) settings.iterations.reset();
  settings.seconds = settings.sweep.seconds;
  settings.save_net = settings.save_weights = settings.save_inputs = "";
  settings.verify = settings.compare_precision = false;
  std::erase(settings.outputs, "*");
  return settings;
}

// Returns the peak of the resident memory so far, and has Linux start a new one.
size_t RestartPeakMemory() {
  const size_t peak = internal::PeakResidentBytes();
  std::ofstream("/proc/self/clear_refs") << 5;
  return peak;
}

void RecordLatency(const Timing& latency, SweepMeasurement& result) {
  result.requests = latency.runs;
  result.median_ms = latency.median;
  result.p90_ms = latency.p90;
  if (latency.runs >= internal::kFewestRequestsForP99) result.p99_ms = latency.p99;
  result.max_ms = latency.max;
  result.mean_ms = latency.mean;
}

void RecordMemory(SweepMeasurement& result) {
  result.peak_bytes = internal::PeakResidentBytes();
  result.gpu_bytes = internal::CurrentMemoryUse().gpu_bytes;  // It only grows.
}

// One run after the other, as for the profile. That also works for a net that trains.
SweepMeasurement MeasureRuns(const Settings& settings) {
  SweepMeasurement result;
  Model model(settings);
  const Profile profile =
      model.TimeWholeNet([&] { result.loading_peak_bytes = RestartPeakMemory(); });
  RecordMemory(result);
  RecordLatency(profile.latency, result);
  result.threads = profile.threads;
  result.batch = profile.batch;
  result.requests_per_second = 1e3 / profile.latency.median;
  result.contended = profile.contended;
  return result;
}

SweepMeasurement MeasureServing(const SweepPoint& point, const Settings& settings) {
  SetSeed(settings.seed);
  Model::Deployment deployment = Model::Deploy(settings);
  const auto& requests = deployment.requests;
  SweepMeasurement result;
  result.threads = internal::ScopedThreads(settings.threads).count();
  result.batch = deployment.batch;

  const double duration_ms = 1e3 * *settings.seconds;
  std::optional<internal::ContentionMonitor> monitor;
  const internal::LoadResult load = internal::RunLoad(
      {.callers = point.callers,
       .rate = point.rate,
       .poisson = settings.sweep.poisson,
       .seed = settings.seed,
       .duration_ms = duration_ms,
       .drain_ms = std::clamp(duration_ms, 1e3, 10e3)},
      settings.warmup,
      [&](int64_t number) { deployment.predictor.RunByName(requests[number % requests.size()]); },
      {.after_warmup =
           [&] {
             result.loading_peak_bytes = RestartPeakMemory();
             monitor.emplace();
           },
       .after_load =
           [&] {
             RecordMemory(result);
             result.contended = monitor && monitor->Warning(result.threads);
           }});
  RecordLatency(load.latency, result);
  result.requests_per_second = load.requests_per_second;
  result.unserved = load.unserved;
  result.overloaded = load.overloaded;
  return result;
}

void MeasureInChild(SweepPoint& point, const Settings& settings,
                    const std::function<void()>& while_waiting) try {
  static_assert(std::is_trivially_copyable_v<SweepMeasurement>);
  const auto measure = [&] {
    SetWarningSink([](std::string_view) {});  // The profile gives them, once.
    const Settings own = SettingsAt(point, settings);
    const SweepMeasurement result =
        point.callers > 0 ? MeasureServing(point, own) : MeasureRuns(own);
    return std::string(reinterpret_cast<const char*>(&result), sizeof(result));
  };
  SweepMeasurement result;
  std::memcpy(&result, RunInChildProcess(measure, while_waiting).data(), sizeof(result));
  if (point.batch > 0) result.batch = point.batch;
  static_cast<SweepMeasurement&>(point) = result;
} catch (const Error& error) {
  const auto* advised = dynamic_cast<const AdvisedError*>(&error);
  throw AdvisedError(Error(fmt::format("with {}: {}", internal::SettingText(point), error.what())),
                     advised != nullptr ? advised->advice : "");
}

void RequireFilesCanBeReread(const Settings& settings) {
  std::vector<std::string> paths = settings.input_files;
  paths.insert(paths.end(), {settings.net, settings.init_net, settings.weights});
  for (const std::string& path : paths) {
    std::error_code unused;
    Require(!std::filesystem::is_fifo(path, unused),
            "{} is a pipe, but each setting has to read it again; save it to a file", path);
  }
}

std::string ArrivalsName(const SweepSettings& sweep) {
  if (sweep.callers.empty()) return "";
  return sweep.rates.empty() ? "closed" : sweep.poisson ? "poisson" : "even";
}

}  // namespace

Sweep RunSweep(const Settings& settings) {
  const SweepSettings& sweep = settings.sweep;
  Require(
      !settings.vs_settings || settings.vs_settings->sweep == sweep,
      "--vs cannot change the flags for sizing a server; list their values, as in --callers 1,4");
  if (sweep.empty() || settings.print_net) return {};
  RequireFilesCanBeReread(settings);
  std::vector<SweepPoint> points = SweepGrid(sweep);
  Progress progress;
  const internal::Stopwatch stopwatch;
  for (size_t done = 0; done < points.size(); ++done) {
    const double each_s = done > 0 ? stopwatch.Elapsed() / 1e3 / static_cast<double>(done)
                                   : sweep.seconds.value_or(1);
    const auto show = [&](bool new_stage) {
      if (!progress.IsDue(new_stage)) return;
      const double left_s = each_s * static_cast<double>(points.size()) - stopwatch.Elapsed() / 1e3;
      progress.Show(fmt::format("setting {} of {}, about {:.0f} s left: {}", done + 1,
                                points.size(), std::max(left_s, 1.0),
                                internal::Printable(internal::SettingText(points[done]))));
    };
    show(/*new_stage=*/true);
    MeasureInChild(points[done], settings, [&] { show(/*new_stage=*/false); });
  }
  SweepSummary summary = {.arrivals = ArrivalsName(sweep),
                          .seconds = sweep.seconds,
                          .max_p99_ms = sweep.max_p99_ms,
                          .conclusions = internal::ChooseBest(points, sweep.max_p99_ms)};
  return {std::move(points), std::move(summary)};
}

}  // namespace doppio::benchmark_net
