#include "doppio/runtime/net/net.h"

#include <deque>
#include <unordered_set>

#include "doppio/base/lists.h"
#include "doppio/base/log.h"
#include "doppio/runtime/cpu/threads.h"
#include "doppio/runtime/net/dataflow.h"
#include "doppio/runtime/net/fork_and_exit.h"
#include "doppio/runtime/net/host_steps.h"
#include "doppio/runtime/net/missing_operators.h"
#include "doppio/runtime/net/placement.h"
#include "doppio/runtime/net/random_seed.h"
#include "doppio/runtime/net/step_listener.h"
#include "doppio/runtime/op/step_net.h"

namespace doppio::internal {
namespace {

// An operator's own seed fixes its numbers wherever it stands. A net's seed is varied by
// position, or else all layers of one shape would start with the same weights.
std::optional<uint64_t> SeedOf(const NetDef& net, int index, Environment& environment) {
  const DeviceOption& own = net.op(index).device_option();
  if (own.has_random_seed()) return own.random_seed();
  if (!net.device_option().has_random_seed()) return environment.TakeSeed();
  return uint64_t{net.device_option().random_seed()} | static_cast<uint64_t>(index + 1) << 32;
}

bool AllowsTf32(const NetDef& net) {
  return std::ranges::any_of(
      net.arg(), [](const Argument& arg) { return arg.name() == "allow_tf32" && arg.i() != 0; });
}

bool WantsBranchesAtOnce(const NetDef& net) {
  constexpr std::string_view kTypes[] = {"dag", "async_scheduling", "async_dag", "prof_dag",
                                         "parallel"};
  return Contains(kTypes, net.type());
}

void WarnOnce(const std::string& warning, Environment& environment) {
  constexpr size_t kMaxWarnings = 1000;
  if (environment.warned.size() < kMaxWarnings && environment.warned.insert(warning).second) {
    Warn(warning);
  }
}

std::vector<ParsedOp> Parse(const NetDef& def, Environment& environment) {
  std::vector<ParsedOp> ops;
  ops.reserve(def.op_size());
  for (int i = 0; i < def.op_size(); ++i) {
    Safepoint();
    const ParsedOp& op = ops.emplace_back(def.op(i), i, environment.registry);
    for (const std::string& warning : op.warnings()) WarnOnce(warning, environment);
    op.WithErrorContext([&] { RequireAvailable(DeviceOf(def.op(i), def)); });
    for (const Argument& arg : def.op(i).arg()) {
      try {
        if (!op.is_workspace_op() || arg.name() == kBackwardStepNet) continue;
        if (arg.has_n()) Parse(arg.n(), environment);
      } catch (const OperatorError& error) {
        op.Fail(fmt::format("in {}: {}", arg.name(), error.what()));
      }
    }
  }
  return ops;
}

std::vector<ParsedOp> ParseAndCheck(const NetDef& def, Environment& environment) {
  RefuseMissingOperators({&def}, environment.registry);
  std::vector<ParsedOp> ops = Parse(def, environment);
  std::deque<BlobNames> nested;
  NameSet<std::string_view> written;
  const auto exists = [&](const std::string& blob) {
    return written.contains(blob) || environment.blobs->Find(blob) != nullptr;
  };
  const auto missing = [&](const std::string& blob) {
    return environment.blobs->MissingMessage(blob, {written.begin(), written.end()});
  };
  for (const ParsedOp& op : ops) {
    for (const std::string& input : op.inputs()) {
      if (!exists(input)) op.Fail("input " + missing(input));
    }
    written.insert(op.outputs().begin(), op.outputs().end());
    if (!op.is_workspace_op()) continue;
    const Names& more = nested.emplace_back(NestedBlobs(def.op(&op - ops.data()))).outputs;
    written.insert(more.begin(), more.end());
  }
  for (const std::string& output : def.external_output()) {
    if (!exists(output)) Fail("output {}", missing(output));
  }
  return ops;
}

}  // namespace

std::optional<uint64_t> Environment::TakeSeed() {
  return next_seed ? std::optional((*next_seed)++) : std::nullopt;
}

Environment Environment::WithBlobs(std::shared_ptr<BlobTable> table) {
  std::optional<uint64_t> seed = TakeSeed();
  if (seed) seed = MixBits(*seed);
  return {.registry = registry,
          .blobs = std::move(table),
          .threads = threads,
          .cancelled = cancelled,
          .next_seed = seed,
          .warned = warned,
          .files = files,
          .precision = precision};
}

bool ReadFlag(const Tensor& flag, std::string_view name) {
  Require(flag.dtype() != DType::kUndefined, "'{}' has no value yet", name);
  Require(flag.dtype() == DType::kBool && flag.shape().elements() == 1,
          "'{}' is {}, but must be one bool", name, flag.spec());
  return flag.device().is_cuda() ? flag.To({}).values<bool>()[0] : flag.values<bool>()[0];
}

std::vector<SourceOp> SourceOpsOf(const NetDef& def, Environment& environment) {
  std::vector<SourceOp> sources(def.op_size());
  for (int i = 0; i < def.op_size(); ++i) sources[i] = {i, SeedOf(def, i, environment)};
  return sources;
}

void CheckNet(const NetDef& def, Environment& environment) { ParseAndCheck(def, environment); }

Net::Net(const NetDef& def, Environment& environment)
    : name_(def.name()), environment_(environment), allow_tf32_(AllowsTf32(def)) {
  std::vector<ParsedOp> ops = ParseAndCheck(def, environment);
  AddSteps(def, std::move(ops), SourceOpsOf(def, environment));
  AllowShapeArithmetic(steps_, overwritten_inputs_);
  if (!WantsBranchesAtOnce(def)) return;
  graph_.emplace(def, steps_, *environment.blobs);
  max_workers_ = std::max(def.num_workers(), 0);
  // A GPU has one stream for the net, so its steps keep their order.
  const auto on_gpu = [](const Step& step) { return step.device().is_cuda(); };
  if (graph_->branches() && std::ranges::none_of(steps_, on_gpu)) dag_.emplace(*graph_, steps_);
  critical_ |= dag_.has_value();
}

Net::Net(const NetDef& def, std::span<const SourceOp> sources, Environment& environment)
    : name_(def.name()), environment_(environment), allow_tf32_(AllowsTf32(def)) {
  std::vector<ParsedOp> ops;
  ops.reserve(def.op_size());
  for (int i = 0; i < def.op_size(); ++i)
    ops.emplace_back(def.op(i), sources[i].index, environment.registry);
  AddSteps(def, std::move(ops), sources);
}

void Net::AddSteps(const NetDef& def, std::vector<ParsedOp> ops,
                   std::span<const SourceOp> sources) {
  steps_.reserve(ops.size());
  for (int i = 0; i < def.op_size(); ++i) {
    const OperatorDef& op = def.op(i);
    steps_.emplace_back(std::move(ops[i]), DeviceOf(op, def), *environment_.blobs,
                        sources[i].names);
    for (const std::string& name : NestedBlobs(op).outputs) {
      if (!sources[i].names) environment_.blobs->FindOrAdd(name);
    }
    is_gradient_.push_back(IsGradientOperator(op));
  }
  SeedSteps(sources);
  FindUpdates(def);
}

// Given one seed, the ranks of a job fill the same weights. But each has its own dropout masks, and
// its own noise in a forward pass that it trains on.
void Net::SeedSteps(std::span<const SourceOp> sources) {
  const size_t backward_end =
      is_gradient_.rend() - std::find(is_gradient_.rbegin(), is_gradient_.rend(), true);
  for (size_t i = 0; i < steps_.size(); ++i) {
    const ParsedOp& op = steps_[i].op();
    if (op.pure() || (op.is_workspace_op() && !op.instance().Draws())) continue;
    const bool draws_a_mask = op.entry().pure;  // It is only random while it trains.
    const uint64_t rank = draws_a_mask || i < backward_end ? MixBits(LaunchedRank()) : 0;
    if (sources[i].seed) {
      steps_[i].Seed(*sources[i].seed ^ rank);
    } else {
      unseeded_.emplace_back(&steps_[i], sources[i].index ^ rank);
    }
  }
}

void Net::FindUpdates(const NetDef& def) {
  for (const std::string& name : OverwrittenInputs(def)) {
    if (Blob* blob = environment_.blobs->Find(name)) overwritten_inputs_.push_back(blob);
  }
  critical_ = !overwritten_inputs_.empty();
  const std::unordered_set<const Blob*> state(overwritten_inputs_.begin(),
                                              overwritten_inputs_.end());
  for (Step& step : steps_) {
    if (!step.device().is_cuda()) continue;
    critical_ = true;  // Its work is still queued when the next step begins.
    // What runs on the CPU waits when it reads a result of the GPU's. Iter reads none.
    if (!step.op().entry().has_cuda) continue;
    if (std::ranges::any_of(step.outputs(), [&](const Blob* blob) { return state.contains(blob); }))
      step.AwaitChecksFirst();
  }
}

int Net::workers() const {
  if (!dag_) return 1;
  const int threads = ScopedThreads(environment_.threads).count();
  return max_workers_ > 0 ? std::min(max_workers_, threads) : threads;
}

void Net::BeginRun() {
  Require(running_thread_ != ThisThreadId(), "the net '{}' is already running", name_);
  Require(running_thread_ == 0 || WasLostInFork(running_thread_),
          "the net '{}' is waiting on another thread; give each thread a net of its own", name_);
  // A fork has left a run behind, whose workers may have held the Dag's locks.
  if (running_thread_ != 0 && dag_) dag_.emplace(*graph_, steps_);
  if (!unseeded_.empty()) {
    const uint64_t seed = NextProcessSeed();
    for (const auto& [step, salt] : unseeded_) step->Seed(seed ^ salt);
  }
  running_thread_ = ThisThreadId();
}

RunContext Net::NewContext(int threads) {
  const CpuDevice cpu = {threads, environment_.reuses_packing};
  return {
      cpu,      allow_tf32_, *environment_.blobs, environment_.scratch, environment_.device_copies,
      streams_, environment_};
}

template <class RunAll>
void Net::RunWith(const RunAll& run_all) {
  const LibraryCall call;
  Safepoint();
  const CriticalRegion region(critical_ || InCriticalRegion());
  const ScopedThreads threads(environment_.threads);
  RunContext context = NewContext(threads.count());
  BeginRun();
  has_run_ = false;
  try {
    run_all(context);
  } catch (...) {
    running_thread_ = 0;
    streams_.Finish();  // A fault on the GPU came first, and is the better explanation.
    throw;
  }
  running_thread_ = 0;
  streams_.Finish();
  has_run_ = true;
  RenewExitHandler();
}

template <class RunStep>
void Net::RunSteps(const RunStep& run_step) {
  RunWith([&](RunContext& context) {
    StepListener* const listener = step_listener;
    for (auto step = steps_.begin(); step != steps_.end(); ++step) {
      if (steps_.end() - step > 2) step[2].Prefetch();
      environment_.ThrowIfCancelled();
      if (listener != nullptr) [[unlikely]]
        listener->BeforeStep(*this, step - steps_.begin());
      run_step(*step, context);
      if (listener != nullptr) [[unlikely]]
        listener->AfterStep(*this, step - steps_.begin());
    }
  });
}

void Net::Run() {
  if (workers() > 1) return RunTimed({});
  RunSteps([](Step& step, RunContext& context) { step.Run(context, [] {}); });
}

void Net::RunTimed(std::span<StepTime> times) {
  if (const int count = workers(); count > 1)
    return RunWith([&](RunContext& context) { dag_->Run(context, count, times); });
  StepTimer timer(times, streams_);
  RunSteps([&](Step& step, RunContext& context) {
    timer.Start(step);
    step.Run(context, [&] { timer.InputsReady(step); });
    timer.Stop();
  });
  timer.ReadGpuClocks();
}

void Net::RunInspected(const std::function<void(size_t, bool)>& inspect) {
  RunSteps([&](Step& step, RunContext& context) {
    const size_t index = &step - steps_.data();
    inspect(index, false);
    step.Run(context, [] {});
    streams_.Wait();
    inspect(index, true);
  });
}

// It has no safepoint and asks no callback, since the application's code may call CUDA.
CapturedSteps Net::Capture(Device gpu) {
  const ScopedThreads threads(environment_.threads);
  RunContext context = NewContext(threads.count());
  return streams_.Capture(gpu, [&] {
    for (Step& step : steps_) step.Run(context, [] {});
  });
}

StepLabel Net::LabelOf(size_t step) const {
  if (!labels_.empty()) return labels_[step];
  return {std::string(steps_[step].op().entry().name), steps_[step].op().label()};
}

}  // namespace doppio::internal
