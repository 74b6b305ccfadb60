// Internal: the sequential executor.
#pragma once

#include <functional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "doppio/base/file_policy.h"
#include "doppio/runtime/net/step_timer.h"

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
  // Each operator that the net does not seed takes the next number.
  uint64_t next_seed = 0;
  std::set<std::string> warned;
  std::map<Device, Memory> scratch;
  Mirrors mirrors;
  FilePolicy files;

  // One with the same settings, seeds of its own, and these blobs.
  Environment Beside(std::shared_ptr<BlobTable> table);
};

// What an operator of an optimised net takes over from the user's.
struct Origin {
  int index;
  uint64_t seed;
  // Only of an action, which may know its blobs by name.
  std::shared_ptr<const BlobNames> names;
};

// Takes seeds from the environment.
std::vector<Origin> OriginsOf(const NetDef& def, Environment& environment);

// Checks all that can be checked without shapes.
void CheckNet(const NetDef& def, Environment& environment);

// The value of a blob of one bool, such as a condition.
bool ReadFlag(const Tensor& flag, std::string_view name);

// What a profile calls a step.
struct StepLabel {
  std::string type;
  std::string name;
  std::optional<std::vector<int>> holds;
};

class Net {
 public:
  // As CheckNet. If it throws, no blob has been created.
  Net(const NetDef& def, Environment& environment);

  // For operators that stand for those of a net that has been checked.
  Net(const NetDef& def, std::span<const Origin> origins, Environment& environment);

  // Its work on GPUs is complete afterwards, unless it follows the application's stream.
  void Run();

  // Also writes each step's times. The net must have run before.
  void RunTimed(std::span<StepTime> times);

  // Calls `inspect(step, after)` before and after each step, with no work pending on any GPU.
  void RunInspected(const std::function<void(size_t step, bool after)>& inspect);

  bool has_run() const { return has_run_; }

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
  void AddSteps(const NetDef& def, std::vector<ParsedOp> ops, std::span<const Origin> origins);

  template <class RunStep>
  void RunSteps(const RunStep& run_step);

  std::string name_;
  Environment& environment_;
  bool allow_tf32_;
  bool has_run_ = false;
  Streams streams_;
  std::vector<Step> steps_;
  std::vector<StepLabel> labels_;
  std::vector<bool> is_gradient_;
  std::vector<Blob*> overwritten_inputs_;
};

}  // namespace doppio::internal
