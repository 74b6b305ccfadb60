// Internal: the compiled nets of a Predictor. Each call borrows one, so calls can run at once.
#pragma once

#include <list>
#include <mutex>

#include "doppio/base/robust_mutex.h"
#include "doppio/compiler/compiled_net.h"

namespace doppio::internal {

struct RunSettings {
  int threads = 0;
  std::function<bool()> cancelled;
  // Optional. Compiling may read the inputs' values, so it calls this first.
  std::function<void()> await_inputs;
};

// Thread-safe.
class CompiledNetPool {
  struct Variant;

 public:
  using Inputs = std::map<std::string, TensorView>;

  // A compiled net with its host, whose table holds a call's inputs in front of the weights.
  struct Instance {
    Environment host;
    std::optional<CompiledNet> net;
  };
  struct ReturnToPool {
    std::shared_ptr<Variant> variant;
    void operator()(Instance* instance) const;
  };
  using Lease = std::unique_ptr<Instance, ReturnToPool>;

  // From now on only the pool may use the blobs of `weights`. All three must outlive it.
  CompiledNetPool(const NetDef& net, const Names& outputs, Environment& weights)
      : net_(net), outputs_(outputs), host_(weights), weights_(*weights.blobs) {}

  // For a net inside an operator. `weights` only borrows the constants of the compiled net around
  // it, so none is freed.
  CompiledNetPool(const NetDef& net, const Names& outputs, Environment& weights,
                  const NestedGraphs& around)
      : net_(net), outputs_(outputs), host_(weights), weights_(*weights.blobs, around.constants()) {
    weights_.StopReleasing();
  }

  // A net that reads `inputs` where they are. It has not been prepared for them.
  Lease Acquire(const Inputs& inputs, const RunSettings& settings);
  // The same for a caller that keeps its lease, which may be empty, from run to run. The net is
  // then ready to run.
  void Renew(Lease& lease, const Inputs& inputs, const RunSettings& settings);

  // From now on it frees no weight that it has packed, so that others can read them too.
  void KeepWeights() { weights_.StopReleasing(); }
  // Brings the freed weights back for the time of `action`. Calls that need compiling wait.
  void WithOriginalWeights(const RunSettings& settings, const std::function<void()>& action);

 private:
  std::unique_lock<RobustMutex> LockCompiling(const RunSettings& settings);
  Environment NewHost() const;
  std::shared_ptr<Variant> Find(const Inputs& inputs);
  std::shared_ptr<Variant> Compile(const Inputs& inputs, const RunSettings& settings);

  const NetDef& net_;
  const Names& outputs_;
  const Environment& host_;
  // Held while compiling, which passes safepoints. It guards `weights_`. Other calls run meanwhile,
  // since compiling only changes the weights that no compiled net reads.
  RobustMutex compile_mutex_;
  FrozenWeights weights_;
  std::mutex variants_mutex_;
  std::list<std::shared_ptr<Variant>> variants_;  // Most recently used first.
};

}  // namespace doppio::internal
