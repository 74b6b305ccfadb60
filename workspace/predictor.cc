#include "doppio/workspace/predictor.h"

#include <list>
#include <mutex>
#include <set>

#include "doppio/base/lists.h"
#include "doppio/base/text.h"
#include "doppio/runtime/net/dataflow.h"
#include "doppio/runtime/profile/describe.h"
#include "doppio/workspace/optimizer.h"
#include "doppio/workspace/weights.h"

namespace doppio {
namespace {

using internal::Contains;
using internal::Names;
using internal::OptimizedNet;

// Each has its own packed weights.
constexpr size_t kMaxForms = 4;

// What the net reads from outside: first as external_input lists it, then as the operators do.
Names InputsInOrder(const NetDef& net) {
  const Names free = internal::FreeInputs(net);
  std::set<std::string> left(free.begin(), free.end());
  Names inputs;
  const auto add = [&](const std::string& name) {
    if (left.erase(name) > 0) inputs.push_back(name);
  };
  std::for_each(net.external_input().begin(), net.external_input().end(), add);
  std::for_each(free.begin(), free.end(), add);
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

}  // namespace

struct Predictor::State {
  std::mutex mutex;
  NetDef net;
  Workspace workspace;
  internal::Weights weights{*internal::EnvironmentOf(workspace).blobs};
  // The net as optimised for different sets of inputs, the last used first.
  std::list<OptimizedNet> forms;
  Names inputs;
  Names unset;  // By the init net.
  std::shared_ptr<Observer> observer;
  Names positional;
  Names outputs;
  // The init net's values of the blobs that the last call fed.
  std::map<std::string, Tensor> displaced;

  // Once the workspace has the weights.
  void Adopt(const NetDef& predict_net) {
    net = predict_net;
    inputs = InputsInOrder(net);
    for (const std::string& name : inputs) {
      if (workspace.HasBlob(name)) continue;
      unset.push_back(name);
      workspace.CreateBlob(name);
    }
    positional = unset.empty() ? LeadingDataInputs(net, inputs) : unset;
    outputs = internal::OutputsOf(net);
    internal::CheckNet(net, internal::EnvironmentOf(workspace));
  }

  void Check(const std::map<std::string, Tensor>& given) const {
    for (const auto& [name, value] : given) {
      if (Contains(inputs, name)) continue;
      Fail("'{}' is not an input of the net{}", name,
           internal::Suggestion(name, std::vector<std::string_view>(inputs.begin(), inputs.end())));
    }
    for (const std::string& name : unset) {
      Require(given.contains(name), "the net needs the input '{}', which the init net does not set",
              name);
    }
  }

  void Feed(std::map<std::string, Tensor> given) {
    std::erase_if(displaced, [&](const auto& original) {
      if (given.contains(original.first)) return false;
      workspace.FeedBlob(original.first, original.second);
      return true;
    });
    for (auto& [name, value] : given) {
      if (weights.retired().contains(name)) weights.Restore();
      if (!Contains(unset, name)) displaced.try_emplace(name, workspace.PeekBlob(name));
      workspace.FeedBlob(name, std::move(value));
    }
  }

  // Feeds the inputs, and returns the net that is ready for them.
  OptimizedNet& FormFor(std::map<std::string, Tensor> given) {
    Check(given);
    Names fed;
    fed.reserve(given.size());
    for (const auto& [name, value] : given) fed.push_back(name);
    Feed(std::move(given));
    for (auto form = forms.begin(); form != forms.end(); ++form) {
      if (form->inputs() != fed || !form->Adapt()) continue;
      forms.splice(forms.begin(), forms, form);
      return *form;
    }
    weights.Restore();
    if (forms.size() == kMaxForms) forms.pop_back();
    return forms.emplace_front(net, fed, outputs, internal::EnvironmentOf(workspace), weights,
                               internal::StandardOptimizer());
  }
};

Predictor::Predictor(std::unique_ptr<State> state) : state_(std::move(state)) {
  internal::EnvironmentOf(state_->workspace).files.writable = false;
}

Predictor::Predictor(const NetDef& init_net, const NetDef& predict_net)
    : Predictor(std::make_unique<State>()) {
  state_->workspace.RunNetOnce(init_net);
  state_->Adopt(predict_net);
}

Predictor Predictor::FromWeights(const std::string& path, const NetDef& predict_net) {
  auto state = std::make_unique<State>();
  LoadWeights(path, predict_net, state->workspace);
  state->Adopt(predict_net);
  return Predictor(std::move(state));
}

Predictor::Predictor(Predictor&&) noexcept = default;
Predictor& Predictor::operator=(Predictor&&) noexcept = default;
Predictor::~Predictor() = default;

std::vector<Tensor> Predictor::RunByName(std::map<std::string, Tensor> inputs) {
  const std::scoped_lock lock(state_->mutex);
  OptimizedNet& form = state_->FormFor(std::move(inputs));
  state_->observer ? internal::RunObserved(form.net(), *state_->observer) : form.net().Run();
  std::vector<Tensor> outputs(state_->outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = form.Output(i).To({});
  return outputs;
}

std::vector<Tensor> Predictor::Run(std::vector<Tensor> inputs) {
  const Names& names = state_->positional;
  Require(inputs.size() <= names.size(),
          "{} inputs are given by position, but only {} can be told from the weights ({}); give "
          "them by name",
          inputs.size(), names.size(), internal::Join(names, ", "));
  std::map<std::string, Tensor> named;
  for (size_t i = 0; i < inputs.size(); ++i) named[names[i]] = std::move(inputs[i]);
  return RunByName(std::move(named));
}

const std::vector<std::string>& Predictor::output_names() const { return state_->outputs; }

Profile Predictor::Benchmark(std::map<std::string, Tensor> inputs,
                             const BenchmarkOptions& options) {
  const std::scoped_lock lock(state_->mutex);
  return internal::Benchmark(state_->FormFor(std::move(inputs)).ToTarget(options));
}

void Predictor::Observe(std::shared_ptr<Observer> observer) {
  const std::scoped_lock lock(state_->mutex);
  state_->observer = std::move(observer);
}

void Predictor::SetThreads(int threads) {
  const std::scoped_lock lock(state_->mutex);
  state_->workspace.SetThreads(threads);
}

void Predictor::SetCancelCallback(std::function<bool()> cancelled) {
  const std::scoped_lock lock(state_->mutex);
  state_->workspace.SetCancelCallback(std::move(cancelled));
}

}  // namespace doppio
