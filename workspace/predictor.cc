#include "doppio/workspace/predictor.h"

#include <mutex>
#include <set>

#include "doppio/base/text.h"
#include "doppio/compiler/passes/precision.h"
#include "doppio/runtime/net/missing_operators.h"
#include "doppio/runtime/net/placement.h"
#include "doppio/workspace/compare_precision.h"
#include "doppio/workspace/predictor_call.h"
#include "doppio/workspace/registry.h"
#include "doppio/workspace/weights.h"
#include "doppio/workspace/workspace.h"

namespace doppio {
namespace {

using internal::CompiledNetPool;
using internal::LibraryCall;
using internal::Names;
using InputViews = CompiledNetPool::Inputs;

// What the net reads from outside: first as external_input lists it, then as the operators do.
Names InputsInOrder(const NetDef& net) {
  const Names free = internal::FreeInputs(net);
  std::set<std::string> left(free.begin(), free.end());
  Names inputs;
  const auto add = [&](const std::string& name) {
    if (left.erase(name) > 0) inputs.push_back(name);
  };
  std::ranges::for_each(net.external_input(), add);
  std::ranges::for_each(free, add);
  return inputs;
}

// Operators take their data first and their weights after it.
Names LeadingDataInputs(const NetDef& net, Names inputs) {
  std::set<std::string_view> read_first;
  for (const OperatorDef& op : net.op()) {
    if (op.input_size() > 0) read_first.insert(op.input(0));
  }
  inputs.erase(std::find_if(inputs.begin(), inputs.end(),
                            [&](const std::string& name) { return !read_first.contains(name); }),
               inputs.end());
  return inputs;
}

InputViews ViewsOf(const std::map<std::string, Tensor>& tensors) {
  InputViews views;
  for (const auto& [name, tensor] : tensors) views.emplace(name, tensor);
  return views;
}

// The compiler works on weights in the host's memory, so they may as well be made there.
void RunInitNet(const NetDef& init_net, std::optional<Device> device, Workspace& workspace) {
  if (!device || !internal::FirstGpuOf(init_net).is_cuda()) return workspace.RunNetOnce(init_net);
  NetDef on_cpu = init_net;
  internal::PlaceOn({}, on_cpu);
  workspace.RunNetOnce(on_cpu);
}

// Lets one thread at a time call an observer.
class SerialObserver final : public Observer {
 public:
  explicit SerialObserver(std::shared_ptr<Observer> observer) : observer_(std::move(observer)) {}

  bool WantsRun() override {
    const std::scoped_lock lock(mutex_);
    return observer_->WantsRun();
  }
  void OnRun(const Profile& run) override {
    const std::scoped_lock lock(mutex_);
    observer_->OnRun(run);
  }

 private:
  internal::RobustMutex mutex_;
  std::shared_ptr<Observer> observer_;
};

}  // namespace

struct Predictor::State {
  struct Settings : internal::RunSettings {
    std::shared_ptr<Observer> observer;
    bool cuda_graphs = true;
  };

  // These do not change after SetNet or SetModel.
  NetDef net;
  Device device;
  Workspace workspace;
  std::map<std::string, ValueInfo> inputs;  // All that a call may give.
  Names unset;                              // Those that have no value otherwise.
  std::vector<ValueInfo> positional;
  Names outputs;
  std::vector<ValueInfo> output_infos;

  CompiledNetPool pool{net, outputs, internal::EnvironmentOf(workspace)};
  std::mutex settings_mutex;
  Settings settings;

  // Call it once the workspace has the weights.
  void SetNet(const NetDef& predict_net, const PrecisionOptions& precision,
              std::optional<Device> chosen) {
    const Names in_order = InputsInOrder(predict_net);
    for (const std::string& name : in_order) {
      inputs[name] = {name};
      if (!workspace.HasBlob(name)) unset.push_back(name);
    }
    Adopt(predict_net, precision, chosen);
    for (const std::string& name : unset.empty() ? LeadingDataInputs(net, in_order) : unset)
      positional.push_back({name});
    for (const std::string& name : outputs) output_infos.push_back({name});
  }

