#include "doppio/runtime/plan/plan.h"
#include "doppio/base/stopwatch.h"
#include "doppio/base/text.h"
#include "doppio/base/waiting.h"
#include "doppio/proto/io.h"
#include "doppio/runtime/cpu/threads.h"
#include "doppio/runtime/net/missing_operators.h"
#include "doppio/runtime/net/random_seed.h"
#include "doppio/runtime/net/workspace_op.h"
#include "doppio/runtime/plan/blob_locks.h"
#include "doppio/runtime/plan/thread_group.h"

namespace doppio::internal {
namespace {

constexpr int64_t kMaxPlanThreads = 1024;

bool MayUseAnyBlob(const OpEntry& entry) {
  return entry.cpu == nullptr && !static_cast<AnyWorkspaceOp&>(*entry.create()).UsesOnlyItsBlobs();
}

// What all the threads of a plan share.
class PlanState {
 public:
  struct Entry {
    const NetDef* def;
    BlobAccess access;
    std::atomic<int64_t> runs = 0;
    std::atomic<double> ms = 0;
  };

  PlanState(const PlanDef& plan, Environment& environment) {
    std::vector<const NetDef*> all;
    for (const NetDef& net : plan.network()) all.push_back(&net);
    RefuseMissingOperators(all, environment.registry);
    for (const NetDef& net : plan.network()) {
      const auto [entry, added] = nets.try_emplace(net.name());
      Require(added, "the plan has two nets named '{}'", net.name());
      entry->second.def = &net;
      BlobAccess& access = entry->second.access;
      for (const OperatorDef& op : net.op()) {
        access.reads.insert(op.input().begin(), op.input().end());
        access.writes.insert(op.output().begin(), op.output().end());
        access.exclusive |= MayUseAnyBlob(environment.registry.Find(op.type()));
      }
    }
    for (const ExecutionStep& step : plan.execution_step()) {
      RequireShallow(step, 0);
      Check(step, *environment.blobs, 1);
    }
  }

  std::map<std::string, Entry> nets;
  BlobLocks locks;

 private:
  static void RequireShallow(const ExecutionStep& step, int depth) {
    Require(depth <= kMaxNesting, "execution steps are nested more than {} deep", kMaxNesting);
    for (const ExecutionStep& substep : step.substep()) RequireShallow(substep, depth + 1);
  }

  void RequireNet(const std::string& name) const {
    if (nets.contains(name)) return;
    std::vector<std::string_view> known;
    for (const auto& [other, entry] : nets) known.push_back(other);
    Fail("the plan has no net '{}'{}", name, Suggestion(name, known));
  }

  void Check(const ExecutionStep& step, BlobTable& blobs, int64_t threads) const try {
    Require(step.substep().empty() || step.network().empty(), "it has both nets and substeps");
    Require(step.num_iter() >= 0, "num_iter is {}", step.num_iter());
    Require(!step.has_criteria_network(),
            "criteria_network is not supported; use should_stop_blob");
    Require(!step.has_report_net() || step.report_interval() > 0,
            "report_net needs a report_interval");
    Require(!step.has_run_every_ms() || step.run_every_ms() > 0, "run_every_ms must be positive");
    if (step.has_should_stop_blob()) {
      Require(!step.has_num_iter(), "it has both num_iter and should_stop_blob");
      const auto may_write = [&](const auto& net) {
        return net.second.access.exclusive ||
               net.second.access.writes.contains(step.should_stop_blob());
      };
      Require(
          blobs.Find(step.should_stop_blob()) != nullptr || std::ranges::any_of(nets, may_write),
          "no net writes its should_stop_blob '{}'", step.should_stop_blob());
    }
    if (step.has_report_net()) RequireNet(step.report_net());
    for (const std::string& name : step.network()) RequireNet(name);
    threads *= std::max(step.num_concurrent_instances(), 1);
    if (step.concurrent_substeps() && threads <= kMaxPlanThreads)
      threads *= std::max(step.substep_size(), 1);
    Require(threads <= kMaxPlanThreads, "it would take more than {} threads", kMaxPlanThreads);
    for (const ExecutionStep& substep : step.substep()) Check(substep, blobs, threads);
  } catch (const Error& error) {
    Fail("step '{}': {}", step.name(), error.what());
  }
};

// The locks of the plan that this thread runs, unless it holds one of them.
thread_local BlobLocks* pausable_locks = nullptr;

class ScopedPausableLocks {
 public:
  explicit ScopedPausableLocks(BlobLocks* locks) : outer_(std::exchange(pausable_locks, locks)) {}
  ScopedPausableLocks(const ScopedPausableLocks&) = delete;
  ~ScopedPausableLocks() { pausable_locks = outer_; }

