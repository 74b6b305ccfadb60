#include "doppio/runtime/plan/plan.h"
#include "doppio/base/text.h"
#include "doppio/proto/io.h"
#include "doppio/runtime/cpu/threads.h"
#include "doppio/runtime/net/random_seed.h"
#include "doppio/runtime/plan/crew.h"
#include "doppio/runtime/plan/turns.h"
#include "doppio/runtime/profile/timing.h"

namespace doppio::internal {
namespace {

constexpr int64_t kMostThreads = 1024;

// What all the threads of a plan share.
class Program {
 public:
  struct Entry {
    const NetDef* def;
    Claim claim;
    std::atomic<int64_t> runs = 0;
    std::atomic<double> ms = 0;
  };

  Program(const PlanDef& plan, Environment& environment) {
    for (const NetDef& net : plan.network()) {
      const auto [entry, added] = nets.try_emplace(net.name());
      Require(added, "the plan has two nets named '{}'", net.name());
      entry->second.def = &net;
      Claim& claim = entry->second.claim;
      for (const OperatorDef& op : net.op()) {
        claim.reads.insert(op.input().begin(), op.input().end());
        claim.writes.insert(op.output().begin(), op.output().end());
        claim.alone |= environment.registry.Has(op.type()) &&
                       environment.registry.Find(op.type()).cpu == nullptr;
      }
    }
    for (const ExecutionStep& step : plan.execution_step()) {
      RequireShallow(step, 0);
      Check(step, *environment.blobs, 1);
    }
  }

  std::map<std::string, Entry> nets;
  Turns turns;

 private:
  static void RequireShallow(const ExecutionStep& step, int depth) {
    Require(depth <= kMaxNesting, "steps are nested more than {} deep", kMaxNesting);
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
        return net.second.claim.alone || net.second.claim.writes.contains(step.should_stop_blob());
      };
      Require(blobs.Find(step.should_stop_blob()) != nullptr ||
                  std::any_of(nets.begin(), nets.end(), may_write),
              "no net writes its should_stop_blob '{}'", step.should_stop_blob());
    }
    if (step.has_report_net()) RequireNet(step.report_net());
    for (const std::string& name : step.network()) RequireNet(name);
    threads *= std::max(step.num_concurrent_instances(), 1);
    if (step.concurrent_substeps() && threads <= kMostThreads)
      threads *= std::max(step.substep_size(), 1);
    Require(threads <= kMostThreads, "it would take more than {} threads", kMostThreads);
    for (const ExecutionStep& substep : step.substep()) Check(substep, blobs, threads);
  } catch (const Error& error) {
    Fail("step '{}': {}", step.name(), error.what());
  }
};

// The turns of the plan that this thread runs, unless it holds one of them.
thread_local Turns* pausable_turns = nullptr;

class ScopedPausableTurns {
 public:
  explicit ScopedPausableTurns(Turns* turns) : outer_(std::exchange(pausable_turns, turns)) {}
  ScopedPausableTurns(const ScopedPausableTurns&) = delete;
  ~ScopedPausableTurns() { pausable_turns = outer_; }

 private:
  Turns* outer_;
};

// A signal handler that paused the plan now would wait for its own thread, so handlers wait.
class CriticalTurn {
 public:
  CriticalTurn(Turns& turns, const Claim& claim, const std::function<void()>& poll)
      : turn_(turns, claim, poll) {}

 private:
  CriticalRegion region_;
  ScopedPausableTurns unpausable_{nullptr};
  Turns::Turn turn_;
};

// Runs steps on one thread. It has its own instance of each net, and its own scratch memory.
class Lane {
 public:
  Lane(Program& program, Environment& environment) : program_(program), environment_(environment) {}
  Lane(Program& program, Environment&& own)
      : program_(program), own_(std::move(own)), environment_(*own_) {}

  void Run(const ExecutionStep& step) {
    if (!step.create_workspace()) return RunReported(step);
    Lane(program_, environment_.Beside(std::make_shared<BlobTable>(environment_.blobs)))
        .RunReported(step);
  }

 private:
  // The lane for another thread of a step. It lasts, so that a loop makes each net once.
  Lane& Helper(const ExecutionStep& step, int number, int threads, const Crew& crew) {
    std::unique_ptr<Lane>& lane = helpers_[{&step, number}];
    if (!lane) {
      lane = std::make_unique<Lane>(program_, environment_.Beside(environment_.blobs));
      // Threads that shared the process's sequence would draw from it in any order.
      if (!lane->environment_.next_seed) lane->environment_.next_seed = NextProcessSeed();
    }
    lane->environment_.threads = threads;
    lane->environment_.cancelled = [&crew] { return crew.stopped(); };
    return *lane;
  }

