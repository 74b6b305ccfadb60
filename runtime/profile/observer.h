// Profiling a net while it serves:
//
//   const auto sampler = std::make_shared<doppio::Sampler>(100);
//   predictor.Observe(sampler);
//   ...
//   std::cout << doppio::ToText(sampler->profile());
#pragma once

#include <atomic>
#include <mutex>

#include "doppio/runtime/profile/profile.h"

namespace doppio {

// Both calls come from the thread that runs the net, and must not use that net.
class Observer {
 public:
  virtual ~Observer() = default;

  // Before each run but the first. A run that is declined costs only this call.
  virtual bool WantsRun() = 0;

  // After a run that was wanted, with a profile of that one.
  virtual void OnRun(const Profile& run) = 0;
};

// Sums up the last thousand runs that it has timed. It starts over when the shapes change.
// Thread-safe.
class Sampler final : public Observer {
 public:
  // Times one run in `every`.
  explicit Sampler(int64_t every);

  bool WantsRun() override { return runs_++ % every_ == 0; }
  void OnRun(const Profile& run) override;

  // Has no operators until a run has been timed.
  Profile profile() const;

 private:
  const int64_t every_;
  std::atomic<int64_t> runs_ = 0;
  mutable std::mutex mutex_;
  Profile sampled_;
};

}  // namespace doppio
