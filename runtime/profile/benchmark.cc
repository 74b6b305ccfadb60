#include "doppio/runtime/profile/benchmark.h"

#include "doppio/runtime/cpu/machine.h"
#include "doppio/runtime/cpu/threads.h"
#include "doppio/runtime/profile/timing.h"

namespace doppio::internal {
namespace {

using Phase = BenchmarkOptions::Phase;

constexpr double kWarmupMs = 100;
constexpr double kMeasureMs = 1000;
// Bounds the memory that the operators' samples take.
constexpr int64_t kMaxSamples = 16 << 20;

// Repeats runs so that each does the same, honest work.
class Repeater {
 public:
  Repeater(Net& net, const BenchmarkOptions& options) : net_(net), options_(options) {
    for (const Blob* blob : net.overwritten_inputs()) originals_.push_back(blob->tensor());
    for (size_t i = 0; i < net.steps().size(); ++i) trains_ |= net.IsGradient(i);
  }

  // Calls `run` `count` times, or else for `budget_ms`; at least once either way.
  template <class Run>
  void Repeat(Phase phase, std::optional<int64_t> count, double budget_ms, const Run& run) {
    const Stopwatch stopwatch;
    int64_t done = 0;
    do {
      Reset();
      if (options_.before_run) options_.before_run(phase, done);
      run();
      ++done;
    } while (count ? done < *count : stopwatch.Elapsed() < budget_ms);
  }

 private:
  void Reset() {
    // Inputs that are overwritten again and again decay into denormals, which are slow.
    for (size_t i = 0; i < originals_.size(); ++i) {
      net_.overwritten_inputs()[i]->Replace(
          [&](Tensor& tensor) { AssignOn(tensor.device(), originals_[i], tensor); });
    }
    // Real training changes the weights at every step, and pays for packing them.
    if (trains_) {
      for (Step& step : net_.steps()) step.ForgetPacked();
    }
  }

  Net& net_;
  const BenchmarkOptions& options_;
  std::vector<Tensor> originals_;
  bool trains_ = false;
};

std::vector<OperatorProfile::Blob> Blobs(const std::vector<std::string>& names,
                                         const std::vector<TensorSpec>& specs) {
  std::vector<OperatorProfile::Blob> blobs;
  for (size_t i = 0; i < names.size(); ++i) blobs.push_back({names[i], specs[i]});
  return blobs;
}

// `samples` has the times of all the steps, run after run.
void AddOperators(Net& net, const std::vector<StepTime>& samples, Profile& profile) {
  const size_t steps = net.steps().size();
  const size_t runs = samples.size() / steps;
  std::vector<double> forward(runs);
  std::vector<double> backward(runs);
  size_t gradient_steps = 0;
  for (size_t i = 0; i < steps; ++i) {
    std::vector<double> times(runs);
    std::vector<double> copies(runs);
    for (size_t run = 0; run < runs; ++run) {
      times[run] = samples[run * steps + i].kernel_ms;
      copies[run] = samples[run * steps + i].copy_ms;
      (net.IsGradient(i) ? backward : forward)[run] += times[run] + copies[run];
    }
    gradient_steps += net.IsGradient(i) ? 1 : 0;

    const Step& step = net.steps()[i];
    const ParsedOp& op = step.op();
    const Prepared& prepared = step.prepared();
    profile.operators.push_back({.type = std::string(op.entry().name),
                                 .name = op.label(),
                                 .kernel = prepared.kernel.name,
                                 .is_gradient = net.IsGradient(i),
                                 .inputs = Blobs(op.inputs(), prepared.inputs),
                                 .outputs = Blobs(op.outputs(), step.OutputSpecs()),
                                 .flops = step.LastCost().flops,
                                 .bytes = step.LastCost().bytes,
                                 .time = Summarize(std::move(times)),
                                 .device = prepared.device,
                                 .fell_back = prepared.device != step.device()});
    if (std::any_of(copies.begin(), copies.end(), [](double ms) { return ms > 0; })) {
      profile.operators.back().copy_time = Summarize(std::move(copies));
    }
  }
  if (gradient_steps > 0 && gradient_steps < steps) {
    profile.forward = Summarize(std::move(forward));
    profile.backward = Summarize(std::move(backward));
  }
}

std::vector<std::string> GpuNames(Net& net) {
  std::set<Device> devices;
  for (const Step& step : net.steps()) devices.insert(step.device());
  std::vector<std::string> names;
  for (const Device device : devices) {
    if (device.is_cuda()) names.push_back(Cuda().DeviceName(device.index));
  }
  return names;
}

}  // namespace

Profile Benchmark(Net& net, const BenchmarkOptions& options) {
  Require(options.warmup.value_or(0) >= 0, "the number of warm-up runs must not be negative");
  Require(options.iterations.value_or(1) >= 1, "the number of iterations must be at least 1");
  const int64_t steps = std::ssize(net.steps());
  const bool per_operator = options.per_operator && steps > 0;
  const double phase_ms = per_operator ? kMeasureMs / 2 : kMeasureMs;

  Repeater repeater(net, options);
  repeater.Repeat(Phase::kWarmup, options.warmup, kWarmupMs, [&] { net.Run(); });

  std::vector<double> latencies;
  repeater.Repeat(Phase::kNet, options.iterations, phase_ms, [&] {
    const Stopwatch stopwatch;
    net.Run();
    latencies.push_back(stopwatch.Elapsed());
  });
  Profile profile = {.net = net.name(),
                     .cpu = CpuName(),
                     .simd = SimdName(),
                     .threads = ScopedThreads(net.environment().threads).count(),
                     .latency = Summarize(std::move(latencies)),
                     .gpus = GpuNames(net)};
  if (!per_operator) return profile;

  std::optional<int64_t> runs = options.iterations;
  if (runs) runs = std::min(*runs, kMaxSamples / steps);
  std::vector<StepTime> samples;
  repeater.Repeat(Phase::kOperators, runs, phase_ms, [&] {
    samples.resize(samples.size() + steps);
    net.RunTimed(std::span(samples).last(steps));
  });
  AddOperators(net, samples, profile);
  return profile;
}

}  // namespace doppio::internal
