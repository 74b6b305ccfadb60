#include "doppio/runtime/net/dag.h"

#include <mutex>

#include "doppio/runtime/cpu/threads.h"
#include "doppio/runtime/net/net.h"

namespace doppio::internal {

Dag::Dag(const TaskGraph& graph, std::span<Step> steps)
    : graph_(graph), steps_(steps), progress_(steps.size()) {}

void Dag::Run(RunContext& context, int workers, std::span<StepTime> times) {
  Reset(context, workers, times);
  for (int step = 0; step < std::ssize(steps_); ++step) {
    if (graph_.nodes()[step].before.empty()) Schedule(step);
  }
  // Large steps go first, which leaves more small ones to share.
  while (!large_.empty() || small_steps_pending_ > 0) {
    if (large_.empty()) {
      context.environment.ThrowIfCancelled();
      RunRound();
      if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
      continue;
    }
    const int step = large_.top();
    large_.pop();
    RunStep(step, 0, context);
    for (const int next : graph_.nodes()[step].after) {
      if (BecomesReady(next)) Schedule(next);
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
  small_steps_pending_ = 0;
  large_ = {};
  clock_.Lap();
}

// A step is small if each thread's part of it would last under about 20 microseconds. Its inputs
// must be final.
bool Dag::IsSmall(int step) {
  constexpr Cost kPerThread = {.flops = 1.5e6, .bytes = 256 << 10};
  if (!graph_.nodes()[step].shares_level) return false;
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
bool Dag::BecomesReady(int step) {
  return graph_.nodes()[step].before.size() == 1 ||
         progress_[step].waiting_for.fetch_sub(1, std::memory_order_acq_rel) == 1;
}

// A step goes to the same queue in every run, whose worker still has its data in the cache.
void Dag::Schedule(int step) {
  if (!IsSmall(step)) {
    const std::scoped_lock lock(lock_);
    return large_.push(step);
  }
  ++small_steps_pending_;
  Enqueue(step, graph_.nodes()[step].index_in_level);
}

void Dag::Enqueue(int step, int index_in_level) {
  Queue& queue = queues_[index_in_level % queues_.size()];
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
    times_[step] = {clock_.Elapsed() - start_ms, /*copy_ms=*/0, worker, start_ms};
}

// Schedules the steps that this one has made ready, except for one small step, which it returns.
std::optional<int> Dag::Advance(int step) {
  std::optional<int> own;
  for (const int next : graph_.nodes()[step].after) {
    if (!BecomesReady(next)) continue;
    if (!own && IsSmall(next)) {
      own = next;
    } else {
      Schedule(next);
    }
  }
  if (!own) --small_steps_pending_;
  return own;
}

// Nothing, if no step comes within the time of a small one. A worker must not linger: the round
// waits for it, and a thread that spins for long loses its core.
std::optional<int> Dag::WaitForStep(int worker) {
  constexpr double kLongestWaitMs = 0.04;
  if (const std::optional<int> step = Take(worker)) return step;
  for (const Stopwatch waited; small_steps_pending_ > 0 && waited.Elapsed() < kLongestWaitMs;) {
    if (const std::optional<int> step = Take(worker)) return step;
  }
  return std::nullopt;
}

bool Dag::AnyQueued() const {
  return std::ranges::any_of(
      queues_, [](const Queue& queue) { return queue.has_steps.load(std::memory_order_relaxed); });
}

void Dag::RunRound() {
  const ScopedThreads threads(static_cast<int>(queues_.size()));
  worker_has_left_ = false;
  ParallelForDynamic(threads.count(), kElementsPerThread, [this](Share share) {
    Work(share.worker);
    worker_has_left_ = true;
  });
}

// Once a worker has left and steps are queued, the others leave too, and a new round calls them all
// back. Rounds are short, because only between them can a helper give up its core at no cost.
void Dag::Work(int worker) try {
  constexpr int kMaxStepsPerRound = 64;
  Environment& environment = context_->environment;
  RunContext context = {{1},
                        context_->allow_tf32,
                        context_->blobs,
                        worker == 0 ? environment.scratch : environment.workers_scratch[worker - 1],
                        context_->device_copies,
                        context_->streams,
                        environment};
  std::optional<int> step;
  for (int steps = 1; !stopped_.load(std::memory_order_relaxed); ++steps) {
    const LibraryCall call(LibraryCall::Role::kHelper);
    if (!step) step = WaitForStep(worker);
    if (!step) return;
    RunStep(*step, worker, context);
    step = Advance(*step);
    if ((worker > 0 && steps == kMaxStepsPerRound) || (worker_has_left_ && AnyQueued())) {
      if (step) Enqueue(*step, worker);
      return;
    }
  }
} catch (...) {
  const std::scoped_lock lock(lock_);
  if (!stopped_.exchange(true)) error_ = std::current_exception();
}

}  // namespace doppio::internal