 private:
  BlobLocks* outer_;
};

// A signal handler that paused the plan now would wait for its own thread, so handlers wait.
class CriticalGuard {
 public:
  CriticalGuard(BlobLocks& locks, const BlobAccess& access, const std::function<void()>& poll)
      : locks_(locks), access_(access), poll_(poll) {
    Lock();
  }

  void Lock() {
    unpausable_.emplace(nullptr);
    guard_.emplace(locks_, access_, poll_);
  }
  void Unlock() {
    guard_.reset();
    unpausable_.reset();
  }

 private:
  BlobLocks& locks_;
  const BlobAccess& access_;
  std::function<void()> poll_;
  CriticalRegion region_;
  std::optional<ScopedPausableLocks> unpausable_;
  std::optional<BlobLocks::Guard> guard_;
};

// For a thread that has reporters beside it. Their failure cancels it, and its waits do not let the
// application into the workspace, which they may be using.
class BesideReporters {
 public:
  BesideReporters(Environment& environment, const ThreadGroup& reporters)
      : environment_(environment), outer_(environment.cancelled) {
    environment.cancelled = [this, &reporters] {
      return reporters.stopped() || (outer_ && outer_());
    };
  }
  BesideReporters(const BesideReporters&) = delete;
  ~BesideReporters() { environment_.cancelled = std::move(outer_); }

 private:
  Environment& environment_;
  std::function<bool()> outer_;
  OfferedLock keeps_outer_{OfferedLock::Outer::kKept};
};

// Runs execution steps on one thread. It has its own instance of each net, and its own scratch
// memory.
class PlanThread {
 public:
  PlanThread(PlanState& state, Environment& environment)
      : state_(state), environment_(environment) {}
  PlanThread(PlanState& state, Environment&& own)
      : state_(state), own_(std::move(own)), environment_(*own_) {}

  void Run(const ExecutionStep& step) {
    if (!step.create_workspace()) return RunWithReporters(step);
    PlanThread(state_, environment_.WithBlobs(std::make_shared<BlobTable>(environment_.blobs)))
        .RunWithReporters(step);
  }

 private:
  // Kept between the passes of a loop, so that each of its nets is created once.
  PlanThread& ChildThread(const ExecutionStep& step, int number, int threads,
                          const ThreadGroup& group) {
    std::unique_ptr<PlanThread>& thread = children_[{&step, number}];
    if (!thread) {
      thread = std::make_unique<PlanThread>(state_, environment_.WithBlobs(environment_.blobs));
      // Threads that shared the process's sequence would draw from it in any order.
      if (!thread->environment_.next_seed) thread->environment_.next_seed = NextProcessSeed();
    }
    thread->environment_.threads = threads;
    thread->environment_.cancelled = [&group] { return group.stopped(); };
    return *thread;
  }

  // A reporter also runs once at the end.
  void RunWithReporters(const ExecutionStep& step) {
    ThreadGroup reporters;
    int count = 0;
    const auto report = [&](int64_t ms, const std::function<void(PlanThread&)>& work) {
      reporters.Start([&reporters, ms, work, &thread = ChildThread(step, --count, 1, reporters)] {
        while (reporters.Sleep(ms)) work(thread);
        if (!reporters.stopped()) work(thread);
      });
    };
    if (step.has_report_net())
      report(step.report_interval() * int64_t{1000},
             [&](PlanThread& thread) { thread.RunNet(step.report_net()); });
    for (const ExecutionStep& substep : step.substep()) {
      if (substep.has_run_every_ms())
        report(substep.run_every_ms(), [&](PlanThread& thread) { thread.Run(substep); });
    }
    if (count == 0) return RunPasses(step);
    try {
      const BesideReporters beside(environment_, reporters);
      RunPasses(step);
    } catch (const Cancelled&) {
      if (!reporters.stopped()) throw;  // Otherwise Join has the cause.
    }
    reporters.Join(poll_);
  }

