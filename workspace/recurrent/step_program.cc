#include "doppio/workspace/recurrent/step_program.h"

#include "doppio/runtime/net/placement.h"
#include "doppio/runtime/op/arguments.h"
#include "doppio/runtime/op/parsed_op.h"
#include "doppio/runtime/op/step_net.h"
#include "doppio/workspace/gradients.h"
#include "doppio/workspace/recurrent/step_operators.h"

namespace doppio::internal {
namespace {

// Gives each write of a blob a name of its own. The first keeps the name, unless it was read
// before.
class Versions {
 public:
  Versions(const NetDef& net, const StepProgram& program) {
    for (std::string& name : AllBlobs(net)) taken_.insert(std::move(name));
    for (const StepLink& link : program.links) taken_.insert(link.value);
    taken_.insert(program.timestep);
  }

  std::string Fresh(const std::string& stem) {
    while (true) {
      std::string name = fmt::format("{}#{}", stem, ++count_[stem] + 1);
      if (taken_.insert(name).second) return name;
    }
  }

  const std::string& Latest(const std::string& name) {
    if (latest_.try_emplace(name, name).second) read_first_.insert(name);
    return latest_.at(name);
  }

  void Rename(OperatorDef& op) {
    for (std::string& name : *op.mutable_input()) name = Latest(name);
    for (std::string& name : *op.mutable_output()) {
      const std::string version = latest_.contains(name) ? Fresh(name) : name;
      latest_[name] = version;
      name = version;
    }
  }

  bool WasWrittenFirst(const std::string& name) const {
    return latest_.contains(name) && !read_first_.contains(name);
  }

 private:
  NameSet<> taken_;
  NameSet<> read_first_;
  NameMap<std::string> latest_;
  NameMap<int> count_;
};

StepOp StepOpOf(OperatorDef def, int position, Versions& versions, const Registry& registry) {
  const ParsedOp op(def, position, registry);
  if (std::ranges::any_of(
          def.arg(), [](const Argument& arg) { return arg.has_n() || arg.name() == kStepNet; })) {
    op.Fail("an operator that holds a net cannot be in a step net");
  }
  versions.Rename(def);
  return {std::move(def), position, std::string(op.entry().name), op.pure(), !op.entry().pure};
}

NameSet<> SuppliedValues(const StepProgram& program) {
  NameSet<> supplied = program.given;
  supplied.insert(program.timestep);
  for (const StepLink& link : program.links) supplied.insert(link.value);
  return supplied;
}

// Links the gradients of what the forward program reads to their buffers.
class GradientLinker {
 public:
  GradientLinker(StepProgram& program, Versions& versions)
      : program_(program), versions_(versions) {
    for (size_t i = 0; i < program.ops.size(); ++i) {
      for (const std::string& value : program.ops[i].def.output()) writers_[value] = i;
    }
  }

  // For the only gradient that a buffer gets. It is written in place if an operator computes it.
  void Set(const std::string& gradient, size_t buffer) {
    if (!writers_.contains(gradient)) return Add(gradient, {.buffer = buffer});
    program_.links.push_back({gradient, buffer, 0, 1, StepLink::kWritten});
  }

  void Add(const std::string& gradient, StepLink rows) {
    rows.value = versions_.Fresh(gradient);
    rows.use = StepLink::kAddedTo;
    const int position = program_.ops.empty() ? 0 : program_.ops.back().position + 1;
    program_.ops.push_back(
        {MakeOperator(kStepSum, {rows.value, gradient}, {rows.value}), position, "Sum"});
    program_.links.push_back(std::move(rows));
  }

  // The terms of a Sum are added one by one, so that each may be computed for all steps at once.
  void AddToTotal(const std::string& gradient, size_t buffer) {
    Names terms = {gradient};
    if (const auto writer = writers_.find(gradient); writer != writers_.end()) {
      const OperatorDef& def = program_.ops[writer->second].def;
      if (def.type() == "Sum") terms.assign(def.input().begin(), def.input().end());
    }
    for (const std::string& term : terms) Add(term, {.buffer = buffer, .window = StepLink::kWhole});
  }

 private:
  StepProgram& program_;
  Versions& versions_;
  NameMap<size_t> writers_;
};

void LinkGradients(const StepProgram& forward, const Names& inputs, const GradientMap& gradients,
                   Versions& versions, StepProgram& backward) {
  GradientLinker linker(backward, versions);
  const auto gradient_of = [&](const std::string& value) {
    return versions.Latest(gradients.at(value));
  };
  std::vector<std::vector<StepLink>> reached(forward.buffers.size());
  for (const StepLink& link : forward.links) {
    if (link.use == StepLink::kRead && gradients.contains(link.value))
      reached[link.buffer].push_back(link);
  }
  for (size_t state = 0; state < forward.states; ++state) {
    for (const StepLink& link : reached[state])
      linker.Add(gradient_of(link.value),
                 {"", forward.StateGradient(state), link.offset, link.window});
  }
  const Names outer = forward.OuterInputs();
  NameSet<> done;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!done.insert(inputs[i]).second) continue;
    const size_t buffer = forward.InputGradient(i);
    const bool read_whole =
        gradients.contains(inputs[i]) && std::ranges::find(outer, inputs[i]) != outer.end();
    if (read_whole) linker.AddToTotal(gradient_of(inputs[i]), buffer);
    for (size_t b = forward.states; b < forward.buffers.size(); ++b) {
      if (forward.buffers[b] != inputs[i]) continue;
      for (const StepLink& link : reached[b]) {
        if (i == 0 && !read_whole && reached[b].size() == 1 && link.window == 1) {
          linker.Set(gradient_of(link.value), buffer);
        } else {
          linker.Add(gradient_of(link.value), {"", buffer, link.offset, link.window});
        }
      }
    }
  }
}

