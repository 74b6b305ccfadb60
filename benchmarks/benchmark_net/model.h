// What is timed: a net with its weights and inputs, as written or with --opt optimised.
#pragma once

#include "doppio/benchmarks/benchmark_net/between_runs.h"
#include "doppio/compiler/compiled_net.h"
#include "doppio/compiler/onnx/model.h"
#include "doppio/runtime/profile/verify.h"
#include "doppio/workspace/predictor.h"
#include "doppio/workspace/workspace.h"

namespace doppio::benchmark_net {

class Model {
 public:
  // Loads everything, and writes the files of --save_net and its like.
  explicit Model(Settings settings);
  Model(const Model&) = delete;

  const NetDef& def() const { return optimized_ ? optimized_->graph().def : net_; }
  const std::vector<std::string>& outputs() const { return outputs_; }
  const Workspace& workspace() const { return workspace_; }
  const internal::MemoryUse& memory_after_loading() const { return loaded_; }

  // Alternates with `other`, unless that is null. Leaves the outputs in the workspace.
  Profile Measure(Model* other);

  // For a point of a sweep.
  Profile TimeWholeNet(const std::function<void()>& after_warmup);

  // The model as a server holds it, and the inputs of requests, which take turns.
  struct Deployment {
    Predictor predictor;
    std::vector<std::map<std::string, Tensor>> requests;
    int64_t batch = 1;
  };
  static Deployment Deploy(Settings settings);

 private:
  struct Unloaded {};
  Model(Settings settings, Unloaded);

  void Load();
  void AdoptOnnx(OnnxModel model);
  void Prepare();
  void InlineBranches();
  void ExchangeGradients();
  void FeedInputs();
  void ApplySweepPoint();
  void SetBatch(int64_t batch);
  int64_t Batch() const;
  std::vector<std::string> Hints() const;
  Profile Time(Model* other);
  PrecisionComparison CompareWithFloat32();
  PrecisionComparison CompareWithFloatModel(Model& original, const internal::ProfilePair& profiles);
  PrecisionComparisonOptions ComparisonOptions();
  // The net whose positions the profile gives.
  const NetDef& source() const { return inlined_ ? *inlined_ : net_; }
  BenchmarkOptions ToBenchmarkOptions();
  internal::BenchmarkTarget ToBenchmarkTarget();
  const Tensor& Output(size_t index) const;
  template <class Action>
  auto Advised(const Action& action) const;

  // An ONNX model fills in `inputs` and `optimize`.
  Settings settings_;
  std::mt19937_64 random_;
  Workspace workspace_;
  internal::FrozenWeights weights_;
  NetDef net_;
  // What is compiled in its place, if it has an If that always takes the same branch.
  std::optional<NetDef> inlined_;
  std::vector<Input> inputs_;
  // What an ONNX model declares of its inputs, and the sizes that were chosen for them.
  std::vector<ValueInfo> declared_;
  std::vector<Profile::Dimension> free_dimensions_;
  std::optional<Profile::RandomWeights> random_weights_;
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
