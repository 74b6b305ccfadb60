#include "doppio/runtime/net/net.h"

#include <unordered_set>

#include "doppio/base/log.h"
#include "doppio/runtime/cpu/threads.h"
#include "doppio/runtime/net/dataflow.h"
#include "doppio/runtime/profile/timing.h"

namespace doppio::internal {
namespace {

Device DeviceOf(const OperatorDef& op, const NetDef& net) {
  const DeviceOption& option =
      op.device_option().has_device_type() ? op.device_option() : net.device_option();
  switch (option.device_type()) {
    case PROTO_CPU:
    case PROTO_MKLDNN:  // These two were Caffe2's ways to oneDNN on the CPU.
    case PROTO_IDEEP:
      return {};
    case PROTO_CUDA:
      return {DeviceType::kCuda, option.device_id()};
    default:
      Fail(
          "device_type {} is not supported; clear the device_option (benchmark_net --device=cpu) "
          "to run on the CPU",
          option.device_type());
  }
}

// An operator's own seed fixes its numbers wherever it stands. A net's seed is varied by
// position, or else all layers of one shape would start with the same weights.
uint64_t SeedOf(const NetDef& net, int index, Environment& environment) {
  const DeviceOption& own = net.op(index).device_option();
  if (own.has_random_seed()) return own.random_seed();
  if (!net.device_option().has_random_seed()) return environment.next_seed++;
  return uint64_t{net.device_option().random_seed()} | static_cast<uint64_t>(index + 1) << 32;
}

void WarnOnce(const std::string& warning, Environment& environment) {
  constexpr size_t kMaxWarnings = 1000;
  if (environment.warned.size() < kMaxWarnings && environment.warned.insert(warning).second) {
    Warn(warning);
  }
}

std::vector<ParsedOp> ParseAndCheck(const NetDef& def, Environment& environment) {
  std::vector<ParsedOp> ops;
  ops.reserve(def.op_size());
  for (int i = 0; i < def.op_size(); ++i) {
    const ParsedOp& op = ops.emplace_back(def.op(i), i, environment.registry);
    for (const std::string& warning : op.warnings()) WarnOnce(warning, environment);
    op.Blamed([&] { RequireAvailable(DeviceOf(def.op(i), def)); });
  }

  std::unordered_set<std::string_view> written;
  const auto exists = [&](const std::string& blob) {
    return written.contains(blob) || environment.blobs->Find(blob) != nullptr;
  };
  for (const ParsedOp& op : ops) {
    for (const std::string& input : op.inputs()) {
      if (!exists(input)) op.Fail("input " + environment.blobs->MissingMessage(input, written));
    }
    written.insert(op.outputs().begin(), op.outputs().end());
  }
  for (const std::string& output : def.external_output()) {
    if (!exists(output)) Fail("output {}", environment.blobs->MissingMessage(output, written));
  }
  return ops;
}

}  // namespace

Net::Net(const NetDef& def, Environment& environment)
    : name_(def.name()), environment_(environment) {
  std::vector<ParsedOp> ops = ParseAndCheck(def, environment);
  steps_.reserve(ops.size());
  for (int i = 0; i < def.op_size(); ++i) {
    const OperatorDef& op = def.op(i);
    steps_.emplace_back(std::move(ops[i]), DeviceOf(op, def), SeedOf(def, i, environment),
                        *environment.blobs);
    // Nets written by hand rarely set the flag.
    is_gradient_.push_back(op.is_gradient_op() || op.type().ends_with("Gradient"));
  }
  for (const std::string& name : OverwrittenInputs(def)) {
    overwritten_inputs_.push_back(environment.blobs->Find(name));
  }
}

template <class AfterStep>
void Net::RunSteps(const AfterStep& after_step) {
  const ScopedThreads threads(environment_.threads);
  RunContext context = {{threads.count()}, *environment_.blobs, environment_.scratch};
  const std::function<bool()>& cancelled = environment_.cancelled;
  for (Step& step : steps_) {
    if (cancelled && cancelled()) throw Cancelled("the run was cancelled");
    step.Run(context);
    after_step();
  }
}

void Net::Run() {
  RunSteps([] {});
}

// One reading of the clock ends a step and starts the next, so that the times add up.
void Net::RunTimed(std::span<double> step_ms) {
  auto next = step_ms.begin();
  Stopwatch stopwatch;
  RunSteps([&] { *next++ = stopwatch.Lap(); });
}

}  // namespace doppio::internal
