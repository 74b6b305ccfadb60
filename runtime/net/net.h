// Internal: the executor. A Net is a NetDef whose operators have each been parsed and bound to
// their blobs, which makes them Steps. It runs them in sequence or through its Dag, in the
// Environment of its workspace.
#pragma once

#include <functional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "doppio/base/file_policy.h"
#include "doppio/base/safepoint.h"
#include "doppio/runtime/mpi/communicator.h"
#include "doppio/runtime/net/dag.h"
#include "doppio/runtime/net/precision.h"

namespace doppio {
class NetDef;
}

namespace doppio::internal {

// What the nets of one workspace have in common.
struct Environment {
  const Registry& registry;
  std::shared_ptr<BlobTable> blobs;
  int threads = 0;
  std::function<bool()> cancelled;
  // Each operator that its net does not seed takes the next number. Without one, such operators
  // follow the process's seed.
  std::optional<uint64_t> next_seed;
  std::set<std::string> warned;
  std::map<Device, Memory> scratch;
  DeviceCopies device_copies;
  FilePolicy files;
  // For a Dag's workers, from the second on.
  std::deque<std::map<Device, Memory>> workers_scratch;
  Communicator communicator;
  bool reuses_packing = true;  // For CpuDevice.
  PrecisionOptions precision;  // For the compiler.

  // Also a safepoint.
  void ThrowIfCancelled() const {
    Safepoint();
    if (cancelled && cancelled()) throw Cancelled("the run was cancelled");
  }

  // Takes `next_seed`, if there is one.
  std::optional<uint64_t> TakeSeed();

  // A copy of the settings, with seeds of its own and other blobs.
  Environment WithBlobs(std::shared_ptr<BlobTable> table);
};

// An operator of the user's net, as far as the compiled operator that replaces it needs to know.
struct SourceOp {
  int index;
  std::optional<uint64_t> seed;  // Nothing for a new one from the process at each run.
  // Only of a workspace op, which may refer to its blobs by name.
  std::shared_ptr<const BlobNames> names;
};

// Takes seeds from the environment.
std::vector<SourceOp> SourceOpsOf(const NetDef& def, Environment& environment);

// Checks all that can be checked without shapes.
void CheckNet(const NetDef& def, Environment& environment);

// The value of a blob of one bool, such as a condition.
bool ReadFlag(const Tensor& flag, std::string_view name);

// What a profile calls a step.
struct StepLabel {
  std::string type;
  std::string name;
  std::optional<std::vector<int>> source_positions;  // Only in a compiled net.
  // The names that those operators have, each once. An ONNX model's are those of its nodes.
  std::vector<std::string> source_names;
};

class Net {
 public:
  // As CheckNet. If it throws, no blob has been created.
  Net(const NetDef& def, Environment& environment);

  // For operators that stand for those of a net that has been checked. They run in sequence.
  Net(const NetDef& def, std::span<const SourceOp> sources, Environment& environment);

  // Its work on GPUs is complete afterwards, unless it follows the application's stream.
  void Run();

  // Also writes each step's times. The net must have run before.
  void RunTimed(std::span<StepTime> times);

  // Calls `inspect(step, after)` before and after each step, with no work pending on any GPU.
  void RunInspected(const std::function<void(size_t step, bool after)>& inspect);

  // Records a run, without running it. The net must have just run on the same shapes, and each step
  // must only queue work on `gpu`, or else have nothing to do.
  CapturedSteps Capture(Device gpu);

  // Null unless the net's type asks for branches to run at once.
  const TaskGraph* graph() const { return graph_ ? &*graph_ : nullptr; }
  // How many steps a run may have in progress.
  int workers() const;

  bool has_run() const { return has_run_; }
  bool allow_tf32() const { return allow_tf32_; }

  StepLabel LabelOf(size_t step) const;
  // One for each step.
  void Relabel(std::vector<StepLabel> labels) { labels_ = std::move(labels); }

  Streams& streams() { return streams_; }

  const std::string& name() const { return name_; }
  Environment& environment() const { return environment_; }
  std::span<Step> steps() { return steps_; }

  // Whether a step belongs to a backward pass.
  bool IsGradient(size_t step) const { return is_gradient_[step]; }

  // The blobs that a run reads and then overwrites.
  std::span<Blob* const> overwritten_inputs() const { return overwritten_inputs_; }

 private:
  void AddSteps(const NetDef& def, std::vector<ParsedOp> ops, std::span<const SourceOp> sources);
  void SeedSteps(std::span<const SourceOp> sources);
  void FindUpdates(const NetDef& def);
  void BeginRun();
  RunContext NewContext(int threads);

  template <class RunAll>
  void RunWith(const RunAll& run_all);
  template <class RunStep>
  void RunSteps(const RunStep& run_step);

  std::string name_;
  Environment& environment_;
  bool allow_tf32_;
  bool has_run_ = false;
  // Whether its blobs are inconsistent during a run, so that a fork or a signal handler must wait.
  bool critical_ = false;
  uint64_t running_thread_ = 0;
  Streams streams_;
  std::vector<Step> steps_;
  std::vector<StepLabel> labels_;
  std::vector<bool> is_gradient_;
  std::vector<Blob*> overwritten_inputs_;
  // The random steps that follow the process's seed, and what each mixes into it.
  std::vector<std::pair<Step*, uint64_t>> unseeded_;
  std::optional<TaskGraph> graph_;
  std::optional<Dag> dag_;
  int max_workers_ = 0;  // 0 for one on each thread.
};

}  // namespace doppio::internal
