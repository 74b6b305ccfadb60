#include "doppio/workspace/averaging.h"

#include "doppio/base/lists.h"
#include "doppio/runtime/net/dataflow.h"
#include "doppio/runtime/op/arguments.h"
#include "doppio/runtime/op/parsed_op.h"
#include "doppio/workspace/registry.h"

namespace doppio::internal {
namespace {

using SortedNames = std::set<std::string>;

// One past the last gradient operator.
int EndOfBackwardPass(const NetDef& net) {
  int end = net.op_size();
  while (end > 0 && !IsGradientOperator(net.op(end - 1))) --end;
  return end;
}

bool HasAny(const SortedNames& set, const google::protobuf::RepeatedPtrField<std::string>& names) {
  return std::ranges::any_of(names, [&](const auto& name) { return set.contains(name); });
}

// The blobs that hold a gradient, or something made from one, when the backward pass ends.
SortedNames GradientsAtTheEnd(const NetDef& net, int end, const SortedNames& parameters) {
  SortedNames gradients;
  for (int i = 0; i < end; ++i) {
    const OperatorDef& op = net.op(i);
    const bool derived = IsGradientOperator(op) || HasAny(gradients, op.input());
    for (const std::string& output : op.output()) {
      Require(!derived || IsGradientOperator(op) || !parameters.contains(output),
              "op {} ({}) updates '{}' before the last gradient is made; give each backward pass a "
              "net of its own",
              i, op.type(), output);
      derived ? void(gradients.insert(output)) : void(gradients.erase(output));
    }
  }
  return gradients;
}

// What the updates need from before them.
struct Needs {
  SortedNames all;
  SortedNames ever_read;  // All that they read, also what is made after the backward pass.
  SortedNames rows;       // Those that are the values of a sparse gradient.
  std::vector<std::pair<int, int>> index_inputs;  // Operator and input.
};

Needs NeedsOfUpdates(const NetDef& net, int end, const SortedNames& parameters) {
  Needs needs;
  for (int i = net.op_size() - 1; i >= end; --i) {
    const OperatorDef& op = net.op(i);
    const bool updates = HasAny(parameters, op.output());
    if (!updates && !HasAny(needs.all, op.output())) continue;
    const bool makes_rows = HasAny(needs.rows, op.output());
    for (const std::string& output : op.output()) {
      needs.all.erase(output);
      needs.rows.erase(output);
    }
    needs.all.insert(op.input().begin(), op.input().end());
    needs.ever_read.insert(op.input().begin(), op.input().end());
    if (makes_rows && op.input_size() > 0) needs.rows.insert(op.input(0));
    if (!updates) continue;

    const ParsedOp parsed(op, i, GlobalRegistry());
    const auto port = [&](int input) { return parsed.signature().input(input).name; };
    for (int indices = 0; indices < op.input_size(); ++indices) {
      if (port(indices) != "indices") continue;
      needs.index_inputs.emplace_back(i, indices);
      for (int input = 0; input < op.input_size(); ++input) {
        if (port(input) == "grad" || port(input) == "U") needs.rows.insert(op.input(input));
      }
    }
  }
  return needs;
}

class Rewriter {
 public:
  explicit Rewriter(NetDef& net) : net_(net), end_(EndOfBackwardPass(net)) {
    for (const std::string& name : AllBlobs(net)) taken_.insert(name);
    for (int i = 0; i < end_; ++i) {
      for (const std::string& name : net.op(i).output()) writers_[name] = i;
    }
  }

  // A gradient is sent as soon as it is final. The means replace the gradients only after the
  // backward pass, which may need this rank's own.
  void Average(const SortedNames& gradients) {
    OperatorDef finish = MakeOperator("FinishAverage");
    for (int i = 0; i < end_; ++i) {
      for (const std::string& name : net_.op(i).output()) {
        if (!gradients.contains(name) || writers_.at(name) != i) continue;
        OperatorDef& start = Insert(i + 1, "StartAverage", name);
        if (finish.output().empty()) ResetArgument(start, "first").set_i(1);
        if (start.has_device_option()) *finish.mutable_device_option() = start.device_option();
        finish.add_output(name);
      }
    }
    if (!finish.output().empty()) inserted_[end_].push_back(finish);
  }

