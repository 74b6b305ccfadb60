// What a Model does for one setting of a sweep.
#include "doppio/benchmarks/benchmark_net/model.h"
#include "doppio/benchmarks/benchmark_net/nets.h"

namespace doppio::benchmark_net {
namespace {

bool HasFreeBatch(const ValueInfo& input) {
  return !input.shape || (!input.shape->empty() && !input.shape->front().size);
}

// Another flag may have given the input its shape.
void RequireSweptSizes(const Settings& settings, const ValueInfo& input, const Shape& shape) {
  if (!input.shape || std::ssize(*input.shape) != shape.rank()) return;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const std::string& declared = (*input.shape)[axis].name;
    for (const SweptDimension& swept : settings.sweep.dimensions) {
      if (swept.name != declared && swept.name != fmt::format("{}:{}", input.name, axis)) continue;
      const auto size = settings.dimensions.find(swept.name);
      Require(size == settings.dimensions.end() || size->second == shape[axis],
              "--sweep_dim sets '{}', but another flag makes the input '{}' {}", swept.name,
              input.name, shape);
    }
  }
}

}  // namespace

// An ONNX model's inputs are repeated, since random integers would not be valid.
void Model::SetBatch(int64_t batch) {
  Require(declared_.empty() || std::ranges::any_of(declared_, HasFreeBatch),
          "--sweep_batch needs an input whose first dimension is free");
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Tensor& old = inputs_[i].tensors[0];
    if (old.shape().rank() == 0) continue;
    if (declared_.empty()) {
      inputs_[i].tensors = {RandomTensor({old.dtype(), old.shape().With(0, batch)}, random_)};
    } else if (i < declared_.size() && HasFreeBatch(declared_[i])) {
      inputs_[i].tensors = {WithRows(old, batch)};
    }
  }
}

void Model::ApplySweepPoint() {
  if (settings_.batch > 0) SetBatch(settings_.batch);
  for (size_t i = 0; i < declared_.size(); ++i)
    RequireSweptSizes(settings_, declared_[i], inputs_[i].tensors[0].shape());
  FeedInputs();
}

int64_t Model::Batch() const {
  const Shape& first = inputs_[0].tensors[0].shape();
  return first.rank() > 1 ? first[0] : 1;
}

Model::Deployment Model::Deploy(Settings settings) {
  Model model(std::move(settings), Unloaded());
  model.Load();
  Require(!model.inputs_.empty(), "a Predictor needs an input, and the net has none");

  // However the weights were made, this is the way to hand a Predictor tensors without a copy.
  OnnxModel parts;
  size_t rotation = 1;
  for (const Input& input : model.inputs_) {
    parts.inputs.push_back({input.name});
    model.workspace_.ClearBlob(input.name);
    rotation = std::max(rotation, input.tensors.size());
  }
  for (const std::string& name : model.workspace_.Blobs()) {
    Tensor weight = internal::EnvironmentOf(model.workspace_).blobs->Own(name).Take();
    if (weight.dtype() != DType::kUndefined) parts.weights[name] = std::move(weight);
  }
  const std::vector<std::string> outputs = OutputsOf(model.net_, model.settings_);
  parts.net = std::move(model.net_);
  parts.net.mutable_external_output()->Assign(outputs.begin(), outputs.end());

  Deployment deployment = {Predictor(std::move(parts), model.settings_.precision),
                           std::vector<std::map<std::string, Tensor>>(rotation)};
  deployment.predictor.SetThreads(model.settings_.threads);
  for (size_t i = 0; i < rotation; ++i) {
    for (const Input& input : model.inputs_)
      deployment.requests[i][input.name] = input.tensors[i % input.tensors.size()];
  }
  // As in the profile: only a Caffe2 net's operators tell which of its sizes is the batch.
  const BenchmarkOptions once = {
      .warmup = 0, .iterations = 1, .per_operator = false, .roofline = false};
  deployment.batch = model.declared_.empty()
                         ? deployment.predictor.Benchmark(deployment.requests[0], once).batch
                         : model.Batch();
  return deployment;
}

}  // namespace doppio::benchmark_net
