#include "doppio/runtime/gradient/differentiate.h"

#include "doppio/base/lists.h"
#include "doppio/base/name_map.h"
#include "doppio/base/text.h"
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
    for (const OperatorDef& op : net.op()) {
      taken_.insert(op.input().begin(), op.input().end());
      taken_.insert(op.output().begin(), op.output().end());
    }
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

// The forward operators, by index, after which a blob has lost its values and perhaps its shape.
struct Overwrite {
  std::optional<int> values;
  std::optional<int> shape;
};

// Walks the net backwards. A blob that is written several times has as many versions; since the
// walk leaves a version for good at the operator that wrote it, a name is enough to tell them
// apart.
class BackwardPass {
 public:
  BackwardPass(const NetDef& net, const Registry& registry, const GradientGlue& glue)
      : net_(net), registry_(registry), glue_(glue), names_(net) {
    for (const OperatorDef& op : net.op()) {
      for (const std::string& input : op.input()) homes_.try_emplace(input, &op);
      for (const std::string& output : op.output()) homes_[output] = &op;
    }
  }

  void Seed(std::span<const GradientSeed> seeds) {
    for (const GradientSeed& seed : seeds) names_.RequireTaken(seed.blob);
    for (const GradientSeed& seed : seeds) {
      if (seed.gradient) names_.Take(*seed.gradient);
    }
    for (const GradientSeed& seed : seeds) {
      if (seed.gradient) {
        Share(*seed.gradient, seed.blob);
      } else {
        const std::string ones = names_.Fresh(seed.blob + "_autogen_grad");
        EmitGlue(glue_.ones_like, seed.blob, {seed.blob}, {ones});
        Share(ones, seed.blob);
      }
    }
  }

  void Visit(int index) {
    const OperatorDef& def = net_.op(index);
    const ParsedOp op(def, index, registry_);
    Visited visited = {def, op};
    for (const std::string& input : def.input())
      visited.input_overwrites.push_back(&overwrites_[input]);
    std::vector<bool> reached;
    for (int i = 0; i < def.output_size(); ++i) {
      visited.output_gradients.push_back(Total(def.output(i)));
      reached.push_back(visited.output_gradients.back().has_value());
      Overwrite& overwrite = overwrites_[def.output(i)];
      visited.output_overwrites.push_back(overwrite);
      overwrite.values = index;
      if (!op.KeepsSpec(i)) overwrite.shape = index;
    }
    if (Contains(reached, true)) op.Blamed([&] { Follow(op.Gradient(reached), visited); });
    // What was overwritten in place may get no gradient, and must not seem to have the result's.
    for (const Alias& alias : op.aliases()) gradients_.dense.erase(def.output(alias.output));
  }

  // Totals the gradients of the net's inputs, and appends the backward pass to `net`.
  Gradients Finish(NetDef& net, bool sparse) {
    while (!contributions_.empty()) Total(std::string(contributions_.begin()->first));
    while (!slices_.empty()) {
      const std::string blob = slices_.begin()->first;
      sparse ? JoinSlices(blob) : static_cast<void>(Total(blob));
    }
    for (OperatorDef& op : emitted_) *net.add_op() = std::move(op);
    return std::move(gradients_);
  }

 private:
  // The forward operator in hand.
  struct Visited {
    const OperatorDef& def;
    const ParsedOp& op;
    std::vector<const Overwrite*> input_overwrites;  // By this operator or a later one.
    std::vector<Overwrite> output_overwrites;        // By a later one.
    std::vector<std::optional<std::string>> output_gradients;
    std::map<int, std::string> temporaries;
    bool may_run_in_place = false;
  };

  void Follow(const GradientRecipe& recipe, Visited& visited) {
    // With one operator, nothing reads an output's gradient after it has been written over.
    visited.may_run_in_place =
        recipe.ops.size() == 1 && recipe.passed_on.empty() && recipe.slices.empty();
    for (const GradientRecipe::PassOn& pass : recipe.passed_on) {
      if (const auto& gradient = visited.output_gradients.at(pass.output)) {
        Share(*gradient, visited.op.inputs().at(pass.input));
      }
    }
    for (const GradientRecipe::Op& step : recipe.ops) {
      OperatorDef def;
      def.set_type(step.type);
      def.set_is_gradient_op(true);
      *def.mutable_arg() = visited.def.arg();
      for (const auto& [name, value] : step.args) ResetArgument(def, name).set_i(value);
      if (visited.def.has_engine()) def.set_engine(visited.def.engine());
      if (visited.def.has_device_option())
        *def.mutable_device_option() = visited.def.device_option();
      for (const GradientBlob blob : step.inputs) def.add_input(NameOf(blob, visited));
      for (const GradientBlob blob : step.outputs) def.add_output(NameOf(blob, visited));

      const ParsedOp parsed(def, net_.op_size() + static_cast<int>(emitted_.size()), registry_);
      for (int i = 0; i < def.input_size(); ++i) {
        RequireIntact(step.inputs[i], parsed.signature().input(i).shape_only, visited);
      }
      emitted_.push_back(std::move(def));
    }
    for (const GradientRecipe::Slice& slice : recipe.slices) {
      RequireIntact(slice.indices, /*shape_only=*/false, visited);
      RequireIntact(Backward::In(slice.input), /*shape_only=*/true, visited);
      const std::string values = NameOf(slice.values, visited);
      shared_.insert(values);
      slices_[visited.op.inputs().at(slice.input)].push_back(
          {NameOf(slice.indices, visited), values});
    }
  }

