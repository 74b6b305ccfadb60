// The gradients of If, Do and While.
#include <deque>

#include "doppio/runtime/gradient/backward_pass.h"
#include "doppio/runtime/net/control_flow.h"
#include "doppio/runtime/op/arguments.h"

namespace doppio::internal {

void BackwardPass::AddBackwardNets(const Names& arguments, const ForwardOp& forward,
                                   OperatorDef& def) {
  // A blob that one net writes and another leaves alone is an input of that other.
  NameMap<Overwrite> inputs;
  for (const std::string& blob : forward.nested.inputs) inputs[blob] = overwrites_[blob];
  for (size_t i = 0; i < forward.outputs.size(); ++i)
    inputs[forward.outputs[i]] = forward.output_overwrites[i];
  const NameMap<std::string> seeds = SeedsOf(forward);
  std::deque<BackwardPass> passes;
  for (const std::string& argument : arguments)
    passes.push_back(NestedPass(forward, argument, inputs, seeds, tape_));
  NameMap<std::string> targets;
  for (const auto& [blob, overwrite] : inputs) {
    const auto reaches = [&name = blob](const BackwardPass& pass) { return pass.Reaches(name); };
    if (std::ranges::any_of(passes, reaches))
      def.add_output(targets[blob] = NewContribution(blob, Reusable(seeds, blob)));
  }
  for (size_t i = 0; i < passes.size(); ++i) {
    BackwardPass& pass = passes[i];
    for (const auto& [blob, target] : targets) {
      if (pass.Reaches(blob) || !tape_.empty()) continue;
      // Without a tape, only the blob's later shape is known.
      const bool seeded = seeds.contains(blob);
      if (!seeded) RequireNotOverwritten(blob, inputs.at(blob), /*shape_only=*/true);
      assumes_shapes_ |= seeded;
      pass.EmitHelper(helpers_.zeros_like, blob, {seeded ? seeds.at(blob) : blob},
                      {pass.NewContribution(blob, std::nullopt)});
    }
    pass.WriteTotals(targets);
    *ResetArgument(def, arguments[i]).mutable_n() = EndNestedPass(forward, arguments[i], pass);
  }
}

void BackwardPass::DifferentiateDo(const ForwardOp& forward) {
  const std::vector<Binding> bindings = BindingsOf(forward.def);
  const NameMap<std::string> outer_seeds = SeedsOf(forward);
  NameMap<Overwrite> overwrites;
  NameMap<std::string> seeds;
  for (const std::string& blob : AllBlobs(NetArgument(forward.def, "net"))) {
    names_.Take(blob);
    overwrites[blob] = OverwriteBy(forward);
  }
  for (const auto& [inner, outer, is_output] : bindings) {
    if (inner == outer) overwrites[inner] = overwrites_[outer];
    if (outer_seeds.contains(outer)) seeds[inner] = outer_seeds.at(outer);
  }
  BackwardPass pass = NestedPass(forward, "net", overwrites, seeds, TapeFor(forward));
  NameMap<std::string> targets;
  for (const auto& [inner, outer, is_output] : bindings) {
    if (pass.Reaches(inner)) targets[inner] = NewContribution(outer, Reusable(outer_seeds, outer));
  }
  pass.WriteTotals(targets);
  if (pass.ChangesNet()) {
    if (tape_.empty()) pass.CreateTape();
    AddBinding(Extended(forward), pass.tape_, /*is_output=*/tape_.empty());
  }
  EmitInline(EndNestedPass(forward, "net", pass), forward);
}

void BackwardPass::DifferentiateWhile(ForwardOp& forward) {
  NameMap<Overwrite> overwrites;
  for (const Names* blobs : {&forward.nested.inputs, &forward.outputs}) {
    for (const std::string& blob : *blobs) overwrites[blob] = overwrites_[blob];
  }
  const std::string tape = TapeFor(forward);
  NameMap<std::string> carried = SeedsOf(forward);
  // A gradient may take several iterations to get to a blob. Passes that are thrown away find
  // all.
  for (size_t count = 0; std::exchange(count, carried.size()) < carried.size();) {
    for (const char* argument : kWhileNets) {
      const BackwardPass trial = NestedPass(forward, argument, overwrites, carried, tape);
      for (const auto& [blob, overwrite] : overwrites) {
        if (trial.Reaches(blob)) carried.try_emplace(blob, blob + suffix_);
      }
    }
  }
  StartCarrying(forward, carried);

  std::deque<BackwardPass> passes;
  for (const char* argument : kWhileNets) {
    passes.push_back(NestedPass(forward, argument, overwrites, carried, tape));
    passes.back().WriteTotals(carried);
  }
  BackwardPass& init = passes[0];
  const std::string again = names_.Numbered("_" + forward.op.label() + "_again");
  const int64_t slot = names_.NewSlot();
  init.PushFlag(again, false, slot);
  passes[2].PushFlag(again, true, slot);
  passes[1].EmitPop(again, slot);
  if (tape_.empty()) {
    init.CreateTape();
    Extended(forward).add_output(tape);
  }

  OperatorDef loop = MakeOperator(forward.def.type(), {again}, {again});
  loop.set_is_gradient_op(true);
  if (forward.def.has_device_option()) *loop.mutable_device_option() = forward.def.device_option();
  for (const auto& [blob, gradient] : carried) {
    loop.add_input(gradient);
    loop.add_output(gradient);
  }
  for (const int i : {1, 2})
    *ResetArgument(loop, kWhileNets[i]).mutable_n() =
        EndNestedPass(forward, kWhileNets[i], passes[i]);
  EmitHelper(Flag(false), again, {}, {again});
  emitted_.push_back(std::move(loop));
  EmitInline(EndNestedPass(forward, kWhileNets[0], init), forward);
}

void BackwardPass::StartCarrying(const ForwardOp& forward, NameMap<std::string>& carried) {
  const NameMap<std::string> seeds = SeedsOf(forward);
  NameMap<Overwrite> later;
  for (size_t i = 0; i < forward.outputs.size(); ++i)
    later[forward.outputs[i]] = forward.output_overwrites[i];
  for (auto entry = carried.begin(); entry != carried.end(); ++entry) {
    const std::string& blob = entry.key();
    const std::string& gradient = entry.value() = NewContribution(blob, Reusable(seeds, blob));
    if (!seeds.contains(blob)) {
      const Overwrite& overwrite = later.contains(blob) ? later.at(blob) : overwrites_[blob];
      const std::string like = ValueAt(forward.index + 1, blob, overwrite, /*shape_only=*/true);
      EmitHelper(helpers_.zeros_like, blob, {like}, {gradient});
    } else if (seeds.at(blob) != gradient) {
      EmitHelper(helpers_.identity, blob, {seeds.at(blob)}, {gradient});
    }
  }
}

NameMap<std::string> BackwardPass::SeedsOf(const ForwardOp& forward) {
  NameMap<std::string> seeds;
  for (size_t i = 0; i < forward.outputs.size(); ++i) {
    if (const auto& gradient = forward.output_gradients[i]) seeds[forward.outputs[i]] = *gradient;
  }
  return seeds;
}

std::optional<std::string> BackwardPass::Reusable(const NameMap<std::string>& seeds,
                                                  const std::string& blob) const {
  if (!seeds.contains(blob) || shared_.contains(seeds.at(blob))) return std::nullopt;
  return seeds.at(blob);
}

Overwrite BackwardPass::OverwriteBy(const ForwardOp& forward) {
  const Overwrite::Writer writer = {forward.index, &forward.def};
  return {writer, writer};
}

BackwardPass BackwardPass::NestedPass(const ForwardOp& forward, const std::string& argument,
                                      const NameMap<Overwrite>& overwrites,
                                      const NameMap<std::string>& seeds, const std::string& tape) {
  try {
    names_.CountNestedPass();
    BackwardPass pass(NetArgument(forward.def, argument), registry_, helpers_, names_,
                      "_" + argument + suffix_);
    pass.overwrites_ = overwrites;
    pass.tape_ = tape;
    for (const auto& [blob, gradient] : seeds) pass.AddSharedContribution(gradient, blob);
    pass.VisitAll();
    return pass;
  } catch (const OperatorError& error) {
    Fail("in {}: {}", argument, error.what());
  }
}

NetDef BackwardPass::EndNestedPass(const ForwardOp& forward, const std::string& argument,
                                   BackwardPass& pass) {
  NetDef backward = pass.net_;
  backward.clear_op();
  backward.clear_external_output();
  if (pass.ChangesNet()) {
    NetDef& net = *MutableArgument(Extended(forward), argument).mutable_n();
    net.clear_op();
    for (int i = 0; i <= pass.net_.op_size(); ++i) {
      for (OperatorDef& op : pass.inserted_[i]) *net.add_op() = std::move(op);
      if (i < pass.net_.op_size())
        *net.add_op() = pass.extended_.contains(i) ? pass.extended_.at(i) : pass.net_.op(i);
    }
  }
  for (OperatorDef& op : pass.emitted_) *backward.add_op() = std::move(op);
  assumes_shapes_ |= pass.assumes_shapes_;
  return backward;
}

void BackwardPass::EmitInline(NetDef net, const ForwardOp& forward) {
  const DeviceOption& device =
      net.device_option().has_device_type() ? net.device_option() : forward.def.device_option();
  for (OperatorDef& op : *net.mutable_op()) {
    if (device.has_device_type() && !op.device_option().has_device_type())
      *op.mutable_device_option() = device;
    emitted_.push_back(std::move(op));
  }
}

bool BackwardPass::Reaches(const std::string& blob) const {
  return contributions_.contains(blob) || slices_.contains(blob);
}

void BackwardPass::WriteTotals(const NameMap<std::string>& targets) {
  NameMap<std::string> totals;
  for (const auto& [blob, target] : targets) {
    std::string total = Reaches(blob) ? *Total(blob) : FromTape(0, blob, /*shape_only=*/true);
    if (total != target && shared_.contains(total)) {  // It may be another blob's target.
      const std::string seed = std::exchange(total, names_.Fresh(blob + suffix_));
      EmitHelper(helpers_.identity, blob, {seed}, {total});
    }
    totals[blob] = total;
  }
  for (const auto& [blob, total] : totals) {
    if (total != targets.at(blob)) EmitHelper(helpers_.identity, blob, {total}, {targets.at(blob)});
  }
}

}  // namespace doppio::internal
