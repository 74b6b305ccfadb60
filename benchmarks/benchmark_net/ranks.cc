#include "doppio/benchmarks/benchmark_net/ranks.h"

#include <cstring>

#include "doppio/runtime/op/arguments.h"

namespace doppio::benchmark_net {
namespace {

using internal::Collective;

constexpr std::array kCounted = {&RankTime::communication_ms, &RankTime::waiting_ms,
                                 &RankTime::hidden_ms, &RankTime::bytes};

std::vector<RankTime> OfAllRanks(const RankTime& own, internal::Communicator& communicator) {
  const auto times = std::make_shared<Collective>();
  times->kind = Collective::Kind::kGather;
  times->description = "has finished timing\n";
  const std::span bytes = std::as_bytes(std::span(&own, 1));
  times->bytes.assign(bytes.begin(), bytes.end());
  internal::WorldGroup().Start(times);
  communicator.Wait(*times, [] {});
  std::vector<RankTime> all(times->bytes.size() / sizeof(RankTime));
  std::memcpy(static_cast<void*>(all.data()), times->bytes.data(), times->bytes.size());
  return all;
}

}  // namespace

void SendGradientsLast(NetDef& net) {
  for (OperatorDef& op : *net.mutable_op()) {
    if (op.type() == "StartAverage") internal::ResetArgument(op, "bucket_bytes").set_i(INT64_MAX);
  }
}

Profile BenchmarkRanks(internal::BenchmarkTarget target) {
  using Phase = BenchmarkOptions::Phase;
  internal::Communicator& communicator = target.net.environment().communicator;
  // All must run equally often, so no clock decides.
  BenchmarkOptions& options = target.options;
  options.warmup = options.warmup.value_or(5);
  options.iterations = options.iterations.value_or(30);

  // Only the runs behind the latency count.
  RankTime own;
  Phase last = Phase::kWarmup;
  const auto settle = [&] {
    const RankTime spent = std::exchange(communicator.times, {});
    if (last != Phase::kNet) return;
    for (const auto field : kCounted)
      own.*field += spent.*field / static_cast<double>(*options.iterations);
  };
  options.before_run = [&, usual = options.before_run](Phase phase, int64_t run) {
    settle();
    last = phase;
    usual(phase, run);
  };
  Profile profile = internal::Benchmark(target);
  settle();
  own.computation_ms = profile.latency.mean - own.communication_ms - own.waiting_ms;
  profile.ranks = OfAllRanks(own, communicator);
  return profile;
}

}  // namespace doppio::benchmark_net