  std::string NameOf(GradientBlob blob, Visited& visited) {
    switch (blob.kind) {
      case Kind::kInput:
        return visited.op.inputs().at(blob.index);
      case Kind::kOutput:
        return visited.op.outputs().at(blob.index);
      case Kind::kOutputGradient:
        return OutputGradient(blob.index, visited);
      case Kind::kInputGradient:
        return NewContribution(blob.index, visited);
      case Kind::kTemporary:
        break;
    }
    std::string& name = visited.temporaries[blob.index];
    if (name.empty()) name = names_.Numbered("_" + visited.op.label() + "_grad_temp");
    return name;
  }

  std::string OutputGradient(int index, Visited& visited) {
    std::optional<std::string>& gradient = visited.output_gradients.at(index);
    if (!gradient) {
      RequireIntact(Backward::Out(index), /*shape_only=*/true, visited);
      gradient = names_.Fresh(visited.def.output(index) + "_zero_grad");
      EmitGlue(glue_.zeros_like, visited.def.output(index), {visited.def.output(index)},
               {*gradient});
    }
    return *gradient;
  }

  // Names a blob that an emitted operator is about to write a share of an input's gradient to.
  std::string NewContribution(int input, const Visited& visited) {
    const std::string& blob = visited.op.inputs().at(input);
    std::vector<std::string>& contributions = contributions_[blob];
    if (!contributions.empty() && !shared_.contains(contributions.front())) {
      return contributions.emplace_back(names_.Numbered("_" + blob + "_grad_autosplit"));
    }
    // It goes first, where Total will sum the others into it.
    const std::optional<std::string> reused = GradientToOverwrite(input, visited);
    return *contributions.insert(contributions.begin(),
                                 reused ? *reused : names_.Fresh(blob + "_grad"));
  }

  // An operator that ran in place is differentiated in place, unless others need that gradient.
  std::optional<std::string> GradientToOverwrite(int input, const Visited& visited) const {
    if (!visited.may_run_in_place) return std::nullopt;
    for (const Alias& alias : visited.op.aliases()) {
      const std::optional<std::string>& gradient = visited.output_gradients[alias.output];
      if (alias.input == input && gradient && !shared_.contains(*gradient)) return gradient;
    }
    return std::nullopt;
  }

  void RequireIntact(GradientBlob blob, bool shape_only, const Visited& visited) const {
    if (blob.kind != Kind::kInput && blob.kind != Kind::kOutput) return;
    const bool is_input = blob.kind == Kind::kInput;
    const Overwrite& overwrite =
        is_input ? *visited.input_overwrites[blob.index] : visited.output_overwrites[blob.index];
    if (const std::optional<int> writer = shape_only ? overwrite.shape : overwrite.values) {
      Fail(
          "the gradient needs the {} of '{}', which op {} ({}) overwrites; give that output a "
          "name of its own",
          shape_only ? "shape" : "values",
          is_input ? visited.def.input(blob.index) : visited.def.output(blob.index), *writer,
          net_.op(*writer).type());
    }
  }

  void Share(const std::string& gradient, const std::string& blob) {
    shared_.insert(gradient);
    contributions_[blob].push_back(gradient);
  }

  // Ends the current version of `blob`, and returns the name of its gradient if it has one.
  std::optional<std::string> Total(const std::string& blob) {
    if (const auto slices = slices_.extract(blob)) {
      for (const auto& [indices, values] : slices.mapped()) {
        const std::string dense = names_.Fresh(blob + "_grad");
        EmitGlue(glue_.densify, blob, {indices, values, blob}, {dense});
        contributions_[blob].push_back(dense);
      }
    }
    const auto node = contributions_.extract(blob);
    if (node.empty()) return std::nullopt;
    const std::vector<std::string>& contributions = node.mapped();
    std::string total = contributions.front();
    if (contributions.size() > 1) {
      if (shared_.contains(total)) total = names_.Fresh(blob + "_grad");
      EmitGlue(glue_.sum, blob, contributions, {total});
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
    EmitGlue(glue_.join, blob, parts, {joined.indices, joined.values});
  }

  // It makes a gradient of `blob`, so it runs on that blob's device.
  void EmitGlue(OperatorDef def, const std::string& blob, const std::vector<std::string>& inputs,
                const std::vector<std::string>& outputs) {
    if (const auto home = homes_.find(blob);
        home != homes_.end() && home->second->has_device_option()) {
      *def.mutable_device_option() = home->second->device_option();
    }
    for (const std::string& input : inputs) def.add_input(input);
    for (const std::string& output : outputs) def.add_output(output);
    def.set_is_gradient_op(true);
    emitted_.push_back(std::move(def));
  }

  const NetDef& net_;
  const Registry& registry_;
  const GradientGlue& glue_;
  NameMaker names_;
  // The operator that last writes each blob, or else the first that reads it.
  NameMap<const OperatorDef*, std::string_view> homes_;
  // The shares, not yet summed, of the gradient of each blob's current version.
  std::map<std::string, std::vector<std::string>> contributions_;
  std::map<std::string, std::vector<GradientSlice>> slices_;
  // Gradients that belong to the caller or to several blobs, and so must not be written to.
  NameSet<> shared_;
  NameMap<Overwrite> overwrites_;
  std::vector<OperatorDef> emitted_;
  Gradients gradients_;
};

}  // namespace

Gradients Differentiate(NetDef& net, std::span<const GradientSeed> seeds, const Registry& registry,
                        const GradientGlue& glue, bool sparse) {
  BackwardPass pass(net, registry, glue);
  pass.Seed(seeds);
  for (int i = net.op_size() - 1; i >= 0; --i) pass.Visit(i);
  return pass.Finish(net, sparse);
}

}  // namespace doppio::internal
