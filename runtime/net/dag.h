// Internal: the executor that runs independent steps at once. docs/parallel.md has its rules.
#pragma once

#include <deque>
#include <exception>
#include <queue>

#include "doppio/base/spin.h"
#include "doppio/runtime/net/step_timer.h"
#include "doppio/runtime/net/task_graph.h"

namespace doppio::internal {

// The threads are the kernels' own. At any moment either one step has them all, or each is a worker
// that runs small steps by itself. Which of the two a step gets follows from the graph and its
// shapes, and never from timing, so results repeat.
class Dag {
 public:
  // Both must outlive it.
  Dag(const TaskGraph& graph, std::span<Step> steps);

  // Writes `times` unless it is empty. After an error no step starts, and those running finish.
  void Run(RunContext& context, int workers, std::span<StepTime> times);

 private:
  // Small steps that are ready. Its worker takes the oldest, and others the newest.
  struct alignas(kAlignment) Queue {
    SpinLock lock;
    std::deque<int> steps;
    std::atomic<bool> has_steps = false;
  };

  struct Progress {
    std::atomic<size_t> waiting_for = 0;
    // The result of IsSmall, which holds while the blobs' epoch is this one.
    bool small = false;
    std::optional<uint64_t> epoch;
  };

  void Reset(RunContext& context, int workers, std::span<StepTime> times);
  bool IsSmall(int step);
  bool BecomesReady(int step);
  void Schedule(int step);
  void Enqueue(int step, int index_in_level);
  bool AnyQueued() const;
  std::optional<int> Take(int worker);
  std::optional<int> WaitForStep(int worker);
  void RunStep(int step, int worker, RunContext& context);
  std::optional<int> Advance(int step);
  void RunRound();
  void Work(int worker);

  const TaskGraph& graph_;
  std::span<Step> steps_;
  std::vector<Progress> progress_;
  std::vector<Queue> queues_;

  // The state of the current run.
  RunContext* context_ = nullptr;
  std::span<StepTime> times_;
  Stopwatch clock_;
  std::atomic<bool> stopped_ = false;
  std::atomic<bool> worker_has_left_ = false;  // In this round of small steps.

  alignas(kAlignment) std::atomic<int> small_steps_pending_ = 0;  // Queued or running.
  SpinLock lock_;                                                 // For the two below.
  std::priority_queue<int, std::vector<int>, std::greater<>> large_;
  std::exception_ptr error_;
};

}  // namespace doppio::internal
