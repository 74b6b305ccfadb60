#include "doppio/runtime/gradient/differentiate.h"

#include <deque>

#include "doppio/base/lists.h"
#include "doppio/base/name_map.h"
#include "doppio/base/text.h"
#include "doppio/runtime/net/dataflow.h"
#include "doppio/runtime/op/arguments.h"
#include "doppio/runtime/op/parsed_op.h"

namespace doppio::internal {
namespace {

using Kind = GradientBlob::Kind;

// Hands out names that nothing else in the net has.
class NameMaker {
 public:
  explicit NameMaker(const NetDef& net) {
    taken_.insert(net.external_input().begin(), net.external_input().end());
    for (const std::string& name : AllBlobs(net)) Take(name);
  }

  void RequireTaken(const std::string& name) const {
    if (taken_.contains(name)) return;
    const std::vector<std::string_view> known(taken_.begin(), taken_.end());
    Fail("cannot differentiate '{}': the net has no such blob{}", name, Suggestion(name, known));
  }

  void Take(const std::string& name) { taken_.insert(name); }

  // `name` if it is free, or else Numbered(name).
  std::string Fresh(const std::string& name) {
    return taken_.insert(name).second ? name : Numbered(name);
  }

  std::string Numbered(const std::string& stem) {
    while (true) {
      std::string name = fmt::format("{}_{}", stem, next_number_[stem]++);
      if (taken_.insert(name).second) return name;
    }
  }

 private:
  NameSet<> taken_;
  NameMap<int> next_number_;
};

// The forward operators after which a blob has lost its values and perhaps its shape.
struct Overwrite {
  struct Writer {
    int index;
    const OperatorDef* def;
  };
  std::optional<Writer> values;
  std::optional<Writer> shape;
};

void RequireNotOverwritten(const std::string& blob, const Overwrite& overwrite, bool shape_only) {
  if (const auto& writer = shape_only ? overwrite.shape : overwrite.values) {
    Fail(
        "the gradient needs the {} of '{}', which op {} ({}) overwrites; give that output a name "
        "of its own",
        shape_only ? "shape" : "values", blob, writer->index, writer->def->type());
  }
}

const NetDef& NetArgument(const OperatorDef& op, const std::string& name) {
  const auto arg = std::ranges::find(op.arg(), name, &Argument::name);
  return arg != op.arg().end() ? arg->n() : NetDef::default_instance();
}

// Walks the net backwards. A blob that is written several times has as many versions; since the
// walk leaves a version for good at the operator that wrote it, a name is enough to tell them
// apart.
class BackwardPass {
 public:
  // The gradient of X is called X + `suffix`, if that is free.
  BackwardPass(const NetDef& net, const Registry& registry, const HelperOperators& helpers,
               NameMaker& names, std::string suffix)
      : net_(net),
        registry_(registry),
        helpers_(helpers),
        names_(names),
        suffix_(std::move(suffix)) {
    for (const OperatorDef& op : net.op()) {
      for (const std::string& input : op.input()) placed_by_.try_emplace(input, &op);
      for (const std::string& output : op.output()) placed_by_[output] = &op;
    }
  }

