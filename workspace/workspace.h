// The header to start from. A Workspace holds named values (blobs) and the nets that run on them:
//
//   doppio::Workspace workspace;
//   workspace.RunNetOnce(doppio::ReadNet("init_net.pb"));
//   workspace.FeedBlob("data", doppio::Tensor::Of<float>({1, 2}, {3, 4}));
//   const doppio::NetDef net = doppio::ReadNet("predict_net.pb");
//   workspace.CreateNet(net);
//   workspace.RunNet(net.name());
//   const doppio::Tensor result = workspace.FetchBlob("prob");
//
// Errors: bad input throws doppio::Error, and the workspace stays usable. When a run fails, the
// operators before the failing one have run, and that one's outputs are unspecified. In a "dag"
// net only those that it depends on are sure to have run. A GPU reports a bad value late, so there
// the later operators' outputs are unspecified too, but no weight there is updated.
//
// Devices: a blob lives where it was last fed or written, and is copied to any other device that
// reads it. A call returns when its work on GPUs is complete.
//
// Threads: one at a time may use a workspace. Different workspaces are independent, except that a
// parent must not be changed, by itself or by a child, while another thread uses a child. The
// process may fork or exit during a call: see docs/embedding.md.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "doppio/base/error.h"
#include "doppio/proto/io.h"
#include "doppio/runtime/net/random_seed.h"
#include "doppio/runtime/profile/observer.h"
#include "doppio/runtime/tensor/memory_limit.h"
#include "doppio/runtime/tensor/view.h"
#include "doppio/workspace/gradients.h"
#include "doppio/workspace/roofline.h"

namespace doppio {

class Workspace;

namespace internal {
struct Environment;
Environment& EnvironmentOf(Workspace& workspace);
}  // namespace internal

class Workspace {
 public:
  Workspace();
  // A workspace that was moved from can only be assigned to or destroyed.
  Workspace(Workspace&&) noexcept;
  Workspace& operator=(Workspace&&) noexcept;
  ~Workspace();

  // A workspace that sees this one's blobs and keeps them alive. As in Caffe2, writing to one of
  // those names writes the parent's blob; new names and all nets are the child's own. It starts
  // with this one's thread count and rules for files.
  Workspace CreateChild();

  // Creates or replaces a blob. The first form copies into the memory that the blob already has.
  void FeedBlob(std::string_view name, const Tensor& value);
  void FeedBlob(std::string_view name, Tensor&& value);
  // The same, on `device` instead of the value's own. Strings and objects stay on the CPU.
  void FeedBlob(std::string_view name, const Tensor& value, Device device);

  // Creates or replaces a blob over the application's memory, with no copy. Nets read it there, so
  // the application may change it between calls, and write it there. The memory must last until the
  // blob is fed, loaded or cleared, or an operator gives it another type, shape or device. It must
  // not overlap another blob's. A bound weight is packed again at every run.
  void BindBlob(std::string_view name, const MutableTensorView& memory);

  // Makes a blob with no value, if there is none, so that a net can be created before it is fed.
  void CreateBlob(std::string_view name);

  // Frees a blob's memory, and leaves it with no value.
  void ClearBlob(std::string_view name);

  // A copy on the CPU or on `device`, which no later run changes. Throws if the blob is missing or
  // has no value yet.
  Tensor FetchBlob(std::string_view name, Device device = {}) const;

  // As FetchBlob without the copy. Its values hold until the blob is next written.
  const Tensor& PeekBlob(std::string_view name, Device device = {}) const;

  // Where the blob lives.
  Device DeviceOf(std::string_view name) const;

  // Also true for the outputs of a net that has been created but not run.
  bool HasBlob(std::string_view name) const;

  // Sorted, with the parent's.
  std::vector<std::string> Blobs() const;

  // Prepares `net` to be run under its name. Its inputs must exist, but may change shape later.
  // Throws if the name is taken, unless `overwrite`.
  void CreateNet(const NetDef& net, bool overwrite = false);

  // Afterwards every blob that the net names can be fetched. Once the shapes have settled, a run
  // allocates no tensor memory.
  void RunNet(std::string_view name);

  void RunNetOnce(const NetDef& net);
  void RunOperatorOnce(const OperatorDef& op);

  // Runs the plan's steps, with nets of its own. Concurrent steps share this workspace's threads,
  // and take turns where one writes a blob that another uses.
  void RunPlan(const PlanDef& plan);

  // Times a created net. Inputs that the net overwrites are restored before each run, so the
  // blobs end up as after a single one.
  Profile BenchmarkNet(std::string_view name, const BenchmarkOptions& options = {});

  // The same, in turns with a net of `other`, which may be this workspace. The profile has the
  // comparison.
  Profile BenchmarkAgainst(std::string_view name, Workspace& other, std::string_view other_name,
                           const BenchmarkOptions& options = {});

  // Runs `net` once, and checks its outputs against a plain run on the CPU that changes no blob.
  Accuracy VerifyNet(const NetDef& net);

  // Lets `observer` time the later calls of RunNet for a created net. Null ends that.
  void Observe(std::string_view name, std::shared_ptr<Observer> observer);

  // The type and shape of each blob that `net` names, as they would be after a run, without
  // running. Inputs are taken from `given`, or else from this workspace. Blobs that depend on a
  // missing input, or on values that only a run would give, are left out, and so are those on which
  // the branches of an If disagree. Throws where any run would.
  std::map<std::string, TensorSpec> InferShapes(
      const NetDef& net, const std::map<std::string, TensorSpec>& given = {}) const;

  // The threads that a run may use, up to 1024. 0, the default, takes OMP_NUM_THREADS, or else the
  // cores that the process may use; docs/threads.md has the rule.
  void SetThreads(int threads);

  // The folder that the paths of Save and Load lead from, and that they cannot leave, even by a
  // link. At first it is the current one.
  void SetRootFolder(const std::string& folder);

  // Lets a net with `absolute_path: 1` read and write any file that the process can.
  void AllowAbsolutePaths(bool allow);

  // Seeds the random operators that are created from now on, unless their net has a random_seed.
  // Until then they follow the process's seed: see doppio::SetSeed.
  void SetSeed(uint64_t seed);

  // `cancelled` is asked before each operator. When it says true, the run throws Cancelled.
  void SetCancelCallback(std::function<bool()> cancelled);

 private:
  friend internal::Environment& internal::EnvironmentOf(Workspace& workspace);

  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace doppio
