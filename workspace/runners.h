// Internal: the optimised nets of a Predictor. A call borrows one for itself, so calls run at once.
#pragma once

#include <list>
#include <mutex>
#include <shared_mutex>

#include "doppio/base/robust_mutex.h"
#include "doppio/runtime/graph/optimized_net.h"

namespace doppio::internal {

struct RunSettings {
  int threads = 0;
  std::function<bool()> cancelled;
};

// Thread-safe.
class Runners {
  struct Runner;
  struct Stable;

 public:
  using Inputs = std::map<std::string, TensorView>;

  // An optimised net that has been fed and adapted. It reads the inputs where they lie.
  class Lease {
   public:
    Lease(std::shared_ptr<Stable> home, std::unique_ptr<Runner> runner);
    Lease(Lease&&) noexcept;
    ~Lease();

    OptimizedNet& operator*() const;
    OptimizedNet* operator->() const { return &**this; }

   private:
    std::shared_ptr<Stable> home_;
    std::unique_ptr<Runner> runner_;
  };

  // `weights` has the blobs, which only this may use from now on. All three must outlive it.
  Runners(const NetDef& net, const Names& outputs, Environment& weights);

  Lease For(const Inputs& inputs, const RunSettings& settings);

 private:
  std::unique_ptr<Runner> NewRunner() const;
  std::optional<Lease> Find(const Inputs& inputs, const RunSettings& settings);
  Lease Optimize(const Inputs& inputs, const RunSettings& settings);

  const NetDef& net_;
  const Names& outputs_;
  const Environment& host_;
  std::atomic<uint64_t> calls_ = 0;
  // Optimising passes safepoints, where `mutex_` must not be held. So the thread that has
  // `optimizer_` keeps the others out with `optimizing_`.
  RobustMutex optimizer_;
  // Guards the three below. A running net reads none: only what no form reads is unpacked.
  std::shared_mutex mutex_;
  bool optimizing_ = false;
  Weights weights_;
  std::list<std::shared_ptr<Stable>> stables_;
};

}  // namespace doppio::internal
