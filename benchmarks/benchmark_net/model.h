// What is timed: a net with its weights and inputs, as written or with --opt optimised.
#pragma once

#include "doppio/benchmarks/benchmark_net/between_runs.h"
#include "doppio/compiler/compiled_net.h"
#include "doppio/runtime/profile/verify.h"
#include "doppio/workspace/workspace.h"

namespace doppio::benchmark_net {

// An error with a second line that says what to do.
struct AdvisedError : Error {
  AdvisedError(const Error& error, std::string advice) : Error(error), advice(std::move(advice)) {}
  std::string advice;
};

class Model {
 public:
  // Loads everything. `settings` must outlive it.
  explicit Model(const Settings& settings);
  Model(const Model&) = delete;

  const NetDef& def() const { return optimized_ ? optimized_->graph().def : net_; }
  const std::vector<std::string>& outputs() const { return outputs_; }
  const Workspace& workspace() const { return workspace_; }
  const internal::MemoryUse& memory_after_loading() const { return loaded_; }

  // Alternates with `other`, unless that is null. Leaves the outputs in the workspace.
  Profile Measure(Model* other);

  // Changes the inputs and the thread count.
  std::vector<SweepPoint> Sweep();

  // A line for the report, or nothing.
  std::string Advice() const;

 private:
  void Load();
  void Prepare();
  void ExchangeGradients();
  void FeedInputs();
  internal::BenchmarkTarget ToBenchmarkTarget();
  const Tensor& Output(size_t index) const;
  template <class Action>
  auto Advised(const Action& action) const;

  const Settings& settings_;
  std::mt19937_64 random_;
  Workspace workspace_;
  internal::FrozenWeights weights_;
  NetDef net_;
  // With --backward, the forward net and the gradients that the backward pass starts from.
  NetDef forward_;
  std::vector<GradientSeed> seeds_;
  std::vector<Input> inputs_;
  std::vector<std::string> outputs_;
  BetweenRuns between_;
  internal::MemoryUse loaded_ = {};
  double load_ms_ = 0;
  std::optional<internal::Verifier> verifier_;
  // Only one of these is set.
  std::optional<internal::Net> plain_;
  std::optional<internal::CompiledNet> optimized_;
};

}  // namespace doppio::benchmark_net