  void GatherRows(const std::string& values) {
    const std::string gathered = Gather(end_, values, /*average=*/true);
    for (int i = end_; i < net_.op_size(); ++i) {
      for (auto* names :
           {net_.mutable_op(i)->mutable_input(), net_.mutable_op(i)->mutable_output()})
        std::replace(names->begin(), names->end(), values, gathered);
    }
  }

  void GatherIndices(int op, int input) {
    net_.mutable_op(op)->set_input(input, Gather(op, net_.op(op).input(input), /*average=*/false));
  }

  // Noise that goes into the updates must be the same on all ranks, or their weights drift apart.
  void ShareNoise(const SortedNames& needed) {
    for (int i = end_; i < net_.op_size(); ++i) {
      const ParsedOp op(net_.op(i), i, GlobalRegistry());
      if (op.pure() || op.is_workspace_op()) continue;
      for (const std::string& name : op.outputs()) {
        if (needed.contains(name)) Insert(i + 1, "Broadcast", name).add_output(name);
      }
    }
  }

  void Finish() {
    google::protobuf::RepeatedPtrField<OperatorDef> ops;
    for (int i = 0; i <= net_.op_size(); ++i) {
      for (OperatorDef& op : inserted_[i]) *ops.Add() = std::move(op);
      if (i < net_.op_size()) *ops.Add() = std::move(*net_.mutable_op(i));
    }
    net_.mutable_op()->Swap(&ops);
  }

 private:
  // On the device where its input is made.
  OperatorDef& Insert(int before, const char* type, const std::string& input) {
    OperatorDef& op = inserted_[before].emplace_back(MakeOperator(type, {input}));
    if (const auto writer = writers_.find(input);
        writer != writers_.end() && net_.op(writer->second).has_device_option())
      *op.mutable_device_option() = net_.op(writer->second).device_option();
    return op;
  }

  std::string Gather(int before, const std::string& blob, bool average) {
    std::string gathered = blob + "_gathered";
    while (!taken_.insert(gathered).second) gathered += '_';
    OperatorDef& op = Insert(before, "Allgather", blob);
    op.add_output(gathered);
    if (average) ResetArgument(op, "average").set_i(1);
    return gathered;
  }

  NetDef& net_;
  const int end_;
  SortedNames taken_;
  std::map<std::string, int> writers_;  // The last, up to the end of the backward pass.
  std::map<int, std::vector<OperatorDef>> inserted_;  // By the operator that they come before.
};

}  // namespace

bool ExchangeBeforeUpdates(NetDef& net, const SortedNames& parameters) {
  for (const OperatorDef& op : net.op())
    Require(op.type() != "FinishAverage" && !(op.type() == "Allgather" && op.output_size() == 1 &&
                                              op.output(0).ends_with("_gathered")),
            "the net is data-parallel already");
  const int end = EndOfBackwardPass(net);
  const Needs needs = NeedsOfUpdates(net, end, parameters);
  SortedNames dense = GradientsAtTheEnd(net, end, parameters);
  std::erase_if(dense, [&](const std::string& name) { return !needs.all.contains(name); });
  if (dense.empty()) return false;
  const SortedNames gradients = dense;
  std::erase_if(dense, [&](const std::string& name) { return needs.rows.contains(name); });
  for (const auto& [op, input] : needs.index_inputs) dense.erase(net.op(op).input(input));

  Rewriter rewriter(net);
  rewriter.ShareNoise(needs.ever_read);
  rewriter.Average(dense);
  for (const std::string& name : gradients) {
    if (needs.rows.contains(name)) rewriter.GatherRows(name);
  }
  for (const auto& [op, input] : needs.index_inputs) rewriter.GatherIndices(op, input);
  rewriter.Finish();
  return true;
}

SortedNames TrainedInputs(const NetDef& net) {
  const Names overwritten = OverwrittenInputs(net);
  const int end = EndOfBackwardPass(net);
  SortedNames derived = GradientsAtTheEnd(net, end, {});
  SortedNames trained;
  for (int i = end; i < net.op_size(); ++i) {
    const OperatorDef& op = net.op(i);
    if (!HasAny(derived, op.input())) continue;
    derived.insert(op.output().begin(), op.output().end());
    trained.insert(op.output().begin(), op.output().end());
  }
  std::erase_if(trained, [&](const std::string& name) { return !Contains(overwritten, name); });
  return trained;
}

void AverageGradients(NetDef& net, const SortedNames& gradients) {
  Rewriter rewriter(net);
  rewriter.Average(gradients);
  rewriter.Finish();
}

}  // namespace doppio::internal
