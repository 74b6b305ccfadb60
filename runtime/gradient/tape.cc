// What the net inside a While or a Do saves for its backward pass.
#include "doppio/runtime/gradient/backward_pass.h"
#include "doppio/runtime/op/arguments.h"

namespace doppio::internal {

std::string BackwardPass::TapeFor(const ForwardOp& forward) {
  return tape_.empty() ? names_.Numbered("_" + forward.op.label() + "_tape") : tape_;
}

std::string BackwardPass::FromTape(int position, const std::string& blob, bool shape_only) {
  const int64_t slot = names_.NewSlot();
  InsertPush(position, blob, slot, shape_only);
  std::string saved = names_.Numbered("_" + blob + "_saved");
  EmitPop(saved, slot);
  return saved;
}

void BackwardPass::InsertPush(int position, const std::string& blob, int64_t slot,
                              bool shape_only) {
  OperatorDef& push = inserted_[position].emplace_back(helpers_.push);
  push.add_input(tape_);
  push.add_input(blob);
  ResetArgument(push, "slot").set_i(slot);
  if (shape_only) ResetArgument(push, "shape_only").set_i(1);
}

void BackwardPass::EmitPop(const std::string& blob, int64_t slot) {
  OperatorDef pop = helpers_.pop;
  ResetArgument(pop, "slot").set_i(slot);
  EmitHelper(std::move(pop), blob, {tape_}, {blob});
}

OperatorDef BackwardPass::Flag(bool value) const {
  OperatorDef flag = helpers_.flag;
  ResetArgument(flag, "value").set_i(value ? 1 : 0);
  return flag;
}

void BackwardPass::PushFlag(const std::string& blob, bool value, int64_t slot) {
  inserted_[net_.op_size()].emplace_back(Flag(value)).add_output(blob);
  InsertPush(net_.op_size(), blob, slot, /*shape_only=*/false);
}

void BackwardPass::CreateTape() {
  inserted_[0].insert(inserted_[0].begin(), helpers_.create_tape)->add_output(tape_);
}

}  // namespace doppio::internal