  // A reporter also runs once at the end.
  void RunReported(const ExecutionStep& step) {
    Crew reporters;
    int count = 0;
    const auto report = [&](int64_t ms, const std::function<void(Lane&)>& work) {
      reporters.Start([&reporters, ms, work, &lane = Helper(step, --count, 1, reporters)] {
        while (reporters.Sleep(ms)) work(lane);
        if (!reporters.stopped()) work(lane);
      });
    };
    if (step.has_report_net())
      report(step.report_interval() * int64_t{1000},
             [&](Lane& lane) { lane.RunNet(step.report_net()); });
    for (const ExecutionStep& substep : step.substep()) {
      if (substep.has_run_every_ms())
        report(substep.run_every_ms(), [&](Lane& lane) { lane.Run(substep); });
    }
    const int64_t passes = !step.has_should_stop_blob()
                               ? (step.has_num_iter() ? step.num_iter() : 1)
                           : step.only_once() ? 1
                                              : std::numeric_limits<int64_t>::max();
    for (int64_t pass = 0; pass < passes && !reporters.stopped(); ++pass) {
      environment_.ThrowIfCancelled();
      const bool concurrent = step.num_concurrent_instances() > 1 ||
                              (step.concurrent_substeps() && step.substep_size() > 1);
      if (concurrent ? RunAtOnce(step) : RunInTurn(step)) break;
    }
    if (count != 0) reporters.Join(poll_);
  }

  // Both say whether the step is to stop.
  bool RunInTurn(const ExecutionStep& step) {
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

  bool RunAtOnce(const ExecutionStep& step) {
    const int parts = step.concurrent_substeps() ? std::max(step.substep_size(), 1) : 1;
    const int lanes = parts * std::max(step.num_concurrent_instances(), 1);
    const int threads = std::max(ScopedThreads(environment_.threads).count() / lanes, 1);
    Crew crew;
    for (int i = 0; i < lanes; ++i) {
      const ExecutionStep* part = parts > 1 ? &step.substep(i % parts) : nullptr;
      if (part != nullptr && part->has_run_every_ms()) continue;
      crew.Start([&step, part, &lane = Helper(step, i, threads, crew)] {
        part != nullptr ? lane.Run(*part) : void(lane.RunInTurn(step));
      });
    }
    crew.Join(poll_);
    return ShouldStop(step);
  }

  bool ShouldStop(const ExecutionStep& step) {
    if (!step.has_should_stop_blob()) return false;
    const Claim claim = {.reads = {step.should_stop_blob()}};
    const CriticalTurn turn(program_.turns, claim, poll_);
    const Blob* blob = environment_.blobs->Find(step.should_stop_blob());
    return blob != nullptr && blob->tensor().dtype() != DType::kUndefined &&
           ReadFlag(blob->tensor(), step.should_stop_blob());
  }

  // A net is made when it is first run, since an earlier one may make its inputs.
  void RunNet(const std::string& name) try {
    Program::Entry& entry = program_.nets.at(name);
    std::optional<Net>& net = nets_[name];
    if (!net) {
      const Claim making_blobs = {.alone = true};
      const CriticalTurn turn(program_.turns, making_blobs, poll_);
      net.emplace(*entry.def, environment_);
    }
    const CriticalTurn turn(program_.turns, entry.claim, poll_);
    const Stopwatch stopwatch;
    net->Run();
    entry.ms += stopwatch.Elapsed();
    ++entry.runs;
  } catch (const Cancelled&) {
    throw;
  } catch (const Error& error) {
    Fail("in net '{}', {}", name, error.what());
  }

  Program& program_;
  std::optional<Environment> own_;
  Environment& environment_;
  const std::function<void()> poll_ = [this] { environment_.ThrowIfCancelled(); };
  std::map<std::string, std::optional<Net>> nets_;
  std::map<std::pair<const ExecutionStep*, int>, std::unique_ptr<Lane>> helpers_;
};

}  // namespace

std::map<std::string, NetTime> RunPlan(const PlanDef& plan, Environment& environment) {
  const LibraryCall call;
  Program program(plan, environment);
  const ScopedPausableTurns pausable(&program.turns);
  Lane lane(program, environment);
  for (const ExecutionStep& step : plan.execution_step()) lane.Run(step);
  std::map<std::string, NetTime> times;
  for (const auto& [name, entry] : program.nets) times[name] = {entry.runs, entry.ms};
  return times;
}

std::shared_ptr<void> PausePlan() {
  struct Pause {
    explicit Pause(Turns& turns) : turn(turns, everything, Safepoint) {}
    const Claim everything = {.alone = true};
    CriticalTurn turn;
  };
  return pausable_turns != nullptr ? std::make_shared<Pause>(*pausable_turns) : nullptr;
}

}  // namespace doppio::internal
