#include "doppio/workspace/data_parallel.h"

#include "doppio/base/error.h"
#include "doppio/runtime/mpi/group.h"
#include "doppio/runtime/net/dataflow.h"
#include "doppio/runtime/op/arguments.h"
#include "doppio/workspace/averaging.h"

namespace doppio {
namespace {

void LetRankZeroSave(NetDef& net) {
  for (OperatorDef& op : *net.mutable_op()) {
    if (op.type() == "Save" || op.type() == "Checkpoint" || op.type() == "Snapshot")
      internal::ResetArgument(op, "rank").set_i(0);
    for (Argument& arg : *op.mutable_arg()) {
      if (arg.has_n()) LetRankZeroSave(*arg.mutable_n());
    }
  }
}

OperatorDef& AddBroadcast(const std::string& name, NetDef& net) {
  return *net.add_op() = internal::MakeOperator("Broadcast", {name}, {name});
}

}  // namespace

int Rank() { return internal::WorldGroup().rank(); }
int RankCount() { return internal::WorldGroup().size(); }

void MakeDataParallel(NetDef& init_net, NetDef& train_net) {
  internal::FreeInputs(init_net);  // Refuses nets that are nested too deep.
  std::map<std::string, const OperatorDef*> makers;
  for (const OperatorDef& op : init_net.op()) {
    for (const std::string& name : op.output()) makers.emplace(name, &op);
  }
  std::set<std::string> parameters;
  for (const std::string& name : internal::FreeInputs(train_net)) {
    if (makers.contains(name)) parameters.insert(name);
  }
  // Weights that were fed, or loaded with load_all, are known by their updates.
  const internal::Names overwritten = internal::OverwrittenInputs(train_net);
  const std::set<std::string> trained = internal::TrainedInputs(train_net);
  Require(
      internal::ExchangeBeforeUpdates(train_net, {overwritten.begin(), overwritten.end()}),
      "no gradient in '{}' leads to an update of a parameter; add the gradient operators and the "
      "optimiser first",
      train_net.name());

  for (const std::string& name : parameters) {
    OperatorDef& op = AddBroadcast(name, init_net);
    if (makers[name]->has_device_option())
      *op.mutable_device_option() = makers[name]->device_option();
  }
  // The others may be fed after the init net, so they wait for the first step.
  const int rest = train_net.op_size();
  for (const std::string& name : trained) {
    if (!parameters.contains(name))
      internal::ResetArgument(AddBroadcast(name, train_net), "once").set_i(1);
  }
  auto& ops = *train_net.mutable_op();
  std::rotate(ops.pointer_begin(), ops.pointer_begin() + rest, ops.pointer_end());
  LetRankZeroSave(init_net);
  LetRankZeroSave(train_net);
}

}  // namespace doppio
