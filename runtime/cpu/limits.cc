#include "doppio/runtime/cpu/limits.h"

#include <unistd.h>

#include "doppio/base/stopwatch.h"
#include "doppio/runtime/cpu/threads.h"
#include "doppio/runtime/tensor/memory.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/runtime/cpu/limits.cc"
#include <hwy/foreach_target.h>

#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace doppio::internal::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using Vec = hn::Vec<Tag>;
constexpr size_t kLanes = hn::MaxLanes(Tag());

template <size_t kCount, class Body>
HWY_INLINE void Unrolled(const Body& body) {
#pragma GCC unroll 16
  for (size_t i = 0; i < kCount; ++i) body(i);
}

// Enough independent chains to fill every pipeline.
HWY_FLATTEN double MultiplyAdd(float* data, size_t count) {
  constexpr size_t kChains = 12;
  const Vec factor = Set(Tag(), data[0] / 2);
  const Vec term = Set(Tag(), data[1]);
  Vec chains[kChains];
  Unrolled<kChains>([&](size_t i) HWY_ATTR { chains[i] = Load(Tag(), data + i * kLanes); });
  for (size_t step = 0; step < count; ++step) {
    Unrolled<kChains>([&](size_t i) HWY_ATTR { chains[i] = MulAdd(chains[i], factor, term); });
  }
  Unrolled<kChains>([&](size_t i)
                        HWY_ATTR { Store(Min(chains[i], term), Tag(), data + i * kLanes); });
  return 2.0 * kChains * kLanes * static_cast<double>(count);
}

// In several streams, which keeps more of memory's requests in flight than one does.
HWY_FLATTEN double Read(float* data, size_t count) {
  constexpr size_t kStreams = 4;
  const size_t length = count / kStreams;
  Vec least[2 * kStreams];
  Unrolled<2 * kStreams>([&](size_t i) HWY_ATTR { least[i] = Set(Tag(), 1); });
  for (size_t at = 0; at < length; at += 2 * kLanes) {
    Unrolled<2 * kStreams>([&](size_t i) HWY_ATTR {
      least[i] = Min(least[i], Load(Tag(), data + i / 2 * length + at + i % 2 * kLanes));
    });
  }
  Unrolled<2 * kStreams>([&](size_t i) HWY_ATTR { Store(least[i], Tag(), data + i * kLanes); });
  return static_cast<double>(count * sizeof(float));
}

HWY_FLATTEN double Update(float* data, size_t count) {
  for (float* at = data; at < data + count; at += 4 * kLanes) {
    Unrolled<4>([&](size_t i)
                    HWY_ATTR { Store(Abs(Load(Tag(), at + i * kLanes)), Tag(), at + i * kLanes); });
  }
  return static_cast<double>(2 * count * sizeof(float));
}

HWY_FLATTEN double StreamOut(float* data, size_t count) {
  for (size_t at = 0; at < count; at += kLanes) Stream(Set(Tag(), 1), Tag(), data + at);
  hwy::FlushStream();
  return static_cast<double>(count * sizeof(float));
}

Probes GetProbes() { return {MultiplyAdd, Read, Update, StreamOut}; }

}  // namespace doppio::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::internal {
namespace {

HWY_EXPORT(GetProbes);

constexpr size_t kPage = 4096;

size_t CacheBytes(int name, size_t usual) {
  const int64_t bytes = sysconf(name);
  return bytes > 0 ? bytes : usual;
}

template <class Body>
void OnEachThread(int threads, const Body& body) {
  ParallelFor(threads, kElementsPerThread, [&](Share share) {
    for (int64_t i = share.begin; i < share.end; ++i) body(i);
  });
}

// Runs probes on all threads at once, each in its own part of a block of ones.
class Prober {
 public:
  Prober(int threads, size_t bytes) : threads_(threads), part_(AlignUp(bytes / threads, kPage)) {
    block_.Reserve(part_ * threads);
    OnEachThread(threads, [&](int64_t i) { std::fill_n(DataOf(i), part_ / sizeof(float), 1.0F); });
  }

  // Its best rate over `bytes` of each part.
  double Rate(Probes::Probe probe, size_t bytes, double budget_ms) {
    const size_t count = std::min(AlignUp(bytes, kPage), part_) / sizeof(float);
    const double amount = probe(reinterpret_cast<float*>(block_.data()), kPage / sizeof(float)) *
                          static_cast<double>(count * sizeof(float) * threads_) / kPage;
    return amount * BestRepeatsPerSecond(threads_, budget_ms, [&](int64_t part, int64_t repeats) {
             float* const data = DataOf(part);
             for (int64_t i = 0; i < repeats; ++i) probe(data, count);
           });
  }

 private:
  float* DataOf(int64_t part) { return reinterpret_cast<float*>(block_.data() + part * part_); }

  int threads_;
  size_t part_;
  Memory block_;
};

}  // namespace

double BestRepeatsPerSecond(int parts, double budget_ms,
                            const std::function<void(int64_t part, int64_t repeats)>& work) {
  double best = 0;
  int64_t repeats = 1;
  for (const Stopwatch all; best == 0 || all.Elapsed() < budget_ms;) {
    const Stopwatch trial;
    OnEachThread(parts, [&](int64_t part) { work(part, repeats); });
    const double ms = trial.Elapsed();
    best = std::max(best, 1e3 * static_cast<double>(repeats) / ms);
    if (ms < 0.5) repeats *= 4;
  }
  return best;
}

Limits MeasureCpuLimits(int threads) {
  const ScopedThreads scoped(threads);
  threads = scoped.count();
  const size_t first = CacheBytes(_SC_LEVEL1_DCACHE_SIZE, 32 << 10);
  const size_t second = CacheBytes(_SC_LEVEL2_CACHE_SIZE, 1 << 20);
  const size_t third = CacheBytes(_SC_LEVEL3_CACHE_SIZE, 0);
  const size_t beyond =
      std::clamp<size_t>(4 * std::max(third, threads * second), 128 << 20, 512 << 20);
  Prober prober(threads, beyond);
  const Probes probes = HWY_DYNAMIC_DISPATCH(GetProbes)();

  Limits limits = {{}, prober.Rate(probes.multiply_add, kPage, 40)};
  const auto add_level = [&](const char* name, size_t capacity, size_t probed) {
    const double budget_ms = capacity == 0 ? 25 : 10;
    double rate = std::max(prober.Rate(probes.read, probed, budget_ms),
                           prober.Rate(probes.update, probed, budget_ms));
    if (capacity == 0) rate = std::max(rate, prober.Rate(probes.stream_out, probed, budget_ms));
    limits.levels.push_back({name, static_cast<double>(capacity), rate});
  };
  add_level("L1", threads * first, first / 2);
  add_level("L2", threads * second, second / 2);
  if (third > threads * second)
    add_level("L3", third, std::clamp(third / threads / 2, 2 * second, 4 * second));
  add_level("DRAM", 0, beyond);
  // A cache level is never slower than the next one.
  for (size_t i = limits.levels.size() - 1; i > 0; --i) {
    double& faster = limits.levels[i - 1].bytes_per_second;
    faster = std::max(faster, limits.levels[i].bytes_per_second);
  }
  return limits;
}

}  // namespace doppio::internal
#endif
