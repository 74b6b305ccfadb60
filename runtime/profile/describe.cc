#include "doppio/runtime/profile/describe.h"

#include <cmath>
#include <unordered_set>

#include "doppio/base/text.h"
#include "doppio/runtime/cpu/machine.h"
#include "doppio/runtime/cpu/threads.h"
#include "doppio/runtime/profile/report.h"
#include "doppio/runtime/profile/timing.h"

namespace doppio::internal {
namespace {

// The cost of one reading of the clock, which each step's time includes.
double ClockMs() {
  static const double cost = [] {
    std::vector<double> laps(1000);
    Stopwatch stopwatch;
    for (double& lap : laps) lap = stopwatch.Lap();
    const Timing timing = Summarize(std::move(laps));
    // The median would be off by a tick of a coarse clock.
    return std::min(timing.mean, timing.p75);
  }();
  return cost;
}

std::vector<OperatorProfile::Blob> Blobs(const std::vector<std::string>& names,
                                         const std::vector<TensorSpec>& specs) {
  std::vector<OperatorProfile::Blob> blobs;
  for (size_t i = 0; i < names.size(); ++i) blobs.push_back({names[i], specs[i]});
  return blobs;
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

// The kernels of a nested net are out of sight, so what was asked for counts too.
std::string PrecisionNameOf(Net& net) {
  std::set<std::string> lower;
  if (net.environment().precision.precision == Precision::kBFloat16) lower.emplace("bfloat16");
  if (net.environment().precision.precision == Precision::kFloat16) lower.emplace("float16");
  for (const Step& step : net.steps()) {
    const DType operands = step.prepared().kernel.operand_type;
    if (operands != DType::kUndefined) lower.emplace(ToString(operands));
  }
  return lower.empty() ? "float32" : Join(std::vector(lower.begin(), lower.end()), "+");
}

int64_t BatchOf(const std::vector<OperatorProfile>& operators) {
  for (const OperatorProfile& op : operators) {
    if (op.inputs.empty()) continue;
    // After the table comes a length for each sample, as the last vector.
    for (size_t i = op.inputs.size(); op.type.starts_with("SparseLengths") && i-- > 1;) {
      if (op.inputs[i].spec.shape.rank() == 1) return op.inputs[i].spec.shape[0];
    }
    const bool starts_with_table = op.type.starts_with("Gather") && op.inputs.size() > 1;
    const Shape& shape = op.inputs[starts_with_table ? 1 : 0].spec.shape;
    return shape.rank() > 1 ? shape[0] : 1;
  }
  return 1;
}

Footprint FootprintOf(Net& net) {
  Footprint memory = {.process_peak = PeakResidentBytes()};
  std::unordered_set<std::string_view> seen;
  // Values that own no memory lie in an arena.
  uintptr_t arena_begin = UINTPTR_MAX;
  uintptr_t arena_end = 0;
  for (const Step& step : net.steps()) {
    const Prepared& prepared = step.prepared();
    if (prepared.kernel.packing) memory.weights += prepared.kernel.packing->bytes;
    for (size_t i = 0; i < prepared.inputs.size(); ++i) {
      if (seen.insert(step.op().inputs()[i]).second) memory.weights += prepared.inputs[i].bytes();
    }
    for (const std::string& name : step.op().outputs()) {
      if (!seen.insert(name).second || step.is_view()) continue;
      const Tensor& tensor = net.environment().blobs->Find(name)->tensor();
      memory.activations += tensor.capacity();
      if (tensor.capacity() > 0 || tensor.data() == nullptr || tensor.spec().cpu_only()) continue;
      if (step.op().is_workspace_op()) {  // The result of a nested net lies in that net's arena.
        memory.activations += tensor.spec().bytes();
        continue;
      }
      const auto address = reinterpret_cast<uintptr_t>(tensor.data());
      arena_begin = std::min(arena_begin, address);
      arena_end = std::max(arena_end, address + tensor.spec().bytes());
    }
  }
  if (arena_end > 0) memory.activations += arena_end - arena_begin;
  for (const auto& [device, scratch] : net.environment().scratch)
    memory.scratch += scratch.capacity();
  for (const auto& of_worker : net.environment().workers_scratch) {
    for (const auto& [device, scratch] : of_worker) memory.scratch += scratch.capacity();
  }
  return memory;
}

Schedule ScheduleOf(const Net& net, const std::vector<OperatorProfile>& operators) {
  std::vector<double> medians(operators.size());
  for (size_t i = 0; i < medians.size(); ++i) medians[i] = operators[i].time.median;
  Schedule schedule = {net.workers(), net.graph()->CriticalPath(medians)};
  for (const int step : schedule.critical_path) schedule.critical_path_ms += medians[step];
  return schedule;
}

std::string NoiseWarning(const Timing& latency, const std::vector<double>& samples) {
  constexpr double kTolerated = 0.1;
  constexpr int64_t kRunsToJudge = 5;
  if (latency.runs < kRunsToJudge) return "too few runs to tell how noisy they were";
  const auto middle = samples.begin() + latency.runs / 2;
  const double drift =
      Summarize({middle, samples.end()}).median / Summarize({samples.begin(), middle}).median - 1;
  if (std::abs(drift) > kTolerated) {
    return fmt::format("too noisy to trust: the later runs took {:.0f}% {} than the earlier",
                       100 * std::abs(drift), drift > 0 ? "longer" : "less");
  }
  const double spread = (latency.p75 - latency.p25) / latency.median;
  return spread > kTolerated
             ? fmt::format("too noisy to trust: the quartiles are {:.0f}% apart", 100 * spread)
             : "";
}

}  // namespace

OperatorProfile DescribeStep(Net& net, size_t index, std::span<const StepTime> times) {
  constexpr double kLeastMs = 1e-6;
  const Step& step = net.steps()[index];
  const Prepared& prepared = step.prepared();
  const StepLabel label = net.LabelOf(index);
  OperatorProfile op = {.type = label.type,
                        .name = label.name,
                        .kernel = prepared.kernel.name,
                        .is_gradient = net.IsGradient(index),
                        .inputs = Blobs(step.op().inputs(), prepared.inputs),
                        .outputs = Blobs(step.op().outputs(), step.OutputSpecs()),
                        .flops = step.LastCost().flops,
                        .bytes = step.LastCost().bytes,
                        .device = prepared.device,
                        .fell_back = prepared.fell_back,
                        .holds = label.source_positions,
                        .saved_flops = prepared.kernel.saved_flops,
                        .nodes = label.source_names};
  const DType operands = prepared.kernel.operand_type;
  op.precision = operands != DType::kUndefined ? operands : PrecisionOfTensors(op);
  const double clock_ms = prepared.device.is_cuda() ? 0 : ClockMs();
  std::vector<double> copies;
  for (size_t i = index; i < times.size(); i += net.steps().size()) {
    op.samples.push_back(std::max(times[i].kernel_ms - clock_ms, kLeastMs));
    copies.push_back(times[i].copy_ms);
    if (op.slots.size() < kTracedRuns && net.workers() > 1)
      op.slots.push_back({times[i].worker, times[i].start_ms});
  }
  if (std::ranges::any_of(copies, [](double ms) { return ms > 0; })) {
    op.copy_time = Summarize(std::move(copies));
  }
  return op;
}

DType PrecisionOfTensors(const OperatorProfile& op) {
  DType dtype = op.outputs.empty() ? DType::kFloat32 : op.outputs[0].spec.dtype;
  // A comparison or a quantisation computes in the type of its input.
  const bool gives_floats = (kAnyFloat.kMask >> static_cast<int>(dtype) & 1) != 0;
  if (!gives_floats && !op.inputs.empty()) dtype = op.inputs[0].spec.dtype;
  if (dtype == DType::kUInt8 || dtype == DType::kQUInt8) return DType::kInt8;
  // Arithmetic on floats of 16 bits widens them first.
  const bool is_half = dtype == DType::kFloat16 || dtype == DType::kBFloat16;
  return is_half && op.flops > 0 ? DType::kFloat32 : dtype;
}

std::vector<OperatorProfile::Blob> InputsOf(const std::vector<OperatorProfile>& operators) {
  std::vector<OperatorProfile::Blob> inputs;
  std::unordered_set<std::string_view> seen;
  for (const OperatorProfile& op : operators) {
    for (const OperatorProfile::Blob& blob : op.inputs) {
      if (seen.insert(blob.name).second) inputs.push_back(blob);
    }
    for (const OperatorProfile::Blob& blob : op.outputs) seen.insert(blob.name);
  }
  return inputs;
}

Profile Describe(Net& net, std::vector<double> latencies, std::span<const StepTime> steps) {
  Profile profile = {.net = net.name(),
                     .cpu = CpuName(),
                     .simd = SimdName(),
                     .threads = ScopedThreads(net.environment().threads).count(),
                     .gpus = GpuNames(net),
                     .build = BuildName(),
                     .samples = std::move(latencies),
                     .memory = FootprintOf(net),
                     .precision = PrecisionNameOf(net),
                     .keep_float32 = net.environment().precision.keep_float32};
  for (size_t i = 0; i < net.steps().size(); ++i)
    profile.operators.push_back(DescribeStep(net, i, steps));
  profile.batch = BatchOf(profile.operators);
  profile.inputs = InputsOf(profile.operators);
  if (steps.empty()) profile.operators.clear();
  SummarizeSamples(profile);
  if (net.graph() != nullptr && !steps.empty())
    profile.schedule = ScheduleOf(net, profile.operators);
  return profile;
}

void SummarizeSamples(Profile& profile) {
  profile.latency = Summarize(profile.samples);
  profile.warning = NoiseWarning(profile.latency, profile.samples);
  std::array<std::vector<double>, 2> passes;
  for (OperatorProfile& op : profile.operators) {
    op.time = Summarize(op.samples);
    std::vector<double>& pass = passes[op.is_gradient ? 1 : 0];
    pass.resize(op.samples.size());
    for (size_t run = 0; run < pass.size(); ++run)
      pass[run] += op.samples[run] + (op.copy_time ? op.copy_time->median : 0);
  }
  if (passes[0].empty() || passes[1].empty()) return;
  profile.forward = Summarize(std::move(passes[0]));
  profile.backward = Summarize(std::move(passes[1]));
}

bool WantsNextRun(const Net& net, Observer& observer) {
  return net.has_run() && observer.WantsRun();
}

void RunObserved(Net& net, Observer& observer) {
  WantsNextRun(net, observer) ? RunForObserver(net, observer) : net.Run();
}

void RunForObserver(Net& net, Observer& observer) {
  std::vector<StepTime> times(net.steps().size());
  const Stopwatch stopwatch;
  net.RunTimed(times);
  observer.OnRun(Describe(net, {stopwatch.Elapsed()}, times));
}

}  // namespace doppio::internal
