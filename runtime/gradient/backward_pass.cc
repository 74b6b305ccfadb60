#include "doppio/runtime/gradient/backward_pass.h"

#include "doppio/base/lists.h"
#include "doppio/runtime/net/control_flow.h"
#include "doppio/runtime/op/arguments.h"

namespace doppio::internal {
namespace {

using Kind = GradientBlob::Kind;

// Old exports have a step net as text.
bool HoldsANet(const Argument& arg) { return arg.has_n() || arg.name() == "step_net"; }

}  // namespace

void RequireNotOverwritten(const std::string& blob, const Overwrite& overwrite, bool shape_only) {
  if (const auto& writer = shape_only ? overwrite.shape : overwrite.values) {
    Fail(
        "the gradient needs the {} of '{}', which op {} ({}) overwrites; give that output a name "
        "of its own",
        shape_only ? "shape" : "values", blob, writer->index, writer->def->type());
  }
}

void BackwardPass::Seed(std::span<const GradientSeed> seeds) {
  for (const GradientSeed& seed : seeds) names_.RequireTaken(seed.blob);
  for (const GradientSeed& seed : seeds) {
    if (seed.gradient) names_.Take(*seed.gradient);
  }
  for (const auto& [blob, given] : seeds) {
    const std::string gradient = given ? *given : names_.Fresh(blob + "_autogen_grad");
    if (!given) EmitHelper(helpers_.ones_like, blob, {blob}, {gradient});
    AddSharedContribution(gradient, blob);
  }
}

void BackwardPass::VisitAll() {
  for (int i = net_.op_size() - 1; i >= 0; --i) Visit(i);
}

void BackwardPass::AddFurtherOutputs(NetDef& net) const {
  for (const auto& [index, def] : extended_) *net.mutable_op(index) = def;
}

Gradients BackwardPass::Finish(NetDef& net, bool sparse) {
  while (!contributions_.empty()) {
    const std::string blob = contributions_.begin()->first;
    const std::string total = *Total(blob);
    if (assumes_shapes_ && !overwrites_[blob].shape && !shared_.contains(total))
      EmitHelper(helpers_.reshape_like, blob, {total, blob}, {total});
  }
  while (!slices_.empty()) {
    const std::string blob = slices_.begin()->first;
    sparse ? JoinSlices(blob) : static_cast<void>(Total(blob));
  }
  for (OperatorDef& op : emitted_) *net.add_op() = std::move(op);
  return std::move(gradients_);
}

void BackwardPass::Visit(int index) {
  const OperatorDef& def = net_.op(index);
  const ParsedOp op(def, index, registry_);
  ForwardOp forward = {index, def, op, NestedBlobs(def), op.outputs()};
  for (const std::string& blob : forward.nested.outputs) {
    if (!Contains(op.outputs(), blob)) forward.outputs.push_back(blob);
  }
  for (const std::string& input : def.input())
    forward.input_overwrites.push_back(&overwrites_[input]);
  std::vector<bool> reached;
  for (int i = 0; i < std::ssize(forward.outputs); ++i) {
    forward.output_gradients.push_back(Total(forward.outputs[i]));
    reached.push_back(forward.output_gradients.back().has_value());
    Overwrite& overwrite = overwrites_[forward.outputs[i]];
    forward.output_overwrites.push_back(overwrite);
    overwrite.values = {index, &def};
    if (i >= def.output_size() || !op.KeepsSpec(i)) overwrite.shape = overwrite.values;
  }
  if (Contains(reached, true)) {
    op.WithErrorContext([&] {
      if (IsWhile(def)) return DifferentiateWhile(forward);
      if (IsDo(def)) return DifferentiateDo(forward);
      EmitRecipe(op.Gradient(reached), forward);
    });
  }
  // What was overwritten in place may get no gradient, and must not seem to have the result's.
  for (const InPlacePair& pair : op.in_place_pairs())
    gradients_.dense.erase(def.output(pair.output));
  if (forward.nested.inputs.empty()) return;
  const NameSet<std::string_view> written(forward.outputs.begin(), forward.outputs.end());
  for (const std::string& blob : forward.nested.inputs) {
    if (written.contains(blob)) gradients_.dense.erase(blob);
  }
}

OperatorDef& BackwardPass::Extended(const ForwardOp& forward) {
  return extended_.try_emplace(forward.index, forward.def).first->second;
}

void BackwardPass::AddFurtherOutput(const std::string& suffix, ForwardOp& forward) {
  const std::string name = names_.Fresh(forward.def.output(0) + "_" + suffix);
  Extended(forward).add_output(name);
  forward.outputs.push_back(name);
  forward.output_overwrites.push_back(tape_.empty() ? Overwrite() : OverwriteBy(forward));
  forward.output_gradients.emplace_back();
}

void BackwardPass::EmitRecipe(const GradientRecipe& recipe, ForwardOp& forward) {
  if (!recipe.further_output.empty()) AddFurtherOutput(recipe.further_output, forward);
  // With one operator, nothing reads an output's gradient after it has been written over.
  forward.may_run_in_place =
      recipe.ops.size() == 1 && recipe.passed_on.empty() && recipe.slices.empty();
  for (const GradientRecipe::PassOn& pass : recipe.passed_on) {
    if (const auto& gradient = forward.output_gradients.at(pass.output)) {
      AddSharedContribution(*gradient, forward.op.inputs().at(pass.input));
    }
  }
  for (const GradientRecipe::Op& emit : recipe.ops) {
    OperatorDef def;
    def.set_type(emit.type);
    def.set_is_gradient_op(true);
    *def.mutable_arg() = forward.def.arg();
    for (const auto& [name, value] : emit.args) ResetArgument(def, name).set_i(value);
    if (forward.def.has_engine()) def.set_engine(forward.def.engine());
    if (forward.def.has_device_option()) *def.mutable_device_option() = forward.def.device_option();
    for (const GradientBlob blob : emit.inputs) def.add_input(NameOf(blob, forward));
    for (const GradientBlob blob : emit.outputs) def.add_output(NameOf(blob, forward));
    if (!emit.branches.empty()) AddBackwardNets(emit.branches, forward, def);
    // Such a net would look for its blobs by name, and not on the tape.
    Require(tape_.empty() || !emit.branches.empty() || std::ranges::none_of(def.arg(), HoldsANet),
            "its gradient is not implemented inside a While or a Do");

    const ParsedOp parsed(def, net_.op_size() + static_cast<int>(emitted_.size()), registry_);
    for (int i = 0; i < def.input_size(); ++i)
      def.set_input(
          i, Intact(emit.inputs[i], def.input(i), parsed.signature().input(i).shape_only, forward));
    emitted_.push_back(std::move(def));
  }
  for (const GradientRecipe::Slice& slice : recipe.slices) {
    const std::string& table = forward.op.inputs().at(slice.input);
    const std::string indices =
        Intact(slice.indices, NameOf(slice.indices, forward), /*shape_only=*/false, forward);
    slice_shapes_[table] = Intact(Backward::In(slice.input), table, /*shape_only=*/true, forward);
    const std::string values = NameOf(slice.values, forward);
    shared_.insert(values);
    slices_[table].push_back({indices, values});
  }
}

std::string BackwardPass::NameOf(GradientBlob blob, ForwardOp& forward) {
  switch (blob.kind) {
    case Kind::kInput:
      return forward.op.inputs().at(blob.index);
    case Kind::kOutput:
      return forward.outputs.at(blob.index);
    case Kind::kOutputGradient:
      return OutputGradient(blob.index, forward);
    case Kind::kInputGradient:
      return NewContribution(forward.op.inputs().at(blob.index),
                             GradientToOverwrite(blob.index, forward));
    case Kind::kTemporary:
      break;
  }
  std::string& name = forward.temporaries[blob.index];
  if (name.empty()) name = names_.Numbered("_" + forward.op.label() + "_grad_temp");
  return name;
}

std::string BackwardPass::OutputGradient(int index, ForwardOp& forward) {
  std::optional<std::string>& gradient = forward.output_gradients.at(index);
  if (!gradient) {
    const std::string& blob = forward.outputs[index];
    const std::string like = Intact(Backward::Out(index), blob, /*shape_only=*/true, forward);
    gradient = names_.Fresh(blob + "_zero_grad");
    EmitHelper(helpers_.zeros_like, blob, {like}, {*gradient});
  }
  return *gradient;
}

std::string BackwardPass::NewContribution(const std::string& blob,
                                          const std::optional<std::string>& reused) {
  std::vector<std::string>& contributions = contributions_[blob];
  if (!contributions.empty() && !shared_.contains(contributions.front())) {
    return contributions.emplace_back(names_.Numbered("_" + blob + "_grad_autosplit"));
  }
  // It goes first, where Total will sum the others into it.
  return *contributions.insert(contributions.begin(),
                               reused ? *reused : names_.Fresh(blob + suffix_));
}

std::optional<std::string> BackwardPass::GradientToOverwrite(int input,
                                                             const ForwardOp& forward) const {
  if (!forward.may_run_in_place) return std::nullopt;
  for (const InPlacePair& pair : forward.op.in_place_pairs()) {
    const std::optional<std::string>& gradient = forward.output_gradients[pair.output];
    if (pair.input == input && gradient && !shared_.contains(*gradient)) return gradient;
  }
  return std::nullopt;
}

std::string BackwardPass::Intact(GradientBlob blob, const std::string& name, bool shape_only,
                                 const ForwardOp& forward) {
  if (blob.kind == Kind::kInput)
    return ValueAt(forward.index, name, *forward.input_overwrites[blob.index], shape_only);
  if (blob.kind == Kind::kOutput)
    return ValueAt(forward.index + 1, name, forward.output_overwrites[blob.index], shape_only);
  return name;
}

std::string BackwardPass::ValueAt(int position, const std::string& blob, const Overwrite& overwrite,
                                  bool shape_only) {
  if (!tape_.empty() && (shape_only ? overwrite.shape : overwrite.values))
    return FromTape(position, blob, shape_only);
  RequireNotOverwritten(blob, overwrite, shape_only);
  return blob;
}

void BackwardPass::AddSharedContribution(const std::string& gradient, const std::string& blob) {
  shared_.insert(gradient);
  contributions_[blob].push_back(gradient);
}

std::optional<std::string> BackwardPass::Total(const std::string& blob) {
  if (const auto slices = slices_.extract(blob)) {
    for (const auto& [indices, values] : slices.mapped()) {
      const std::string dense = names_.Fresh(blob + suffix_);
      EmitHelper(helpers_.densify, blob, {indices, values, slice_shapes_.at(blob)}, {dense});
      contributions_[blob].push_back(dense);
    }
  }
  const auto node = contributions_.extract(blob);
  if (node.empty()) return std::nullopt;
  const std::vector<std::string>& contributions = node.mapped();
  std::string total = contributions.front();
  if (contributions.size() > 1) {
    if (shared_.contains(total)) total = names_.Fresh(blob + suffix_);
    EmitHelper(helpers_.sum, blob, contributions, {total});
  }
  return gradients_.dense[blob] = total;
}

void BackwardPass::JoinSlices(const std::string& blob) {
  const std::vector<GradientSlice> slices = std::move(slices_.extract(blob).mapped());
  gradients_.dense.erase(blob);
  GradientSlice& joined = gradients_.sparse[blob] = slices.front();
  if (slices.size() == 1) return;
  std::vector<std::string> parts;
  for (const auto& [indices, values] : slices) parts.insert(parts.end(), {indices, values});
  joined = {names_.Fresh(blob + "_grad_indices"), names_.Fresh(blob + "_grad_values")};
  EmitHelper(helpers_.join, blob, parts, {joined.indices, joined.values});
}

void BackwardPass::EmitHelper(OperatorDef def, const std::string& blob,
                              const std::vector<std::string>& inputs,
                              const std::vector<std::string>& outputs) {
  if (const auto placer = placed_by_.find(blob);
      placer != placed_by_.end() && placer->second->has_device_option()) {
    *def.mutable_device_option() = placer->second->device_option();
  }
  for (const std::string& input : inputs) def.add_input(input);
  for (const std::string& output : outputs) def.add_output(output);
  def.set_is_gradient_op(true);
  emitted_.push_back(std::move(def));
}

}  // namespace doppio::internal
