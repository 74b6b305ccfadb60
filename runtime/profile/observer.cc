#include "doppio/runtime/profile/observer.h"

#include "doppio/base/safepoint.h"
#include "doppio/runtime/profile/describe.h"

namespace doppio {
namespace {

constexpr size_t kMaxSamples = 1000;

bool IsSameWork(const OperatorProfile& a, const OperatorProfile& b) {
  return a.type == b.type && a.flops == b.flops && a.bytes == b.bytes;
}

void Append(double sample, std::vector<double>& samples) {
  if (samples.size() == kMaxSamples) samples.erase(samples.begin());
  samples.push_back(sample);
}

}  // namespace

Sampler::Sampler(int64_t every) : every_(every) {
  Require(every >= 1, "a Sampler's `every` is {}, but must be at least 1", every);
}

void Sampler::OnRun(const Profile& run) {
  const std::scoped_lock lock(mutex_);
  std::vector<OperatorProfile>& operators = sampled_.operators;
  if (sampled_.samples.empty() || !std::ranges::equal(operators, run.operators, IsSameWork)) {
    sampled_ = run;
    return;
  }
  Append(run.latency.median, sampled_.samples);
  for (size_t i = 0; i < operators.size(); ++i)
    Append(run.operators[i].time.median, operators[i].samples);
}

Profile Sampler::profile() const {
  const internal::LibraryCall call;
  std::unique_lock lock(mutex_);
  Profile profile = sampled_;
  lock.unlock();
  if (!profile.samples.empty()) internal::SummarizeSamples(profile);
  return profile;
}

}  // namespace doppio