  void SetModel(OnnxModel model, const PrecisionOptions& precision, std::optional<Device> chosen) {
    for (auto& [name, weight] : model.weights) workspace.FeedBlob(name, std::move(weight));
    for (const ValueInfo& input : model.optional_inputs) inputs[input.name] = input;
    for (const ValueInfo& input : model.inputs) {
      inputs[input.name] = input;
      unset.push_back(input.name);
    }
    Adopt(std::move(model.net), precision, chosen);
    positional = std::move(model.inputs);
    output_infos = std::move(model.outputs);
  }

  void Adopt(NetDef predict_net, const PrecisionOptions& precision, std::optional<Device> chosen) {
    if (chosen) {
      internal::RequireAvailable(*chosen);
      internal::PlaceOn(*chosen, predict_net);
    }
    internal::SetPrecision(internal::EnvironmentOf(workspace), predict_net, precision);
    for (const std::string& name : unset) workspace.CreateBlob(name);
    internal::CheckNet(predict_net, internal::EnvironmentOf(workspace));
    net = std::move(predict_net);
    device = internal::FirstGpuOf(net);
    outputs = internal::OutputsOf(net);
  }

  void CheckInputs(const InputViews& given) const {
    for (const auto& [name, value] : given) {
      const auto input = inputs.find(name);
      if (input == inputs.end()) {
        std::vector<std::string_view> known;
        for (const auto& [other, info] : inputs) known.push_back(other);
        Fail("'{}' is not an input of the net{}", name, internal::Suggestion(name, known));
      }
      if (!input->second.Admits(value.spec))
        Fail("the input '{}' is {}, but must be {}", name, value.spec, ToString(input->second));
    }
    for (const std::string& name : unset) {
      Require(given.contains(name), "the net needs the input '{}', which is not one of its weights",
              name);
    }
  }

  Settings CurrentSettings() {
    const std::scoped_lock lock(settings_mutex);
    return settings;
  }

