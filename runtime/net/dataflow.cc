#include "doppio/runtime/net/dataflow.h"

#include <string_view>
#include <unordered_set>

#include "doppio/proto/io.h"

namespace doppio::internal {

BlobNames NestedBlobs(const OperatorDef& op) {
  RequireShallow(op);
  BlobNames nested;
  std::unordered_set<std::string> read;
  std::unordered_set<std::string> written;
  for (const Argument& arg : op.arg()) {
    if (!arg.has_n()) continue;
    std::unordered_set<std::string> own;
    for (const OperatorDef& inner : arg.n().op()) {
      BlobNames blobs = NestedBlobs(inner);
      blobs.inputs.insert(blobs.inputs.begin(), inner.input().begin(), inner.input().end());
      blobs.outputs.insert(blobs.outputs.begin(), inner.output().begin(), inner.output().end());
      for (const std::string& input : blobs.inputs) {
        if (!own.contains(input) && read.insert(input).second) nested.inputs.push_back(input);
      }
      for (const std::string& output : blobs.outputs) {
        own.insert(output);
        if (written.insert(output).second) nested.outputs.push_back(output);
      }
    }
  }
  return nested;
}

// Nets written by hand rarely set the flag.
bool IsGradientOperator(const OperatorDef& op) {
  return op.is_gradient_op() || (op.type().ends_with("Gradient") && op.type() != "StopGradient");
}

std::vector<std::string> FreeInputs(const NetDef& net) {
  std::vector<std::string> free;
  std::unordered_set<std::string> seen;
  for (const OperatorDef& op : net.op()) {
    const BlobNames nested = NestedBlobs(op);
    const auto read = [&](const std::string& input) {
      if (seen.insert(input).second) free.push_back(input);
    };
    std::for_each(op.input().begin(), op.input().end(), read);
    std::for_each(nested.inputs.begin(), nested.inputs.end(), read);
    seen.insert(op.output().begin(), op.output().end());
    seen.insert(nested.outputs.begin(), nested.outputs.end());
  }
  return free;
}

std::vector<std::string> OverwrittenInputs(const NetDef& net) {
  std::unordered_set<std::string> written;
  for (const OperatorDef& op : net.op()) {
    written.insert(op.output().begin(), op.output().end());
    for (std::string& name : NestedBlobs(op).outputs) written.insert(std::move(name));
  }
  std::vector<std::string> inputs = FreeInputs(net);
  std::erase_if(inputs, [&](const std::string& input) { return !written.contains(input); });
  return inputs;
}

std::vector<std::string> UnreadOutputs(const NetDef& net) {
  std::unordered_set<std::string_view> unread;
  for (const OperatorDef& op : net.op()) {
    for (const std::string& input : op.input()) unread.erase(input);
    for (const std::string& input : NestedBlobs(op).inputs) unread.erase(input);
    unread.insert(op.output().begin(), op.output().end());
  }
  std::vector<std::string> outputs;
  for (const OperatorDef& op : net.op()) {
    for (const std::string& output : op.output()) {
      if (unread.erase(output) > 0) outputs.push_back(output);
    }
  }
  return outputs;
}

std::vector<std::string> OutputsOf(const NetDef& net) {
  if (net.external_output().empty()) return UnreadOutputs(net);
  return {net.external_output().begin(), net.external_output().end()};
}

}  // namespace doppio::internal
