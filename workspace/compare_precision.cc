// Each error comes from the net as keep_float32 really compiles it, so the advice holds for a
// Predictor. That costs a compilation for each layer.
#include "doppio/workspace/compare_precision.h"

#include "doppio/base/lists.h"
#include "doppio/compiler/passes/precision.h"
#include "doppio/runtime/profile/compare.h"
#include "doppio/runtime/profile/layers.h"
#include "doppio/runtime/profile/report.h"
#include "doppio/runtime/profile/verify.h"
#include "doppio/workspace/roofline.h"

namespace doppio::internal {
namespace {

// The net compiled with certain PrecisionOptions.
class PrecisionTrial {
 public:
  PrecisionTrial(const NetCall& call, const PrecisionOptions& precision)
      : host_{.registry = call.weights.registry,
              .blobs = call.weights.blobs,
              .warned = call.weights.warned,
              .files = call.weights.files},
        pool_(call.net, call.outputs, host_) {
    SetPrecision(host_, call.net, precision);
    pool_.KeepWeights();
    lease_ = pool_.Acquire(call.inputs, call.settings);
  }

  std::vector<Tensor> Run() const {
    CompiledNet& net = *lease_->net;
    net.Prepare();
    net.net().Run();
    std::vector<Tensor> outputs(net.graph().outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = net.Output(i).To({});
    return outputs;
  }

  ProfilePair TimeAgainst(const PrecisionTrial& other, const BenchmarkOptions& options) const {
    return BenchmarkAgainst(lease_->net->ToBenchmarkTarget(options),
                            other.lease_->net->ToBenchmarkTarget(options));
  }

 private:
  Environment host_;
  CompiledNetPool pool_;
  CompiledNetPool::Lease lease_;
};

// The entries of keep_float32 for a layer. A wildcard stands for each character that a list in a
// shell's quotes cannot carry.
Names EntriesOf(const MatchedLayer& layer) {
  const auto is_awkward = [](unsigned char c) { return c <= ' ' || c == ',' || c == '\''; };
  Names entries;
  for (const OperatorProfile* step : layer.lower) {
    if (!IsLowered(*step)) continue;
    std::ranges::replace_if(entries.emplace_back(step->name), is_awkward, '*');
  }
  return entries;
}

void AlsoKeep(const Names& entries, PrecisionOptions& options) {
  for (const std::string& entry : entries) {
    if (!Contains(options.keep_float32, entry)) options.keep_float32.push_back(entry);
  }
}

class PrecisionStudy {
 public:
  PrecisionStudy(const NetCall& call, const PrecisionComparisonOptions& options)
      : call_(call),
        options_(options),
        float32_(call, {Precision::kFloat32, options.lower.keep_float32}),
        exact_(float32_.Run()) {
    Require(WorstError(float32_.Run(), exact_) == 0,
            "the net's outputs differ from run to run, so no error can be laid to its precision");
  }

  Profile Run() {
    Profile profile = LowerAll();
    MeasureLayers();
    const std::vector<size_t> order = RankLayers(comparison_.layers, options_.max_error);
    Advise(order);
    profile.precision_comparison = std::move(comparison_);
    return profile;
  }

 private:
  Profile LowerAll() {
    const PrecisionTrial lowered(call_, options_.lower);
    BenchmarkOptions timing = options_.benchmark;
    timing.per_operator = true;
    auto [lower, float32] = lowered.TimeAgainst(float32_, timing);
    const std::vector<MatchedLayer> layers =
        MatchLayers(lower, float32, [](int position) { return position; });
    for (const MatchedLayer& layer : layers) entries_.push_back(EntriesOf(layer));
    comparison_ = TimeLayers(layers, lower, float32);
    comparison_.lowered.error = WorstError(lowered.Run(), exact_);
    lower.comparison.reset();
    return std::move(lower);
  }

  void MeasureLayers() {
    PrecisionOptions all_kept = options_.lower;
    for (const Names& entries : entries_) AlsoKeep(entries, all_kept);
    // Layers inside a Loop are no steps of the profile and stay lowered, so this is not `exact_`.
    const std::vector<Tensor> reference = PrecisionTrial(call_, all_kept).Run();
    for (size_t i = 0; i < entries_.size(); ++i) {
      if (options_.progress) {
        const SafeRegion application;
        options_.progress(i, entries_.size());
      }
      PrecisionOptions alone = all_kept;
      std::erase_if(alone.keep_float32,
                    [&](const std::string& entry) { return Contains(entries_[i], entry); });
      comparison_.layers[i].error = WorstError(PrecisionTrial(call_, alone).Run(), reference);
    }
  }

  // The ranking only predicts the total error, so more layers may have to be kept.
  void Advise(const std::vector<size_t>& order) {
    PrecisionOptions advised = options_.lower;
    size_t kept = 0;
    const auto keep_next = [&] {
      AlsoKeep(entries_[order[kept]], advised);
      comparison_.layers[kept++].keep = true;
    };
    while (kept < order.size() && comparison_.layers[kept].keep) keep_next();
    for (;; keep_next()) {
      const PrecisionTrial mixed(call_, advised);
      const double error = WorstError(mixed.Run(), exact_);
      if (options_.max_error && error > *options_.max_error && kept < order.size()) continue;
      comparison_.mixed = {kept > 0 ? TimeOf(mixed) : comparison_.lowered.time, error};
      comparison_.keep_float32 = advised.keep_float32;
      return;
    }
  }

  Change TimeOf(const PrecisionTrial& trial) const {
    BenchmarkOptions timing = options_.benchmark;
    timing.per_operator = false;
    const auto [mixed, float32] = trial.TimeAgainst(float32_, timing);
    return PairedChange(mixed.samples, float32.samples);
  }

  const NetCall& call_;
  const PrecisionComparisonOptions& options_;
  const PrecisionTrial float32_;
  const std::vector<Tensor> exact_;
  std::vector<Names> entries_;  // Of each layer, in the net's order.
  PrecisionComparison comparison_;
};

}  // namespace

Profile ComparePrecision(const NetCall& call, const PrecisionComparisonOptions& options) {
  Require(options.lower.precision != Precision::kFloat32,
          "the precision to compare with float32 must be a lower one");
  Require(options.max_error.value_or(0) >= 0, "max_error is {}, but must be at least 0",
          options.max_error.value_or(0));
  return WithRoofline(PrecisionStudy(call, options).Run(), options.benchmark);
}

}  // namespace doppio::internal
