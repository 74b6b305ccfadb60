#include "doppio/runtime/net/dataflow.h"

#include <string_view>
#include <unordered_set>

namespace doppio::internal {

std::vector<std::string> FreeInputs(const NetDef& net) {
  std::vector<std::string> free;
  std::unordered_set<std::string_view> seen;
  for (const OperatorDef& op : net.op()) {
    for (const std::string& input : op.input()) {
      if (seen.insert(input).second) free.push_back(input);
    }
    seen.insert(op.output().begin(), op.output().end());
  }
  return free;
}

std::vector<std::string> OverwrittenInputs(const NetDef& net) {
  std::unordered_set<std::string_view> written;
  for (const OperatorDef& op : net.op()) written.insert(op.output().begin(), op.output().end());
  std::vector<std::string> inputs = FreeInputs(net);
  std::erase_if(inputs, [&](const std::string& input) { return !written.contains(input); });
  return inputs;
}

std::vector<std::string> UnreadOutputs(const NetDef& net) {
  std::unordered_set<std::string_view> unread;
  for (const OperatorDef& op : net.op()) {
    for (const std::string& input : op.input()) unread.erase(input);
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
