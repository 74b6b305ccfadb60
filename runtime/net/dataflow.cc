#include "doppio/runtime/net/dataflow.h"

#include <string_view>
#include <unordered_set>

#include "doppio/base/name_map.h"
#include "doppio/proto/io.h"
#include "doppio/runtime/net/control_flow.h"
#include "doppio/runtime/op/step_net.h"

namespace doppio::internal {
namespace {

struct Use {
  bool read_first = false;
  bool written = false;
};

// `uses` are those of what has run before.
NameMap<Use> UsesOf(const NetDef& net, NameMap<Use> uses = {}) {
  for (const OperatorDef& op : net.op()) {
    const BlobNames nested = NestedBlobs(op);
    for (const std::string& name : op.input()) uses.try_emplace(name, Use{.read_first = true});
    for (const std::string& name : nested.inputs) uses.try_emplace(name, Use{.read_first = true});
    for (const std::string& name : op.output()) uses[name].written = true;
    for (const std::string& name : nested.outputs) uses[name].written = true;
  }
  return uses;
}

NameMap<Use> OuterUsesOfBody(const NetDef& body) {
  NameMap<Use> uses = UsesOf(body);
  for (const std::string& name : body.external_output())
    uses.try_emplace(name, Use{.read_first = true});
  for (const std::string& name : body.external_input()) uses[name].read_first = false;
  for (auto use = uses.begin(); use != uses.end(); ++use) use.value().written = false;
  return uses;
}

// The operator supplies the timestep, the states and the blobs that are linked to a buffer.
Names OuterInputsOfStepNet(const OperatorDef& op, const NetDef& step_net) {
  NameSet<> known;
  Names read;
  std::string timestep = "timestep";
  for (const Argument& arg : op.arg()) {
    if (arg.name() == "timestep") timestep = arg.s();
    if (arg.name() == "link_internal" || arg.name() == "recurrent_states")
      known.insert(arg.strings().begin(), arg.strings().end());
  }
  known.insert(timestep);
  const auto note = [&](const auto& names) {
    for (const std::string& name : names) {
      if (known.insert(name).second) read.push_back(name);
    }
  };
  for (const Argument& arg : op.arg()) {
    if (arg.name() == "link_external") note(arg.strings());
  }
  for (const OperatorDef& inner : step_net.op()) {
    note(inner.input());
    known.insert(inner.output().begin(), inner.output().end());
  }
  return read;
}

NameMap<Use> UsesOfWhile(const OperatorDef& op) {
  NameMap<Use> uses;
  for (const char* net : kWhileNets) uses = UsesOf(NetArgument(op, net), std::move(uses));
  return uses;
}

// Only its outputs can be written.
NameMap<Use> OuterUsesOfDo(const OperatorDef& op) {
  NameMap<Use> inner = UsesOf(NetArgument(op, "net"));
  NameMap<Use> uses;
  for (const Binding& blob : BindingsOf(op))
    uses[blob.outer] = {inner[blob.inner].read_first, blob.is_output};
  return uses;
}

Names BlobsWhere(const NetDef& net, bool (*wanted)(Use)) {
  Names names;
  for (const auto& [name, use] : UsesOf(net)) {
    if (wanted(use)) names.push_back(name);
  }
  return names;
}

}  // namespace

BlobNames NestedBlobs(const OperatorDef& op) {
  RequireShallow(op);
  BlobNames nested;
  if (IsWhile(op) || IsDo(op)) {
    for (const auto& [name, use] : IsDo(op) ? OuterUsesOfDo(op) : UsesOfWhile(op)) {
      if (use.read_first) nested.inputs.push_back(name);
      if (use.written) nested.outputs.push_back(name);
    }
    return nested;
  }
  std::unordered_set<std::string> read;
  std::unordered_set<std::string> written;
  for (const Argument& arg : op.arg()) {
    if (arg.name() == kStepNet) return {OuterInputsOfStepNet(op, NetIn(arg)), {}};
    if (!arg.has_n()) continue;
    const bool is_body = arg.name() == "body";
    for (const auto& [name, use] : is_body ? OuterUsesOfBody(arg.n()) : UsesOf(arg.n())) {
      if (use.read_first && read.insert(name).second) nested.inputs.push_back(name);
      if (use.written && written.insert(name).second) nested.outputs.push_back(name);
    }
  }
  return nested;
}

// Nets written by hand rarely set the flag.
bool IsGradientOperator(const OperatorDef& op) {
  return op.is_gradient_op() || (op.type().ends_with("Gradient") && op.type() != "StopGradient");
}

Names AllBlobs(const NetDef& net) {
  return BlobsWhere(net, [](Use) { return true; });
}

Names WrittenBlobs(const NetDef& net) {
  return BlobsWhere(net, [](Use use) { return use.written; });
}

Names FreeInputs(const NetDef& net) {
  return BlobsWhere(net, [](Use use) { return use.read_first; });
}

Names OverwrittenInputs(const NetDef& net) {
  return BlobsWhere(net, [](Use use) { return use.read_first && use.written; });
}

Names UnreadOutputs(const NetDef& net) {
  std::unordered_set<std::string_view> unread;
  for (const OperatorDef& op : net.op()) {
    for (const std::string& input : op.input()) unread.erase(input);
    for (const std::string& input : NestedBlobs(op).inputs) unread.erase(input);
    unread.insert(op.output().begin(), op.output().end());
  }
  Names outputs;
  for (const OperatorDef& op : net.op()) {
    for (const std::string& output : op.output()) {
      if (unread.erase(output) > 0) outputs.push_back(output);
    }
  }
  return outputs;
}

Names OutputsOf(const NetDef& net) {
  if (net.external_output().empty()) return UnreadOutputs(net);
  return {net.external_output().begin(), net.external_output().end()};
}

}  // namespace doppio::internal