  void RunPasses(const ExecutionStep& step) {
    const int64_t passes = !step.has_should_stop_blob()
                               ? (step.has_num_iter() ? step.num_iter() : 1)
                           : step.only_once() ? 1
                                              : std::numeric_limits<int64_t>::max();
    for (int64_t pass = 0; pass < passes; ++pass) {
      environment_.ThrowIfCancelled();
      const bool concurrent = step.num_concurrent_instances() > 1 ||
                              (step.concurrent_substeps() && step.substep_size() > 1);
      if (concurrent ? RunConcurrently(step) : RunInSequence(step)) break;
    }
  }

  // Both return whether the execution step is to stop.
  bool RunInSequence(const ExecutionStep& step) {
    for (const std::string& name : step.network()) {
      RunNet(name);
      if (ShouldStop(step)) return true;
    }
    for (const ExecutionStep& substep : step.substep()) {
      if (!substep.has_run_every_ms()) Run(substep);
      if (ShouldStop(step)) return true;
    }
    return step.network().empty() && step.substep().empty();
  }

  bool RunConcurrently(const ExecutionStep& step) {
    const int parts = step.concurrent_substeps() ? std::max(step.substep_size(), 1) : 1;
    const int thread_count = parts * std::max(step.num_concurrent_instances(), 1);
    const int threads = std::max(ScopedThreads(environment_.threads).count() / thread_count, 1);
    ThreadGroup group;
    for (int i = 0; i < thread_count; ++i) {
      const ExecutionStep* part = parts > 1 ? &step.substep(i % parts) : nullptr;
      if (part != nullptr && part->has_run_every_ms()) continue;
      group.Start([&step, part, &thread = ChildThread(step, i, threads, group)] {
        part != nullptr ? thread.Run(*part) : void(thread.RunInSequence(step));
      });
    }
    group.Join(poll_);
    return ShouldStop(step);
  }

  bool ShouldStop(const ExecutionStep& step) {
    if (!step.has_should_stop_blob()) return false;
    const BlobAccess access = {.reads = {step.should_stop_blob()}};
    const CriticalGuard guard(state_.locks, access, poll_);
    const Blob* blob = environment_.blobs->Find(step.should_stop_blob());
    return blob != nullptr && blob->tensor().dtype() != DType::kUndefined &&
           ReadFlag(blob->tensor(), step.should_stop_blob());
  }

  // A net is made when it is first run, since an earlier one may make its inputs.
  void RunNet(const std::string& name) try {
    PlanState::Entry& entry = state_.nets.at(name);
    std::optional<Net>& net = nets_[name];
    if (!net) {
      const BlobAccess making_blobs = {.exclusive = true};
      const CriticalGuard guard(state_.locks, making_blobs, poll_);
      net.emplace(*entry.def, environment_);
    }
    CriticalGuard guard(state_.locks, entry.access, poll_);
    const OfferedLock offered(
        OfferedLock::Outer::kReleased, [&] { guard.Unlock(); }, [&] { guard.Lock(); });
    const Stopwatch stopwatch;
    net->Run();
    entry.ms += stopwatch.Elapsed();
    ++entry.runs;
  } catch (const Cancelled&) {
    throw;
  } catch (const Error& error) {
    Fail("in net '{}', {}", name, error.what());
  }

  PlanState& state_;
  std::optional<Environment> own_;
  Environment& environment_;
  const std::function<void()> poll_ = [this] { environment_.ThrowIfCancelled(); };
  std::map<std::string, std::optional<Net>> nets_;
  std::map<std::pair<const ExecutionStep*, int>, std::unique_ptr<PlanThread>> children_;
};

}  // namespace

std::map<std::string, NetTime> RunPlan(const PlanDef& plan, Environment& environment) {
  const LibraryCall call;
  PlanState state(plan, environment);
  const ScopedPausableLocks pausable(&state.locks);
  PlanThread thread(state, environment);
  for (const ExecutionStep& step : plan.execution_step()) thread.Run(step);
  std::map<std::string, NetTime> times;
  for (const auto& [name, entry] : state.nets) times[name] = {entry.runs, entry.ms};
  return times;
}

std::shared_ptr<void> PausePlan() {
  struct Pause {
    explicit Pause(BlobLocks& locks) : guard(locks, everything, Safepoint) {}
    const BlobAccess everything = {.exclusive = true};
    CriticalGuard guard;
  };
  return pausable_locks != nullptr ? std::make_shared<Pause>(*pausable_locks) : nullptr;
}

}  // namespace doppio::internal
