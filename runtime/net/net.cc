#include "doppio/runtime/net/net.h"

#include <deque>

#include "doppio/base/lists.h"
#include "doppio/base/log.h"
#include "doppio/runtime/cpu/threads.h"
#include "doppio/runtime/net/dataflow.h"
#include "doppio/runtime/net/placement.h"

namespace doppio::internal {
namespace {

// An operator's own seed fixes its numbers wherever it stands. A net's seed is varied by
// position, or else all layers of one shape would start with the same weights.
uint64_t SeedOf(const NetDef& net, int index, Environment& environment) {
  const DeviceOption& own = net.op(index).device_option();
  if (own.has_random_seed()) return own.random_seed();
  if (!net.device_option().has_random_seed()) return environment.next_seed++;
  return uint64_t{net.device_option().random_seed()} | static_cast<uint64_t>(index + 1) << 32;
}

bool AllowsTf32(const NetDef& net) {
  return std::any_of(net.arg().begin(), net.arg().end(), [](const Argument& arg) {
    return arg.name() == "allow_tf32" && arg.i() != 0;
  });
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
    const ParsedOp& op = ops.emplace_back(def.op(i), i, environment.registry);
    for (const std::string& warning : op.warnings()) WarnOnce(warning, environment);
    op.Blamed([&] { RequireAvailable(DeviceOf(def.op(i), def)); });
    for (const Argument& arg : def.op(i).arg()) {
      try {
        if (arg.has_n() && op.acts()) Parse(arg.n(), environment);
      } catch (const OperatorError& error) {
        op.Fail(fmt::format("in {}: {}", arg.name(), error.what()));
      }
    }
  }
  return ops;
}

std::vector<ParsedOp> ParseAndCheck(const NetDef& def, Environment& environment) {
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
    if (!op.acts()) continue;
    const Names& more = nested.emplace_back(NestedBlobs(def.op(&op - ops.data()))).outputs;
    written.insert(more.begin(), more.end());
  }
  for (const std::string& output : def.external_output()) {
    if (!exists(output)) Fail("output {}", missing(output));
  }
  return ops;
}

}  // namespace

Environment Environment::Beside(std::shared_ptr<BlobTable> table) {
  return {.registry = registry,
          .blobs = std::move(table),
          .threads = threads,
          .cancelled = cancelled,
          .next_seed = MixBits(next_seed++),
          .warned = warned,
          .files = files};
}

bool ReadFlag(const Tensor& flag, std::string_view name) {
  Require(flag.dtype() != DType::kUndefined, "'{}' has no value yet", name);
  Require(flag.dtype() == DType::kBool && flag.shape().elements() == 1,
          "'{}' is {}, but must be one bool", name, flag.spec());
  return flag.device().is_cuda() ? flag.To({}).values<bool>()[0] : flag.values<bool>()[0];
}

std::vector<Origin> OriginsOf(const NetDef& def, Environment& environment) {
  std::vector<Origin> origins(def.op_size());
  for (int i = 0; i < def.op_size(); ++i) origins[i] = {i, SeedOf(def, i, environment)};
  return origins;
}

void CheckNet(const NetDef& def, Environment& environment) { ParseAndCheck(def, environment); }

Net::Net(const NetDef& def, Environment& environment)
    : name_(def.name()), environment_(environment), allow_tf32_(AllowsTf32(def)) {
  std::vector<ParsedOp> ops = ParseAndCheck(def, environment);
  AddSteps(def, std::move(ops), OriginsOf(def, environment));
  if (!WantsBranchesAtOnce(def)) return;
  graph_.emplace(def, steps_, *environment.blobs);
  most_workers_ = std::max(def.num_workers(), 0);
  // A GPU has one stream for the net, so its steps keep their order.
  const auto on_gpu = [](const Step& step) { return step.device().is_cuda(); };
  if (graph_->branches() && std::none_of(steps_.begin(), steps_.end(), on_gpu))
    dag_.emplace(*graph_, steps_);
}

Net::Net(const NetDef& def, std::span<const Origin> origins, Environment& environment)
    : name_(def.name()), environment_(environment), allow_tf32_(AllowsTf32(def)) {
  std::vector<ParsedOp> ops;
  ops.reserve(def.op_size());
  for (int i = 0; i < def.op_size(); ++i)
    ops.emplace_back(def.op(i), origins[i].index, environment.registry);
  AddSteps(def, std::move(ops), origins);
}

void Net::AddSteps(const NetDef& def, std::vector<ParsedOp> ops, std::span<const Origin> origins) {
  steps_.reserve(ops.size());
  for (int i = 0; i < def.op_size(); ++i) {
    const OperatorDef& op = def.op(i);
    steps_.emplace_back(std::move(ops[i]), DeviceOf(op, def), origins[i].seed, *environment_.blobs,
                        origins[i].names);
    for (const std::string& name : NestedBlobs(op).outputs) {
      if (!origins[i].names) environment_.blobs->FindOrAdd(name);
    }
    is_gradient_.push_back(IsGradientOperator(op));
  }
  for (const std::string& name : OverwrittenInputs(def)) {
    if (Blob* blob = environment_.blobs->Find(name)) overwritten_inputs_.push_back(blob);
  }
}

int Net::workers() const {
  if (!dag_) return 1;
  const int threads = ScopedThreads(environment_.threads).count();
  return most_workers_ > 0 ? std::min(most_workers_, threads) : threads;
}

template <class RunAll>
void Net::RunWith(const RunAll& run_all) {
  const ScopedThreads threads(environment_.threads);
  RunContext context = {{threads.count()},    allow_tf32_,          *environment_.blobs,
                        environment_.scratch, environment_.mirrors, streams_,
                        environment_};
  has_run_ = false;
  try {
    run_all(context);
  } catch (...) {
    streams_.Finish();  // A fault on the GPU came first, and is the better explanation.
    throw;
  }
  streams_.Finish();
  has_run_ = true;
}

template <class RunStep>
void Net::RunSteps(const RunStep& run_step) {
  RunWith([&](RunContext& context) {
    for (Step& step : steps_) {
      environment_.ThrowIfCancelled();
      run_step(step, context);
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

StepLabel Net::LabelOf(size_t step) const {
  if (!labels_.empty()) return labels_[step];
  return {std::string(steps_[step].op().entry().name), steps_[step].op().label()};
}

}  // namespace doppio::internal
