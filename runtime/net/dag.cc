#include "doppio/runtime/net/dag.h"

#include <mutex>

#include "doppio/runtime/cpu/team.h"
#include "doppio/runtime/cpu/threads.h"
#include "doppio/runtime/net/net.h"

namespace doppio::internal {

Dag::Dag(const TaskGraph& graph, std::span<Step> steps)
    : graph_(graph), steps_(steps), progress_(steps.size()) {}

void Dag::Run(RunContext& context, int workers, std::span<StepTime> times) {
  Reset(context, workers, times);
  for (int step = 0; step < std::ssize(steps_); ++step) {
    if (graph_.nodes()[step].before.empty()) Post(step);
  }
  // Large steps go first, which leaves more small ones to share.
  while (!large_.empty() || open_chains_ > 0) {
    if (large_.empty()) {
      context.environment.ThrowIfCancelled();
      RunOnEachThread([this](int worker) { Work(worker); });
      if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
      continue;
    }
    const int step = large_.top();
    large_.pop();
    RunStep(step, 0, context);
    for (const int next : graph_.nodes()[step].after) {
      if (Releases(next)) Post(next);
    }
  }
}

void Dag::Reset(RunContext& context, int workers, std::span<StepTime> times) {
  const bool resized = std::ssize(queues_) != workers;
  if (resized) queues_ = std::vector<Queue>(workers);
  for (Queue& queue : queues_) {
    queue.steps.clear();
    queue.has_steps = false;
  }
  for (size_t i = 0; i < progress_.size(); ++i) {
    const size_t count = graph_.nodes()[i].before.size();
    if (count > 1) progress_[i].waiting_for.store(count, std::memory_order_relaxed);
    if (resized) progress_[i].epoch.reset();
  }
  auto& scratch = context.environment.workers_scratch;
  while (std::ssize(scratch) < workers - 1) scratch.emplace_back();
  context_ = &context;
  times_ = times;
  stopped_ = false;
  open_chains_ = 0;
  large_ = {};
  clock_.Lap();
}

// A step is small if each thread's part of it would last under about 20 microseconds. Its inputs
// must be final.
bool Dag::IsSmall(int step) {
  constexpr Cost kPerThread = {.flops = 1.5e6, .bytes = 256 << 10};
  if (!graph_.nodes()[step].has_peers) return false;
  Progress& progress = progress_[step];
  const uint64_t epoch = context_->blobs.epoch();
  if (progress.epoch != epoch) {
    const std::optional<Cost> cost = steps_[step].CostOnCpu();
    const auto threads = static_cast<double>(queues_.size());
    progress.small = cost && cost->flops < kPerThread.flops * threads &&
                     cost->bytes < kPerThread.bytes * threads;
    progress.epoch = epoch;
  }
  return progress.small;
}

// Whether the step that has just finished was the last that this one waited for.
bool Dag::Releases(int step) {
  return graph_.nodes()[step].before.size() == 1 ||
         progress_[step].waiting_for.fetch_sub(1, std::memory_order_acq_rel) == 1;
}

// A step goes to the same queue in every run, whose worker still has its data in the cache.
void Dag::Post(int step) {
  if (!IsSmall(step)) {
    const std::scoped_lock lock(lock_);
    return large_.push(step);
  }
  ++open_chains_;
  Queue& queue = queues_[graph_.nodes()[step].seat % queues_.size()];
  const std::scoped_lock lock(queue.lock);
  queue.steps.push_back(step);
  queue.has_steps.store(true, std::memory_order_relaxed);
}

std::optional<int> Dag::Take(int worker) {
  for (size_t i = 0; i < queues_.size(); ++i) {
    Queue& queue = queues_[(worker + i) % queues_.size()];
    if (!queue.has_steps.load(std::memory_order_relaxed)) continue;
    const std::scoped_lock lock(queue.lock);
    if (queue.steps.empty()) continue;
    const int step = i == 0 ? queue.steps.front() : queue.steps.back();
    i == 0 ? queue.steps.pop_front() : queue.steps.pop_back();
    queue.has_steps.store(!queue.steps.empty(), std::memory_order_relaxed);
    return step;
  }
  return std::nullopt;
}

// Worker 0 is the application's thread, the only one that may call its callback.
void Dag::RunStep(int step, int worker, RunContext& context) {
  if (worker == 0) context.environment.ThrowIfCancelled();
  const double start_ms = times_.empty() ? 0 : clock_.Elapsed();
  steps_[step].Run(context, [] {});
  if (!times_.empty())
    times_[step] = {.kernel_ms = clock_.Elapsed() - start_ms, .slot = {worker, start_ms}};
}

// Goes straight on to a small step that this one has released, and leaves others to the queues.
void Dag::RunChain(int step, int worker, RunContext& context) {
  while (step >= 0 && !stopped_.load(std::memory_order_relaxed)) {
    RunStep(step, worker, context);
    for (const int next : graph_.nodes()[std::exchange(step, -1)].after) {
      if (!Releases(next)) continue;
      step < 0 && IsSmall(next) ? void(step = next) : Post(next);
    }
  }
  --open_chains_;
}

void Dag::Work(int worker) try {
  if (worker >= std::ssize(queues_)) return;
  const ScopedThreads alone(1);
  Environment& environment = context_->environment;
  RunContext context = {{1},
                        context_->allow_tf32,
                        context_->blobs,
                        worker == 0 ? environment.scratch : environment.workers_scratch[worker - 1],
                        context_->mirrors,
                        context_->streams,
                        environment};
  for (Patience wait; !stopped_.load(std::memory_order_relaxed);) {
    if (const std::optional<int> step = Take(worker)) {
      RunChain(*step, worker, context);
      wait = {};
    } else if (open_chains_ == 0) {
      return;
    } else {
      wait();
    }
  }
} catch (...) {
  const std::scoped_lock lock(lock_);
  if (!stopped_.exchange(true)) error_ = std::current_exception();
}

}  // namespace doppio::internal
