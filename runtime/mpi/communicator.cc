#include "doppio/runtime/mpi/communicator.h"

#include <cmath>

#include "doppio/base/safepoint.h"
#include "doppio/runtime/mpi/environment.h"

namespace doppio::internal {
namespace {

double MillisecondsBetween(Collective::Clock::time_point from, Collective::Clock::time_point to) {
  return std::max(std::chrono::duration<double, std::milli>(to - from).count(), 0.0);
}

void StartReduction(Communicator::Bucket& bucket) {
  if (!std::exchange(bucket.started, true)) WorldGroup().Start(bucket.sum);
}

}  // namespace

void Communicator::Wait(const Collective& collective, const std::function<void()>& poll) {
  // There is none by default: a rank may evaluate for hours.
  static const double timeout = SecondsInEnvironment("DOPPIO_MPI_TIMEOUT").value_or(HUGE_VAL);
  Group& group = WorldGroup();
  const Collective::Clock::time_point since = Collective::Clock::now();
  while (!group.Await(collective)) {
    // The step may never end, so a signal handler gets its chance to save what there is.
    constexpr double kStalledMs = 500;
    const double waited_ms = MillisecondsBetween(since, Collective::Clock::now());
    const CriticalRegion region(InCriticalRegion() && waited_ms < kStalledMs);
    poll();
    Require(waited_ms < 1e3 * timeout,
            "rank {} has waited {:g} s for the others, of which one hangs or is out of reach; "
            "DOPPIO_MPI_TIMEOUT sets that time",
            group.rank(), timeout);
  }
  if (!collective.error.empty()) throw Error(collective.error);
  const double waiting_ms = MillisecondsBetween(since, collective.agreed);
  times.waiting_ms += waiting_ms;
  times.communication_ms -= waiting_ms;
  times.bytes += static_cast<double>(collective.bytes.size());
}

void Communicator::Add(std::string_view name, const Tensor& gradient, size_t bucket_bytes) {
  if (used_ > 0 && buckets_[used_ - 1].sum->dtype != gradient.dtype())
    StartReduction(buckets_[used_ - 1]);
  if (used_ == 0 || buckets_[used_ - 1].started) {
    if (++used_ > buckets_.size()) buckets_.emplace_back();
    buckets_[used_ - 1].sum->kind = Collective::Kind::kSum;
    buckets_[used_ - 1].sum->dtype = gradient.dtype();
  }
  Bucket& bucket = buckets_[used_ - 1];
  std::vector<std::byte>& bytes = bucket.sum->bytes;
  const auto* data = static_cast<const std::byte*>(gradient.data());
  bytes.insert(bytes.end(), data, data + gradient.spec().bytes());
  bucket.specs.push_back(gradient.spec());
  bucket.sum->description += fmt::format("averages '{}' {}\n", name, gradient.spec());
  if (bytes.size() >= bucket_bytes) StartReduction(bucket);
}

std::span<const Communicator::Bucket> Communicator::Flush() {
  if (used_ > 0) StartReduction(buckets_[used_ - 1]);
  return {buckets_.data(), used_};
}

void Communicator::Clear() {
  for (Bucket& bucket : std::span(buckets_).first(std::exchange(used_, 0))) {
    Bucket next;
    if (bucket.sum->done) next.sum->bytes = std::move(bucket.sum->bytes);
    next.sum->bytes.clear();
    bucket = std::move(next);
  }
}

}  // namespace doppio::internal
