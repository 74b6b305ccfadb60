// Internal: times the operators of the nets that a net's operators hold, such as a step net.
#pragma once

#include <map>

#include "doppio/runtime/net/net.h"
#include "doppio/runtime/net/step_listener.h"
#include "doppio/runtime/profile/profile.h"

namespace doppio::internal {

class NestedProfile final : StepListener {
 public:
  explicit NestedProfile(Net& net);

  // As Net::RunTimed.
  void RunTimed(std::span<StepTime> times);

  // Fills OperatorProfile::nested in a profile of those runs.
  void AddTo(Profile& profile);

 private:
  // The calls, FLOPs and bytes are those of the first run that called it.
  struct Row {
    size_t holder;
    OperatorProfile op;
    int64_t first_run;
    int64_t last_run = -1;
  };
  struct RunningStep {
    Stopwatch stopwatch;
    double deeper_ms = 0;  // In the nets that it holds in turn, which have rows of their own.
  };

  void BeforeStep(Net& net, size_t step) override;
  void AfterStep(Net& net, size_t step) override;
  void Record(Net& net, size_t index, double ms);

  Net& net_;
  bool holds_nets_;
  int64_t run_ = 0;
  std::optional<size_t> holder_;  // The step of `net_` that is running.
  std::vector<RunningStep> running_;
  std::vector<Row> rows_;
  // A net may go, and another take its place in memory. So the type is part of the key.
  std::map<std::tuple<size_t, const Step*, const OpEntry*>, size_t> positions_;
};

}  // namespace doppio::internal
