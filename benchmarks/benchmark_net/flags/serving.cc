// The net under load, and sweeps over its settings.
#include <algorithm>
#include <charconv>

#include "doppio/benchmarks/benchmark_net/flags/flag.h"
#include "doppio/runtime/cpu/threads.h"

FLAG(string, callers, "", "Serve from one Predictor with this many callers, or each of 1,2,4.");
FLAG(string, rate, "",
     "Requests a second, or each of 50,100. Without it, each caller calls again at once.");
FLAG(bool, poisson, false, "Let those requests arrive at random, and not evenly.");
FLAG(double, duration, 0,
     "Seconds to time each setting, or else the net. Serving takes 5 without it.");
FLAG(double, max_p99, 0, "Name the setting with the most throughput whose p99 is within these ms.");
FLAG(string, sweep_batch, "", "Try each of these sizes of every input's first axis: 1,8,64");
FLAG(string, sweep_dim, "",
     "Try each size of a free dimension, or of a name in --input_dims: length=32,128");
FLAG(string, sweep_threads, "", "Try each of these numbers of threads: 1,2,4");

namespace doppio::benchmark_net {
namespace {

std::vector<int64_t> ThreadCounts(std::string_view flag, const std::string& list) {
  std::vector<int64_t> counts = Sizes(flag, list);
  for (const int64_t count : counts) {
    Require(count <= internal::kMaxThreads, "--{} has {}, but the most is {}", flag, count,
            internal::kMaxThreads);
  }
  return counts;
}

std::vector<double> Rates() {
  std::vector<double> rates;
  for (const std::string& item : SplitList(FLAGS_rate, ',')) {
    const char* end = item.data() + item.size();
    double& rate = rates.emplace_back();
    Require(std::from_chars(item.data(), end, rate).ptr == end && rate > 0 && rate <= 1e6,
            "--rate has '{}', but takes requests a second, above 0 and up to a million", item);
  }
  return rates;
}

// "height=32,64,width=48"
std::vector<SweptDimension> SweptDimensions() {
  std::vector<SweptDimension> dimensions;
  for (std::string item : SplitList(FLAGS_sweep_dim, ',')) {
    if (const size_t equals = item.rfind('='); equals != std::string::npos) {
      const std::string name = item.substr(0, equals);
      Require(std::ranges::count(dimensions, name, &SweptDimension::name) == 0,
              "--sweep_dim names '{}' twice", name);
      dimensions.push_back({name});
      item.erase(0, equals + 1);
    }
    Require(!dimensions.empty() && !dimensions.back().name.empty() && !item.empty(),
            "--sweep_dim is '{}', but takes a name and its sizes, as in length=32,128",
            FLAGS_sweep_dim);
    dimensions.back().sizes.push_back(Sizes("sweep_dim", item).at(0));
  }
  return dimensions;
}

// Finds the names in --input_dims, and gives the profile the first size of each.
void PlaceInInputDims(Settings& settings) {
  for (SweptDimension& dimension : settings.sweep.dimensions) {
    for (size_t input = 0; input < settings.input_dims.size(); ++input) {
      const std::vector<std::string> sizes = SplitList(settings.input_dims[input], ',');
      for (size_t axis = 0; axis < sizes.size(); ++axis) {
        if (sizes[axis] == dimension.name) dimension.places.emplace_back(input, axis);
      }
    }
    if (!dimension.places.empty()) SetSweptSize(dimension.name, dimension.sizes[0], settings);
  }
}

void PrepareToServe(Settings& settings) {
  constexpr double kServingSeconds = 5;
  constexpr std::string_view kServing = "--callers, --rate and --max_p99";
  Require(settings.optimize.value_or(true) && !settings.backward,
          "{} serve from a Predictor, so they do not go with --opt=0 or --backward", kServing);
  for (const char* flag : {"wipe_cache", "sleep_before_run", "sleep_between_iteration"})
    Require(!IsGiven(flag), "--{} does not go with {}", flag, kServing);
  settings.optimize = true;
  if (settings.sweep.callers.empty()) settings.sweep.callers = {1};
  if (!settings.sweep.seconds) settings.sweep.seconds = kServingSeconds;
}

}  // namespace

void SetSweptSize(const std::string& name, int64_t size, Settings& settings) {
  const auto& places =
      std::ranges::find(settings.sweep.dimensions, name, &SweptDimension::name)->places;
  if (places.empty()) settings.dimensions[name] = size;
  for (const auto& [input, axis] : places) {
    std::vector<std::string> sizes = SplitList(settings.input_dims[input], ',');
    sizes[axis] = std::to_string(size);
    settings.input_dims[input] = internal::Join(sizes, ",");
  }
}

void ReadServingFlags(Settings& settings) {
  const auto flags = {"callers", "rate",        "poisson",   "duration",
                      "max_p99", "sweep_batch", "sweep_dim", "sweep_threads"};
  RefuseWithPlan(settings, flags);
  RefuseWithDataParallel(settings, flags);
  SweepSettings& sweep = settings.sweep;
  sweep = {.dimensions = SweptDimensions(),
           .batches = Sizes("sweep_batch", FLAGS_sweep_batch),
           .threads = ThreadCounts("sweep_threads", FLAGS_sweep_threads),
           .callers = ThreadCounts("callers", FLAGS_callers),
           .rates = Rates(),
           .poisson = FLAGS_poisson};
  Require(!sweep.poisson || !sweep.rates.empty(), "--poisson needs --rate");
  PlaceInInputDims(settings);
  for (const SweptDimension& dimension : sweep.dimensions) {
    Require(
        sweep.batches.empty() ||
            std::ranges::none_of(dimension.places, [](auto place) { return place.second == 0; }),
        "--sweep_batch and --sweep_dim {} both set an input's first axis", dimension.name);
  }
  if (IsGiven("max_p99")) {
    Require(FLAGS_max_p99 > 0, "--max_p99 is {}, but must be above 0 ms", FLAGS_max_p99);
    sweep.max_p99_ms = FLAGS_max_p99;
  }
  if (IsGiven("duration")) {
    Require(Seconds("duration", FLAGS_duration) > 0, "--duration must be above 0 seconds");
    sweep.seconds = FLAGS_duration;
  }
  if (!sweep.callers.empty() || !sweep.rates.empty() || sweep.max_p99_ms) PrepareToServe(settings);
  if (!sweep.empty()) return;
  settings.seconds = sweep.seconds;
  Require(!settings.seconds || !settings.iterations,
          "--duration and --iter both say how long to time the net; give one");
}

}  // namespace doppio::benchmark_net
