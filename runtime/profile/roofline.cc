#include "doppio/runtime/profile/roofline.h"

#include <set>
#include <unordered_set>

#include "doppio/runtime/cpu/limits.h"
#include "doppio/runtime/kernel/cuda_backend.h"
#include "doppio/runtime/profile/contention.h"
#include "doppio/runtime/profile/report.h"

namespace doppio::internal {
namespace {

// The machine's speed varies, so an operator may beat a measured limit by up to this factor.
constexpr double kNoise = 1.35;

template <class Key, class Value>
std::optional<Value> FindOrProbe(std::map<Key, Value>& known, const Key& key, const auto& probe) {
  constexpr int kAttempts = 2;
  for (int attempt = 0; attempt < kAttempts && !known.contains(key); ++attempt) {
    if (std::optional<Value> value = probe()) known[key] = std::move(*value);
  }
  return known.contains(key) ? std::optional(known.at(key)) : std::nullopt;
}

size_t LevelFor(const Limits& limits, double bytes) {
  size_t level = 0;
  while (level + 1 < limits.levels.size() && bytes > limits.levels[level].capacity_bytes) ++level;
  return level;
}

// The arithmetic and the memory traffic that an operator needs.
struct Requirement {
  double flops;  // A float64 operation counts as two.
  // Weights were last read a whole run ago, while other data may still be in a near cache.
  double weight_bytes;
  double other_bytes;
};

struct Bound {
  double ms;
  std::string name;
  double* rate;
};

// Assumes that data is in the smallest cache that holds it, or in a faster one if `ms` proves that.
Bound BoundOf(const Requirement& needs, double footprint, double ms, double& peak, Limits& limits) {
  const Bound arithmetic = {1e3 * needs.flops / peak, "FLOP", &peak};
  const size_t own = LevelFor(limits, needs.other_bytes);
  for (size_t slowest = std::max(LevelFor(limits, footprint), own);; --slowest) {
    Limits::Level& far = limits.levels[slowest];
    Limits::Level& near = limits.levels[std::min(own, slowest)];
    const double far_ms = 1e3 * needs.weight_bytes / far.bytes_per_second;
    const double near_ms = 1e3 * needs.other_bytes / near.bytes_per_second;
    const double traffic_ms = std::max(far_ms, near_ms);
    if (traffic_ms > ms && slowest > 0) continue;
    Limits::Level& level = far_ms > near_ms ? far : near;
    return traffic_ms > arithmetic.ms ? Bound{traffic_ms, level.name, &level.bytes_per_second}
                                      : arithmetic;
  }
}

// Why an operator beat its limit. Only what the profile proves is given as a reason.
std::string ReasonFor(const OperatorProfile& op, const Bound& bound) {
  if (bound.name == "FLOP" && op.kernel.ends_with("TF32")) return "TF32 runs on the tensor cores";
  if (op.kernel == "copy" && op.inputs.size() == 1 && !op.outputs.empty() &&
      op.inputs[0].name == op.outputs[0].name)
    return "in place it has nothing to copy";
  return "cause unknown; it skips counted work, or the limit is too low";
}

// Those with kernels of their own: an operator that holds nets gives way to theirs.
std::vector<OperatorProfile*> InnermostOperators(Profile& profile) {
  std::vector<OperatorProfile*> operators;
  for (OperatorProfile& op : profile.operators) {
    if (op.nested.empty()) operators.push_back(&op);
    for (OperatorProfile& inner : op.nested) operators.push_back(&inner);
  }
  return operators;
}

double CallsOf(const OperatorProfile& op) {
  return static_cast<double>(std::max<int64_t>(op.calls, 1));
}

// Of one call.
std::vector<Requirement> RequirementsOf(const std::vector<OperatorProfile*>& operators) {
  std::unordered_set<std::string_view> written;
  for (const OperatorProfile* op : operators) {
    for (const OperatorProfile::Blob& blob : op->outputs) written.insert(blob.name);
  }
  std::vector<Requirement> requirements;
  for (const OperatorProfile* op : operators) {
    double weights = 0;
    for (const auto& [name, spec] : op->inputs)
      weights += written.contains(name) ? 0 : static_cast<double>(spec.bytes());
    const double flops = (op->flops - op->saved_flops) / CallsOf(*op);
    const double bytes = op->bytes / CallsOf(*op);
    weights = std::min(weights, bytes);
    const bool doubles = op->precision == DType::kFloat64;
    requirements.push_back({flops * (doubles ? 2 : 1), weights, bytes - weights});
  }
  return requirements;
}

// It could be as fast as the operators in it, and is named after the limit of the slowest.
Roofline RooflineOfHolder(const OperatorProfile& op) {
  double least_ms = 0;
  for (const OperatorProfile& inner : op.nested)
    least_ms += inner.time.median - inner.roofline->gain_ms;
  least_ms = std::min(least_ms, op.time.median);
  const auto slowest = std::ranges::max_element(
      op.nested, {}, [](const OperatorProfile& inner) { return inner.time.median; });
  return {slowest->roofline->limit, least_ms / op.time.median, op.time.median - least_ms};
}

// Only the CPU's ceilings are measured.
bool HasOwnCeiling(const OperatorProfile& op) { return IsLowered(op) && !op.device.is_cuda(); }

// Returns false if the machine was too busy.
bool FillLimits(Profile& profile, LimitsCache& cache) {
  std::set<Device> devices;
  std::set<DType> precisions;
  for (const OperatorProfile* op : InnermostOperators(profile)) {
    devices.insert(op->device);
    if (HasOwnCeiling(*op)) precisions.insert(op->precision);
  }
  for (const Device device : devices) {
    std::optional<Limits> limits = cache.Get(device, profile.threads);
    if (!limits) return false;
    profile.limits.push_back(std::move(*limits));
  }
  for (const DType precision : precisions) {
    const std::optional<double> rate = cache.GetCeiling(precision, profile.threads);
    if (!rate) return false;
    // A kernel can always widen its operands, so float32's peak is open to every precision.
    const auto cpu = std::ranges::find(profile.limits, Device(), &Limits::device);
    profile.ceilings.push_back({precision, std::max(*rate, cpu->flops_per_second)});
  }
  return true;
}

}  // namespace

std::optional<Limits> ProbeLimits(Device device, int threads) {
  if (device.is_cuda()) return Cuda().MeasureLimits(device.index);  // It is timed on the GPU.
  return IfUndisturbed(threads, [&] { return MeasureCpuLimits(threads); });
}

void ApplyLimits(Profile& profile) {
  const std::vector<OperatorProfile*> operators = InnermostOperators(profile);
  const std::vector<Requirement> requirements = RequirementsOf(operators);
  const auto footprint = static_cast<double>(profile.memory.weights + profile.memory.activations);
  const auto bound_of = [&](size_t i, double tolerance) {
    const OperatorProfile& op = *operators[i];
    const auto limits = std::ranges::find(profile.limits, op.device, &Limits::device);
    const auto ceiling = std::ranges::find(profile.ceilings, op.precision, &Ceiling::precision);
    double& peak = HasOwnCeiling(op) && ceiling != profile.ceilings.end()
                       ? ceiling->flops_per_second
                       : limits->flops_per_second;
    const double call_ms = op.time.median / CallsOf(op);
    Bound bound = BoundOf(requirements[i], footprint, call_ms * tolerance, peak, *limits);
    bound.ms *= CallsOf(op);
    return bound;
  };
  std::map<double*, double> factors;
  for (size_t i = 0; i < requirements.size(); ++i) {
    const Bound bound = bound_of(i, kNoise);
    const double share = bound.ms / operators[i]->time.median;
    if (share <= kNoise) factors[bound.rate] = std::max({factors[bound.rate], share, 1.0});
  }
  for (const auto& [rate, factor] : factors) *rate *= factor;

  constexpr double kRounding = 1 + 1e-9;
  for (size_t i = 0; i < requirements.size(); ++i) {
    OperatorProfile& op = *operators[i];
    const Bound bound = bound_of(i, kRounding);
    const double share = bound.ms / op.time.median;
    op.roofline = share > kRounding ? Roofline{bound.name, share, 0, ReasonFor(op, bound)}
                                    : Roofline{bound.name, std::min(share, 1.0),
                                               std::max(op.time.median - bound.ms, 0.0)};
  }
  for (OperatorProfile& op : profile.operators) {
    if (!op.nested.empty()) op.roofline = RooflineOfHolder(op);
  }
}

std::optional<Limits> LimitsCache::Get(Device device, int threads) {
  const std::scoped_lock lock(mutex_);
  return FindOrProbe(known_, std::pair(device, device.is_cuda() ? 0 : threads),
                     [&] { return probe_(device, threads); });
}

std::optional<double> LimitsCache::GetCeiling(DType precision, int threads) {
  const std::scoped_lock lock(mutex_);
  return FindOrProbe(known_ceilings_, std::pair(precision, threads),
                     [&] { return ceiling_probe_(precision, threads); });
}

void AddRoofline(Profile& profile, LimitsCache& cache) {
  const auto start_over = [&](const char* why_no_roofline) {
    profile.limits.clear();
    profile.ceilings.clear();
    profile.why_no_roofline = why_no_roofline;
  };
  for (OperatorProfile& op : profile.operators) op.roofline.reset();
  for (OperatorProfile* op : InnermostOperators(profile)) op->roofline.reset();
  if (profile.contended) return start_over("the run did not have the cores to itself");
  start_over("");
  if (!FillLimits(profile, cache))
    return start_over("the machine was busy while its limits were measured");
  ApplyLimits(profile);
}

}  // namespace doppio::internal