  void Seed(std::span<const GradientSeed> seeds) {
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

  void VisitAll() {
    for (int i = net_.op_size() - 1; i >= 0; --i) Visit(i);
  }

  // `net` is the forward net, or a copy. Gives its operators the outputs that their gradients need.
  void AddFurtherOutputs(NetDef& net) const {
    for (const auto& [index, def] : extended_) *net.mutable_op(index) = def;
  }

  // Totals the gradients of the net's inputs, and appends the backward pass to `net`.
  Gradients Finish(NetDef& net, bool sparse) {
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

 private:
  // The operator that is being differentiated.
  struct ForwardOp {
    int index;
    const OperatorDef& def;
    const ParsedOp& op;
    BlobNames nested;
    Names outputs;  // Its own, and then the others that its nets write.
    std::vector<const Overwrite*> input_overwrites;  // By this operator or a later one.
    std::vector<Overwrite> output_overwrites;        // By a later one.
    std::vector<std::optional<std::string>> output_gradients;
    std::map<int, std::string> temporaries;
    bool may_run_in_place = false;
  };

  void Visit(int index) {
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
    if (Contains(reached, true))
      op.WithErrorContext([&] { EmitRecipe(op.Gradient(reached), forward); });
    // What was overwritten in place may get no gradient, and must not seem to have the result's.
    for (const InPlacePair& pair : op.in_place_pairs())
      gradients_.dense.erase(def.output(pair.output));
    if (forward.nested.inputs.empty()) return;
    const NameSet<std::string_view> written(forward.outputs.begin(), forward.outputs.end());
    for (const std::string& blob : forward.nested.inputs) {
      if (written.contains(blob)) gradients_.dense.erase(blob);
    }
  }

  // What will take the forward operator's place.
  OperatorDef& Extended(const ForwardOp& forward) {
    return extended_.try_emplace(forward.index, forward.def).first->second;
  }

  void AddFurtherOutput(const std::string& suffix, ForwardOp& forward) {
    const std::string name = names_.Fresh(forward.def.output(0) + "_" + suffix);
    Extended(forward).add_output(name);
    forward.outputs.push_back(name);
    forward.output_overwrites.emplace_back();
    forward.output_gradients.emplace_back();
  }

  void EmitRecipe(const GradientRecipe& recipe, ForwardOp& forward) {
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
      if (forward.def.has_device_option())
        *def.mutable_device_option() = forward.def.device_option();
      for (const GradientBlob blob : emit.inputs) def.add_input(NameOf(blob, forward));
      for (const GradientBlob blob : emit.outputs) def.add_output(NameOf(blob, forward));
      if (!emit.branches.empty()) AddBackwardNets(emit.branches, forward, def);

      const ParsedOp parsed(def, net_.op_size() + static_cast<int>(emitted_.size()), registry_);
      for (int i = 0; i < def.input_size(); ++i) {
        RequireIntact(emit.inputs[i], parsed.signature().input(i).shape_only, forward);
      }
      emitted_.push_back(std::move(def));
    }
    for (const GradientRecipe::Slice& slice : recipe.slices) {
      RequireIntact(slice.indices, /*shape_only=*/false, forward);
      RequireIntact(Backward::In(slice.input), /*shape_only=*/true, forward);
      const std::string values = NameOf(slice.values, forward);
      shared_.insert(values);
      slices_[forward.op.inputs().at(slice.input)].push_back(
          {NameOf(slice.indices, forward), values});
    }
  }

  // Gives `def` the backward pass of each of these nets of the forward operator.
  void AddBackwardNets(const Names& arguments, const ForwardOp& forward, OperatorDef& def) {
    // A blob that one net writes and another leaves alone is an input of that other.
    NameMap<Overwrite> inputs;
    NameMap<std::string> seeds;
    for (const std::string& blob : forward.nested.inputs) inputs[blob] = overwrites_[blob];
    for (size_t i = 0; i < forward.outputs.size(); ++i) {
      inputs[forward.outputs[i]] = forward.output_overwrites[i];
      if (const auto& gradient = forward.output_gradients[i]) seeds[forward.outputs[i]] = *gradient;
    }
    std::deque<BackwardPass> passes;
    for (const std::string& argument : arguments) try {
        BackwardPass& pass = passes.emplace_back(NetArgument(forward.def, argument), registry_,
                                                 helpers_, names_, "_" + argument + suffix_);
        pass.overwrites_ = inputs;
        for (const auto& [blob, gradient] : seeds) pass.AddSharedContribution(gradient, blob);
        pass.VisitAll();
      } catch (const OperatorError& error) {
        Fail("in {}: {}", argument, error.what());
      }
    for (const auto& [blob, overwrite] : inputs) {
      const auto reaches = [&name = blob](const BackwardPass& pass) {
        return pass.contributions_.contains(name) || pass.slices_.contains(name);
      };
      if (std::ranges::none_of(passes, reaches)) continue;
      const std::string gradient = *def.add_output() = NewContribution(blob, std::nullopt);
      for (BackwardPass& pass : passes) {
        if (const std::optional<std::string> total = pass.Total(blob)) {
          pass.EmitHelper(helpers_.identity, blob, {*total}, {gradient});
          continue;
        }
        const bool seeded = seeds.contains(blob);
        if (!seeded) RequireNotOverwritten(blob, overwrite, /*shape_only=*/true);
        assumes_shapes_ |= seeded;
        pass.EmitHelper(helpers_.zeros_like, blob, {seeded ? seeds.at(blob) : blob}, {gradient});
      }
    }
    for (size_t i = 0; i < passes.size(); ++i) {
      if (!passes[i].extended_.empty()) {
        auto& args = *Extended(forward).mutable_arg();
        passes[i].AddFurtherOutputs(
            *std::ranges::find(args, arguments[i], &Argument::name)->mutable_n());
      }
      NetDef& net = *ResetArgument(def, arguments[i]).mutable_n() = passes[i].net_;
      net.clear_op();
      net.clear_external_output();
      passes[i].Finish(net, /*sparse=*/false);
      assumes_shapes_ |= passes[i].assumes_shapes_;
    }
  }

  std::string NameOf(GradientBlob blob, ForwardOp& forward) {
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

  std::string OutputGradient(int index, ForwardOp& forward) {
    std::optional<std::string>& gradient = forward.output_gradients.at(index);
    if (!gradient) {
      RequireIntact(Backward::Out(index), /*shape_only=*/true, forward);
      gradient = names_.Fresh(forward.def.output(index) + "_zero_grad");
      EmitHelper(helpers_.zeros_like, forward.def.output(index), {forward.def.output(index)},
                 {*gradient});
    }
    return *gradient;
  }

  // Names a blob that an emitted operator is about to write a share of a gradient to.
  std::string NewContribution(const std::string& blob, const std::optional<std::string>& reused) {
    std::vector<std::string>& contributions = contributions_[blob];
    if (!contributions.empty() && !shared_.contains(contributions.front())) {
      return contributions.emplace_back(names_.Numbered("_" + blob + "_grad_autosplit"));
    }
    // It goes first, where Total will sum the others into it.
    return *contributions.insert(contributions.begin(),
                                 reused ? *reused : names_.Fresh(blob + suffix_));
  }

  // An operator that ran in place is differentiated in place, unless others need that gradient.
  std::optional<std::string> GradientToOverwrite(int input, const ForwardOp& forward) const {
    if (!forward.may_run_in_place) return std::nullopt;
    for (const InPlacePair& pair : forward.op.in_place_pairs()) {
      const std::optional<std::string>& gradient = forward.output_gradients[pair.output];
      if (pair.input == input && gradient && !shared_.contains(*gradient)) return gradient;
    }
    return std::nullopt;
  }

  void RequireIntact(GradientBlob blob, bool shape_only, const ForwardOp& forward) const {
    const int i = blob.index;
    if (blob.kind == Kind::kInput)
      RequireNotOverwritten(forward.def.input(i), *forward.input_overwrites[i], shape_only);
    if (blob.kind == Kind::kOutput)
      RequireNotOverwritten(forward.outputs[i], forward.output_overwrites[i], shape_only);
  }

  void AddSharedContribution(const std::string& gradient, const std::string& blob) {
    shared_.insert(gradient);
    contributions_[blob].push_back(gradient);
  }

  // Ends the current version of `blob`, and returns the name of its gradient if it has one.
  std::optional<std::string> Total(const std::string& blob) {
    if (const auto slices = slices_.extract(blob)) {
      for (const auto& [indices, values] : slices.mapped()) {
        const std::string dense = names_.Fresh(blob + suffix_);
        EmitHelper(helpers_.densify, blob, {indices, values, blob}, {dense});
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

  // For an input of the net whose gradient has only slices.
  void JoinSlices(const std::string& blob) {
    const std::vector<GradientSlice> slices = std::move(slices_.extract(blob).mapped());
    gradients_.dense.erase(blob);
    GradientSlice& joined = gradients_.sparse[blob] = slices.front();
    if (slices.size() == 1) return;
    std::vector<std::string> parts;
    for (const auto& [indices, values] : slices) parts.insert(parts.end(), {indices, values});
    joined = {names_.Fresh(blob + "_grad_indices"), names_.Fresh(blob + "_grad_values")};
    EmitHelper(helpers_.join, blob, parts, {joined.indices, joined.values});
  }

  // It makes a gradient of `blob`, so it runs on that blob's device.
  void EmitHelper(OperatorDef def, const std::string& blob, const std::vector<std::string>& inputs,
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

  const NetDef& net_;
  const Registry& registry_;
  const HelperOperators& helpers_;
  NameMaker& names_;
  const std::string suffix_;
  // The operator that last writes each blob, or else the first that reads it.
  NameMap<const OperatorDef*, std::string_view> placed_by_;
  // The shares, not yet summed, of the gradient of each blob's current version.
  std::map<std::string, std::vector<std::string>> contributions_;
  std::map<std::string, std::vector<GradientSlice>> slices_;
  // Gradients that belong to the caller or to several blobs, and so must not be written to.
  NameSet<> shared_;
  NameMap<Overwrite> overwrites_;
  // A branch overwrites a blob, and the zero gradient of its earlier value gets the later shape. If
  // the two differ, reshaping the inputs' gradients turns a wrong shape into an error.
  bool assumes_shapes_ = false;
  // Forward operators with further outputs, by position. The net changes only if all goes well.
  std::map<int, OperatorDef> extended_;
  std::vector<OperatorDef> emitted_;
  Gradients gradients_;
};

}  // namespace

Gradients Differentiate(NetDef& net, std::span<const GradientSeed> seeds, const Registry& registry,
                        const HelperOperators& helpers, bool sparse) {
  NameMaker names(net);
  BackwardPass pass(net, registry, helpers, names, "_grad");
  pass.Seed(seeds);
  pass.VisitAll();
  Gradients gradients = pass.Finish(net, sparse);
  pass.AddFurtherOutputs(net);
  return gradients;
}

}  // namespace doppio::internal
