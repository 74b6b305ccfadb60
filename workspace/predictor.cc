#include "doppio/workspace/predictor.h"

#include <mutex>
#include <set>

#include "doppio/base/lists.h"
#include "doppio/base/text.h"
#include "doppio/runtime/net/dataflow.h"
#include "doppio/workspace/workspace.h"

namespace doppio {
namespace {

using internal::Contains;
using Names = std::vector<std::string>;

constexpr const char* kNetName = "predict_net";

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
  Workspace workspace;
  Names inputs;
  Names unset;        // By the init net.
  Names overwritten;  // By the net.
  Names positional;
  Names outputs;
  // The init net's values of the blobs that the last call fed.
  std::map<std::string, Tensor> displaced;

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
    for (const std::string& name : overwritten) {
      Require(given.contains(name), "the net writes to its weight '{}'; run it in a Workspace",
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
      if (!Contains(unset, name)) displaced.try_emplace(name, workspace.PeekBlob(name));
      workspace.FeedBlob(name, std::move(value));
    }
  }
};

Predictor::Predictor(const NetDef& init_net, const NetDef& predict_net)
    : state_(std::make_unique<State>()) {
  State& state = *state_;
  state.workspace.RunNetOnce(init_net);
  state.inputs = InputsInOrder(predict_net);
  for (const std::string& name : state.inputs) {
    if (state.workspace.HasBlob(name)) continue;
    state.unset.push_back(name);
    state.workspace.CreateBlob(name);
  }
  state.positional =
      state.unset.empty() ? LeadingDataInputs(predict_net, state.inputs) : state.unset;
  state.overwritten = internal::OverwrittenInputs(predict_net);
  state.outputs.assign(predict_net.external_output().begin(), predict_net.external_output().end());
  if (state.outputs.empty()) state.outputs = internal::UnreadOutputs(predict_net);

  NetDef named = predict_net;
  named.set_name(kNetName);
  state.workspace.CreateNet(named);
}

Predictor::Predictor(Predictor&&) noexcept = default;
Predictor& Predictor::operator=(Predictor&&) noexcept = default;
Predictor::~Predictor() = default;

std::vector<Tensor> Predictor::RunByName(std::map<std::string, Tensor> inputs) {
  const std::scoped_lock lock(state_->mutex);
  state_->Check(inputs);
  state_->Feed(std::move(inputs));
  state_->workspace.RunNet(kNetName);
  std::vector<Tensor> outputs;
  outputs.reserve(state_->outputs.size());
  for (const std::string& name : state_->outputs)
    outputs.push_back(state_->workspace.FetchBlob(name));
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

void Predictor::SetThreads(int threads) {
  const std::scoped_lock lock(state_->mutex);
  state_->workspace.SetThreads(threads);
}

void Predictor::SetCancelCallback(std::function<bool()> cancelled) {
  const std::scoped_lock lock(state_->mutex);
  state_->workspace.SetCancelCallback(std::move(cancelled));
}

}  // namespace doppio
