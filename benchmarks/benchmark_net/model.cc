#include "doppio/benchmarks/benchmark_net/model.h"

#include "doppio/base/lists.h"
#include "doppio/base/text.h"
#include "doppio/benchmarks/benchmark_net/advised_error.h"
#include "doppio/benchmarks/benchmark_net/find_inputs.h"
#include "doppio/benchmarks/benchmark_net/nets.h"
#include "doppio/benchmarks/benchmark_net/onnx_inputs.h"
#include "doppio/benchmarks/benchmark_net/outputs.h"
#include "doppio/benchmarks/benchmark_net/quantized_layers.h"
#include "doppio/benchmarks/benchmark_net/random_weights.h"
#include "doppio/benchmarks/benchmark_net/ranks.h"
#include "doppio/compiler/inline_branches.h"
#include "doppio/compiler/passes/precision.h"
#include "doppio/runtime/net/dataflow.h"
#include "doppio/runtime/net/placement.h"
#include "doppio/runtime/profile/report.h"
#include "doppio/workspace/averaging.h"
#include "doppio/workspace/compare_precision.h"
#include "doppio/workspace/data_parallel.h"
#include "doppio/workspace/weights.h"

namespace doppio::benchmark_net {

using internal::Contains;
using internal::EnvironmentOf;

template <class Action>
auto Model::Advised(const Action& action) const {
  try {
    return action();
  } catch (const internal::OperatorError& error) {
    const bool fed = settings_.DescribesInputs() || !declared_.empty();
    std::string advice = InputAdvice(source(), error.index(),
                                     fed ? settings_.inputs : internal::Names(), workspace_);
    if (!free_dimensions_.empty())
      advice =
          fmt::format("The sizes were {}; --dim sets them.", internal::SizesText(free_dimensions_));
    throw AdvisedError(error, internal::Printable(advice));
  }
}

Model::Model(Settings settings, Unloaded)
    : settings_(std::move(settings)),
      random_(settings_.seed + (settings_.data_parallel ? Rank() : 0)),
      weights_(*EnvironmentOf(workspace_).blobs),
      between_(settings_, inputs_, workspace_) {}

Model::Model(Settings settings) : Model(std::move(settings), Unloaded()) {
  const internal::Stopwatch stopwatch;
  Load();
  const internal::Stopwatch not_loading;
  SaveModel(settings_, net_, workspace_);
  load_ms_ -= not_loading.Elapsed();
  Advised([&] { Prepare(); });
  load_ms_ += stopwatch.Elapsed();
}

void Model::Load() {
  Configure(settings_, workspace_);
  Nets nets = LoadNets(settings_);
  net_ = std::move(nets.main);
  const bool may_make_up = !nets.onnx && AllowsRandomWeights(settings_, nets.init);
  const bool assumes_input = !nets.onnx && FindInputs(settings_, net_, nets.init);
  if (nets.onnx) {
    AdoptOnnx(std::move(*nets.onnx));
  } else if (settings_.DescribesInputs()) {
    inputs_ = LoadInputs(settings_, random_);
  }
  // Fed before the init net, which may take a shape from them, and after, over its placeholders.
  FeedInputs();
  RunInitNet(std::exchange(nets.init, {}), workspace_);
  ApplyWeights(settings_, net_, workspace_);
  if (inputs_.empty()) inputs_ = InputsAsLoaded(settings_, workspace_);
  FeedInputs();
  if (may_make_up) random_weights_ = FeedRandomWeights(settings_, net_, workspace_);
  if (assumes_input) {
    const Input& image = inputs_[0];
    Require(random_weights_.has_value(), "give the shape of '{}' with --input_dims", image.name);
    random_weights_->assumed_inputs = {{image.name, image.tensors[0].spec()}};
  }
  Require(nets.onnx || random_weights_ || settings_.dimensions.empty(),
          "--dim is for an ONNX model or for missing weights; give a Caffe2 net's shapes with "
          "--input_dims");
  if (settings_.is_sweep_point) ApplySweepPoint();
  if (settings_.compress_weights) {
    const Compression compression = CompressPrunedLayers(net_, workspace_, settings_.inputs);
    if (!settings_.is_sweep_point)
      fmt::print(settings_.json == "-" ? stderr : stdout, "{}\n", ToString(compression));
  }
  loaded_ = internal::CurrentMemoryUse();
}

void Model::AdoptOnnx(OnnxModel model) {
  for (auto& [name, weight] : model.weights) workspace_.FeedBlob(name, std::move(weight));
  const internal::Stopwatch not_loading;
  OnnxInputs made = MakeOnnxInputs(settings_, model, net_, workspace_, random_);
  load_ms_ -= not_loading.Elapsed();
  inputs_ = std::move(made.inputs);
  free_dimensions_ = std::move(made.free_dimensions);
  declared_ = std::move(model.inputs);
  settings_.inputs.clear();
  for (const Input& input : inputs_) settings_.inputs.push_back(input.name);
  // With no input, optimising would compute everything beforehand.
  const bool suits = !settings_.backward && !settings_.data_parallel && !inputs_.empty();
  if (!settings_.optimize) settings_.optimize = suits;
}

void Model::Prepare() {
  internal::Environment& environment = EnvironmentOf(workspace_);
  outputs_ = OutputsOf(net_, settings_);
  if (settings_.backward) {
    AddBackwardPass(net_, settings_, workspace_, random_);
    for (const std::string& gradient : internal::UnreadOutputs(net_)) {
      if (settings_.verify && !Contains(outputs_, gradient)) outputs_.push_back(gradient);
    }
  }
  if (settings_.data_parallel) ExchangeGradients();
  if (!settings_.overlap) SendGradientsLast(net_);
  plain_.emplace(net_, environment);
  if (settings_.verify) {
    const internal::Stopwatch not_loading;
    verifier_.emplace(net_, outputs_, environment);
    load_ms_ -= not_loading.Elapsed();
  }
  if (!settings_.optimize.value_or(false)) {
    Require(settings_.precision.precision == Precision::kFloat32 &&
                settings_.precision.keep_float32.empty(),
            "--precision and --keep_float32 are for an optimised net; add --opt=1");
    return;
  }
  internal::SetPrecision(environment, net_, settings_.precision);
  if (settings_.compare_precision) weights_.StopReleasing();
  if (Contains(settings_.outputs, "*")) {
    weights_.StopReleasing();
    for (const OperatorDef& op : net_.op())
      outputs_.insert(outputs_.end(), op.output().begin(), op.output().end());
  }
  plain_.reset();
  InlineBranches();
  optimized_.emplace(std::make_shared<internal::CompiledGraph>(source(), settings_.inputs, outputs_,
                                                               environment, weights_),
                     environment);
  optimized_->Prepare();
}

// An input counts as a flag only if every run gives it the same value.
void Model::InlineBranches() {
  internal::Environment& environment = EnvironmentOf(workspace_);
  internal::Names steady;
  for (const Input& input : inputs_) {
    if (input.tensors.size() == 1) steady.push_back(input.name);
  }
  const auto flag = internal::FindBranchFlag(net_, steady, *environment.blobs);
  inlined_ = internal::InlineBranches(net_, settings_.inputs, flag, environment);
}

// The ranks have the same seed and files, so their weights need no broadcast.
void Model::ExchangeGradients() {
  const std::vector<std::string> updated = internal::OverwrittenInputs(net_);
  if (internal::ExchangeBeforeUpdates(net_, {updated.begin(), updated.end()})) return;
  std::set<std::string> gradients;
  for (const std::string& name : internal::FreeInputs(net_)) {
    if (!Contains(settings_.inputs, name)) gradients.insert(name + "_grad");
  }
  const int before = net_.op_size();
  internal::AverageGradients(net_, gradients);
  Require(net_.op_size() > before,
          "--data_parallel found no gradient of a weight; give a training net, or add --backward");
}

void Model::FeedInputs() {
  for (const Input& input : inputs_) workspace_.FeedBlob(input.name, input.tensors[0]);
}

BenchmarkOptions Model::ToBenchmarkOptions() {
  return {.warmup = settings_.warmup,
          .iterations = settings_.iterations,
          .per_operator = settings_.per_operator,
          .before_run = [this](BenchmarkOptions::Phase phase,
                               int64_t run) { between_.BeforeRun(phase, run); },
          .roofline = false,  // Measure adds it.
          .seconds = settings_.seconds,
          .calibrate = false};
}

internal::BenchmarkTarget Model::ToBenchmarkTarget() {
  const BenchmarkOptions options = ToBenchmarkOptions();
  return optimized_ ? optimized_->ToBenchmarkTarget(options)
                    : internal::BenchmarkTarget{*plain_, options, outputs_};
}

const Tensor& Model::Output(size_t index) const {
  return optimized_ ? optimized_->Output(index) : workspace_.PeekBlob(outputs_[index]);
}

Profile Model::Time(Model* other) {
  if (settings_.data_parallel) return BenchmarkRanks(ToBenchmarkTarget());
  if (other == nullptr) {
    internal::BenchmarkTarget target = ToBenchmarkTarget();
    target.options.calibrate = settings_.calibrate;
    Profile profile = internal::Benchmark(target);
    if (settings_.compare_precision) profile.precision_comparison = CompareWithFloat32();
    return profile;
  }
  internal::ProfilePair profiles =
      internal::BenchmarkAgainst(ToBenchmarkTarget(), other->ToBenchmarkTarget());
  if (settings_.compare_precision)
    profiles.target.precision_comparison = CompareWithFloatModel(*other, profiles);
  return std::move(profiles.target);
}

PrecisionComparisonOptions Model::ComparisonOptions() {
  return {settings_.precision, settings_.max_error, ToBenchmarkOptions(),
          [this](size_t done, size_t layers) { between_.ShowLayer(done, layers); }};
}

PrecisionComparison Model::CompareWithFloat32() {
  internal::NetCall call = {net_, outputs_, EnvironmentOf(workspace_), {}, {settings_.threads}};
  for (const Input& input : inputs_) call.inputs.emplace(input.name, input.tensors[0]);
  return *internal::ComparePrecision(call, ComparisonOptions()).precision_comparison;
}

PrecisionComparison Model::CompareWithFloatModel(Model& original,
                                                 const internal::ProfilePair& profiles) {
  Require(!declared_.empty() && !original.declared_.empty() && optimized_ && original.optimized_,
          "--compare_precision with --vs takes two ONNX models, both optimised");
  Require(outputs_ == original.outputs_ && settings_.inputs == original.settings_.inputs,
          "--compare_precision needs models with the same inputs and outputs");
  FeedInputs();
  for (const Input& input : inputs_) original.workspace_.FeedBlob(input.name, input.tensors[0]);
  optimized_->Prepare();
  optimized_->net().Run();
  std::vector<Tensor> results(outputs_.size());
  for (size_t i = 0; i < results.size(); ++i) results[i] = Output(i).To({});
  return CompareQuantizedLayers(
      {source(), EnvironmentOf(workspace_), profiles.target},
      {original.source(), EnvironmentOf(original.workspace_), profiles.other}, outputs_, results,
      ComparisonOptions());
}

Profile Model::Measure(Model* other) {
  Profile profile = Advised([&] { return Time(other); });
  if (settings_.roofline) AddRoofline(profile);
  if (profile.precision_comparison)
    profile.precision_comparison->random_inputs = settings_.input_files.size() < inputs_.size();
  between_.HideProgress();
  profile.hints = Hints();
  profile.load_ms = load_ms_;
  profile.free_dimensions = free_dimensions_;
  profile.random_weights = random_weights_;
  if (!declared_.empty()) profile.batch = Batch();
  if (verifier_) {
    FeedInputs();
    if (optimized_) optimized_->Prepare();
    profile.accuracy = verifier_->Check(ToBenchmarkTarget().net,
                                        [&](size_t i) -> const Tensor& { return Output(i); });
  }
  if (!optimized_) return profile;
  // All are copied first, since one may be an input that another is named after.
  std::vector<Tensor> results(outputs_.size());
  for (size_t i = 0; i < results.size(); ++i) results[i] = Output(i);
  for (size_t i = 0; i < results.size(); ++i)
    workspace_.FeedBlob(outputs_[i], std::move(results[i]));
  return profile;
}

Profile Model::TimeWholeNet(const std::function<void()>& after_warmup) {
  internal::BenchmarkTarget target = ToBenchmarkTarget();
  target.options.per_operator = false;
  target.options.before_run = [&](BenchmarkOptions::Phase phase, int64_t run) {
    if (phase == BenchmarkOptions::Phase::kNet && run == 0) after_warmup();
    between_.BeforeRun(phase, run);
  };
  Profile profile = Advised([&] { return internal::Benchmark(target); });
  if (!declared_.empty()) profile.batch = Batch();
  return profile;
}

std::vector<std::string> Model::Hints() const {
  const auto any_op = [&](const auto& test) {
    return std::any_of(net_.op().begin(), net_.op().end(), test);
  };
  const bool has_layers = net_.op_size() > 1 && any_op([&](const OperatorDef& op) {
                            return (op.type() == "Conv" || op.type() == "FC") &&
                                   !internal::DeviceOf(op, net_).is_cuda();
                          });
  const std::vector<std::string> overwritten = internal::OverwrittenInputs(net_);
  const bool trains =
      any_op(internal::IsGradientOperator) ||
      std::any_of(overwritten.begin(), overwritten.end(),
                  [&](const std::string& name) { return !Contains(settings_.inputs, name); });
  if (optimized_ || !has_layers || trains) return {};
  return {"Optimise the net. This is the net as written; --opt=1 times it as a Predictor runs it."};
}

}  // namespace doppio::benchmark_net