// Within a step, such a link and the new state are the same memory, which differentiating misses.
void RequireNoReadOfNewState(const StepProgram& forward) {
  std::vector<int64_t> new_rows(forward.buffers.size(), INT64_MAX);
  for (const StepLink& link : forward.links) {
    if (link.use == StepLink::kWritten) new_rows[link.buffer] = link.offset;
  }
  for (const StepLink& link : forward.links) {
    Require(link.use != StepLink::kRead || link.offset + link.window <= new_rows[link.buffer],
            "the link '{}' covers the row that the same step writes, so there is no gradient",
            link.value);
  }
}

}  // namespace

NameSet<> StepProgram::VaryingValues() const {
  NameSet<> varying = SuppliedValues(*this);
  const auto varies = [&](const std::string& value) { return varying.contains(value); };
  for (const StepOp& op : ops) {
    if (!op.pure || std::ranges::any_of(op.def.input(), varies) ||
        std::ranges::any_of(op.def.output(), varies))
      varying.insert(op.def.output().begin(), op.def.output().end());
  }
  return varying;
}

Names StepProgram::OuterInputs() const {
  NameSet<> known = SuppliedValues(*this);
  Names outer;
  for (const StepOp& op : ops) {
    for (const std::string& value : op.def.input()) {
      if (known.insert(value).second) outer.push_back(value);
    }
    known.insert(op.def.output().begin(), op.def.output().end());
  }
  return outer;
}

bool StepProgram::Writes(size_t buffer) const {
  return std::ranges::any_of(links, [&](const StepLink& link) {
    return link.buffer == buffer && link.use == StepLink::kWritten;
  });
}

void StepProgram::DropUnused() {
  NameSet<> needed = kept;
  for (const StepLink& link : links) {
    if (link.use != StepLink::kRead) needed.insert(link.value);
  }
  const auto is_needed = [&](const std::string& value) { return needed.contains(value); };
  std::vector<StepOp> used;
  for (auto op = ops.rbegin(); op != ops.rend(); ++op) {
    if (!op->has_effects && std::ranges::none_of(op->def.output(), is_needed)) continue;
    needed.insert(op->def.input().begin(), op->def.input().end());
    used.push_back(std::move(*op));
  }
  std::ranges::reverse(used);
  ops = std::move(used);
}

StepProgram ForwardProgram(StepProgram program, NetDef step_net, const Registry& registry) {
  PlaceOn({}, step_net);
  program.device_option = step_net.device_option();
  SetDevice({}, program.device_option);
  Versions versions(step_net, program);
  versions.Latest(program.timestep);
  for (int i = 0; i < step_net.op_size(); ++i)
    program.ops.push_back(StepOpOf(step_net.op(i), i, versions, registry));

  const NameSet<> supplied = SuppliedValues(program);
  for (const std::string& name : OverwrittenInputs(step_net)) {
    Require(supplied.contains(name),
            "the step net overwrites the outer blob '{}'; make it a state, or give the result a "
            "name of its own",
            name);
  }
  std::vector<int> writers(program.buffers.size());
  for (StepLink& link : program.links) {
    if (!versions.WasWrittenFirst(link.value)) continue;
    Require(link.buffer < program.states && link.window == 1,
            "the step net writes '{}', which must be linked to one row of a state", link.value);
    link.value = versions.Latest(link.value);
    link.use = StepLink::kWritten;
    ++writers[link.buffer];
  }
  for (size_t state = 0; state < program.states; ++state) {
    Require(writers[state] == 1,
            "the step net must write one link to the state '{}', but writes {}",
            program.buffers[state], writers[state]);
  }
  return program;
}

StepProgram BackwardProgram(StepProgram& forward, const Names& inputs, const Registry& registry) {
  RequireNoReadOfNewState(forward);
  NetDef net;
  for (const StepOp& op : forward.ops) *net.add_op() = op.def;
  StepProgram backward = {.timestep = forward.timestep,
                          .device_option = forward.device_option,
                          .buffers = forward.buffers,
                          .states = forward.states,
                          .backward = true};
  Versions seed_names(net, forward);
  std::vector<GradientSeed> seeds;
  for (const StepLink& link : forward.links) {
    if (link.use == StepLink::kRead) {
      backward.links.push_back(link);
      continue;
    }
    const std::string seed = seed_names.Fresh(link.value + "_grad");
    seeds.emplace_back(link.value, seed);
    backward.links.push_back(
        {seed, forward.StateGradient(link.buffer), link.offset, 1, StepLink::kRead, link.value});
  }
  for (const StepLink& link : backward.links) net.add_external_input(link.value);
  net.add_external_input(forward.timestep);
  const GradientMap gradients = AddGradientOperators(net, seeds);

  // Differentiating may have added outputs to the forward operators.
  const auto forward_count = static_cast<int>(forward.ops.size());
  for (int i = 0; i < forward_count; ++i) forward.ops[i].def = net.op(i);
  const NameSet<> varying = forward.VaryingValues();
  // Computing the invariant values again is simpler than keeping them, and done only once.
  for (const StepOp& op : forward.ops) {
    if (op.pure && op.def.output_size() > 0 && !varying.contains(op.def.output(0)))
      backward.ops.push_back(op);
  }
  Versions versions(net, backward);
  for (int i = forward_count; i < net.op_size(); ++i)
    backward.ops.push_back(StepOpOf(net.op(i), i, versions, registry));
  LinkGradients(forward, inputs, gradients, versions, backward);
  backward.DropUnused();

  for (const std::string& value : backward.OuterInputs()) {
    if (varying.contains(value)) backward.given.insert(value);
  }
  forward.kept = backward.given;
  return backward;
}

}  // namespace doppio::internal