  internal::PredictorCall Begin(const InputViews& given, CudaStreamHandle stream = {}) {
    CheckInputs(given);
    Require(!stream || device.is_cuda(),
            "a CUDA stream was given, but the Predictor runs on the CPU");
    Settings now = CurrentSettings();
    if (stream) now.await_inputs = [&] { internal::AwaitCallersStream(*stream, device); };
    internal::PredictorCall call(pool.Acquire(given, now), std::move(now.observer),
                                 now.cuda_graphs);
    if (stream) call.Follow(*stream, device);
    return call;
  }
};

Predictor::Predictor(std::unique_ptr<State> state) : state_(std::move(state)) {
  internal::EnvironmentOf(state_->workspace).files.writable = false;
}

Predictor::Predictor(const NetDef& init_net, const NetDef& predict_net,
                     const PrecisionOptions& precision, std::optional<Device> device)
    : Predictor(std::make_unique<State>()) {
  const LibraryCall call;
  internal::RefuseMissingOperators({&init_net, &predict_net}, internal::GlobalRegistry());
  RunInitNet(init_net, device, state_->workspace);
  state_->SetNet(predict_net, precision, device);
}

Predictor Predictor::FromWeights(const std::string& path, const NetDef& predict_net,
                                 const PrecisionOptions& precision, std::optional<Device> device) {
  const LibraryCall call;
  auto state = std::make_unique<State>();
  LoadWeights(path, predict_net, state->workspace);
  state->SetNet(predict_net, precision, device);
  return Predictor(std::move(state));
}

Predictor::Predictor(OnnxModel model, const PrecisionOptions& precision,
                     std::optional<Device> device)
    : Predictor(std::make_unique<State>()) {
  const LibraryCall call;
  state_->SetModel(std::move(model), precision, device);
}

Predictor::Predictor(Predictor&&) noexcept = default;

Predictor& Predictor::operator=(Predictor&& other) noexcept {
  const LibraryCall call;
  state_ = std::move(other.state_);
  return *this;
}

Predictor::~Predictor() {
  const LibraryCall call;
  state_.reset();
}

std::vector<Tensor> Predictor::RunByName(const std::map<std::string, Tensor>& inputs,
                                         const CallOptions& options) {
  const LibraryCall call;
  internal::RequireAvailable(options.output_device);
  return state_->Begin(ViewsOf(inputs), options.stream).Run(options.output_device);
}

void Predictor::RunInto(const std::map<std::string, TensorView>& inputs,
                        const std::vector<MutableTensorView>& outputs, CudaStreamHandle stream) {
  const LibraryCall call;
  internal::CheckOutputs(state_->outputs, outputs, inputs);
  state_->Begin(inputs, stream).RunInto(state_->outputs, outputs);
}

std::vector<Tensor> Predictor::Run(std::vector<Tensor> inputs, const CallOptions& options) {
  const std::vector<ValueInfo>& positional = state_->positional;
  if (inputs.size() > positional.size()) {
    Names names;
    for (const ValueInfo& input : positional) names.push_back(input.name);
    Fail(
        "{} inputs are given by position, but only {} can be told from the weights ({}); give "
        "them by name",
        inputs.size(), names.size(), internal::Join(names, ", "));
  }
  std::map<std::string, Tensor> named;
  for (size_t i = 0; i < inputs.size(); ++i) named[positional[i].name] = std::move(inputs[i]);
  return RunByName(named, options);
}

Device Predictor::device() const { return state_->device; }

const std::vector<std::string>& Predictor::output_names() const { return state_->outputs; }

const std::vector<ValueInfo>& Predictor::inputs() const { return state_->positional; }

const std::vector<ValueInfo>& Predictor::outputs() const { return state_->output_infos; }

Profile Predictor::Benchmark(const std::map<std::string, Tensor>& inputs,
                             const BenchmarkOptions& options) {
  const LibraryCall call;
  const internal::PredictorCall timed = state_->Begin(ViewsOf(inputs));
  timed.net().Prepare();
  return internal::WithRoofline(internal::Benchmark(timed.net().ToBenchmarkTarget(options)),
                                options);
}

Profile Predictor::ComparePrecision(const std::map<std::string, Tensor>& inputs,
                                    const PrecisionComparisonOptions& options) {
  const LibraryCall call;
  const internal::Environment& weights = internal::EnvironmentOf(state_->workspace);
  Require(weights.precision.precision == Precision::kFloat32,
          "comparing precisions takes a Predictor in float32, since this one rounds its weights");
  const internal::NetCall net_call = {state_->net, state_->outputs, weights, ViewsOf(inputs),
                                      state_->CurrentSettings()};
  state_->CheckInputs(net_call.inputs);
  Profile profile;
  state_->pool.WithOriginalWeights(
      net_call.settings, [&] { profile = internal::ComparePrecision(net_call, options); });
  return profile;
}

void Predictor::Observe(std::shared_ptr<Observer> observer) {
  const LibraryCall call;
  const std::scoped_lock lock(state_->settings_mutex);
  state_->settings.observer =
      observer ? std::make_shared<SerialObserver>(std::move(observer)) : nullptr;
}

void Predictor::UseCudaGraphs(bool use) {
  const LibraryCall call;
  const std::scoped_lock lock(state_->settings_mutex);
  state_->settings.cuda_graphs = use;
}

void Predictor::SetThreads(int threads) {
  const LibraryCall call;
  const std::scoped_lock lock(state_->settings_mutex);
  state_->workspace.SetThreads(threads);  // Checks the range.
  state_->settings.threads = threads;
}

void Predictor::SetCancelCallback(std::function<bool()> cancelled) {
  const LibraryCall call;
  // Every call copies the settings, and all must share the callback's state.
  struct Serial {
    std::function<bool()> cancelled;
    internal::RobustMutex mutex;
  };
  const std::shared_ptr<Serial> serial(new Serial{std::move(cancelled)});
  const std::scoped_lock lock(state_->settings_mutex);
  state_->settings.cancelled = nullptr;
  if (!serial->cancelled) return;
  state_->settings.cancelled = [serial] {
    const internal::SafeRegion application;
    std::unique_lock turn(serial->mutex, std::defer_lock);
    if (!serial->mutex.held_by_this_thread()) turn.lock();
    return serial->cancelled();
  };
}

}  // namespace doppio
