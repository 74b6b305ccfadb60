#include "doppio/workspace/recurrent/recurrent_args.h"

namespace doppio::internal {
namespace {

std::span<const std::string> ListedNames(const Literal& list) {
  if (list == nullptr || list->shape().elements() == 0) return {};
  Require(list->dtype() == DType::kString, "a list of blobs must have strings, but is {}",
          list->spec());
  return list->values<std::string>();
}

NameMap<size_t> PositionsOf(std::span<const std::string> names, std::string_view argument) {
  NameMap<size_t> positions;
  for (const std::string& name : names)
    Require(positions.emplace(name, positions.size()).second, "{} has '{}' twice", argument, name);
  return positions;
}

}  // namespace

int64_t StateAlias::FirstRow(const Shape& of_state) const {
  Require(offset >= -of_state[0] && offset <= of_state[0],
          "alias_offset has {}, but the state has {} rows", offset, of_state[0]);
  return offset < 0 ? of_state[0] + offset : offset;
}

void RecurrentArgs::Describe(Schema& op) {
  op.Arg("step_net", step_net, "Required; also as text. It may read the blobs around it.");
  op.Arg("timestep", timestep, "The blob, of one int32, in which the step net finds t.");
  op.Arg("recurrent_states", recurrent_states,
         "The names of the states. Each has the initial rows, and then a row for each step.");
  op.Arg("initial_recurrent_state_ids", initial_recurrent_state_ids,
         "For each state, the position of the input with its initial rows: float32 [size], "
         "[batch, size] or [rows, batch, size].")
      .AtLeast(0);
  op.Arg("link_internal", link_internal, "The blobs of the step net that are rows of a tensor.");
  op.Arg("link_external", link_external, "For each, that tensor: a state or an input.");
  op.Arg("link_offset", link_offset, "For each, its first row at step t, less t.")
      .Between(0, INT32_MAX);
  op.Arg("link_window", link_window, "For each, how many rows it has; 1 if absent.")
      .Between(1, INT32_MAX);
  op.Arg("alias_dst", alias_dst, "The outputs that are rows of a state.");
  op.Arg("alias_src", alias_src, "For each, that state.");
  op.Arg("alias_offset", alias_offset, "For each, the first of the rows; -1 is the last row.");
  op.Arg(
        "param", param,
        "The positions of the inputs that get a gradient, beside the first and the initial states.")
      .AtLeast(0);
  op.Arg("outputs_with_grads", outputs_with_grads,
         "The positions of the outputs whose gradients count. Without any it cannot be trained.")
      .AtLeast(0);
}

void RecurrentArgs::Check(int64_t inputs) const {
  Require(step_net != nullptr, "needs the argument step_net");
  Require(ListedNames(recurrent_states).size() == initial_recurrent_state_ids.size(),
          "recurrent_states and initial_recurrent_state_ids must be equally long");
  const size_t links = link_offset.size();
  Require(ListedNames(link_internal).size() == links &&
              ListedNames(link_external).size() == links &&
              (!link_window || link_window->size() == links),
          "link_internal, link_external, link_offset and link_window must be equally long");
  Require(ListedNames(alias_src).size() == alias_offset.size() &&
              ListedNames(alias_dst).size() == alias_offset.size(),
          "alias_src, alias_dst and alias_offset must be equally long");
  Require(inputs > 0, "needs the inputs of the forward operator");
  for (const Integers* positions : {&initial_recurrent_state_ids, &param}) {
    for (const int64_t position : *positions) {
      Require(position < inputs, "{} has {}, but there are {} inputs",
              positions == &param ? "param" : "initial_recurrent_state_ids", position, inputs);
    }
  }
}

StepProgram RecurrentArgs::Program(const Registry& registry) const {
  Require(!PositionsOf(ListedNames(link_internal), "link_internal").contains(timestep),
          "the timestep '{}' cannot be linked", timestep);
  NameMap<size_t> buffers = PositionsOf(ListedNames(recurrent_states), "recurrent_states");
  StepProgram program = {.timestep = timestep, .states = buffers.size()};
  for (size_t i = 0; i < link_offset.size(); ++i) {
    const size_t buffer =
        buffers.emplace(ListedNames(link_external)[i], buffers.size()).first->second;
    program.links.push_back({ListedNames(link_internal)[i], buffer, link_offset[i],
                             link_window ? (*link_window)[i] : 1});
  }
  for (const auto& [name, position] : buffers) program.buffers.push_back(name);
  return ForwardProgram(std::move(program), *step_net, registry);
}

std::vector<StateAlias> RecurrentArgs::Aliases() const {
  const NameMap<size_t> states = PositionsOf(ListedNames(recurrent_states), "recurrent_states");
  std::vector<StateAlias> aliases;
  for (const std::string& state : ListedNames(alias_src)) {
    Require(states.contains(state), "alias_src has '{}', which is not a state", state);
    aliases.push_back({states.at(state), alias_offset[aliases.size()]});
  }
  return aliases;
}

// An output is an alias or a whole state. Shape inference sees no names, and so goes by position if
// there are as many outputs as aliases.
std::vector<StateAlias> RecurrentArgs::AliasesOf(std::span<const std::string> outputs) const {
  const NameMap<size_t> states = PositionsOf(ListedNames(recurrent_states), "recurrent_states");
  const NameMap<size_t> named = PositionsOf(ListedNames(alias_dst), "alias_dst");
  const std::vector<StateAlias> aliases = Aliases();
  std::vector<StateAlias> of_outputs;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = outputs[i];
    if (outputs.size() == aliases.size()) {
      Require(named.contains(name) ? named.at(name) == i : !states.contains(name),
              "output {} is '{}', but the outputs must be in the order of alias_dst", i, name);
      of_outputs.push_back(aliases[i]);
    } else {
      Require(named.contains(name) || states.contains(name),
              "the output '{}' is neither in alias_dst nor a state", name);
      of_outputs.push_back(named.contains(name) ? aliases[named.at(name)]
                                                : StateAlias{states.at(name), 0});
    }
  }
  return of_outputs;
}

Names RecurrentArgs::DifferentiatedInputs(std::span<const std::string> inputs) const {
  Names names = {inputs[0]};
  for (const int64_t position : param) names.push_back(inputs[position]);
  return names;
}

Shape StateShape(const InputSpec& sequence, const InputSpec& initial) {
  Require(sequence.shape.rank() >= 2 && sequence.shape[0] <= INT32_MAX,
          "the first input {} must be [steps, batch, ...], with fewer than 2^31 steps", sequence);
  const int rank = initial.shape.rank();
  const int64_t batch = sequence.shape[1];
  Require(initial.dtype == DType::kFloat32 && rank >= 1 && rank <= 3 &&
              (rank == 1 || initial.shape[rank - 2] == batch),
          "the initial state {0} must be float32 [size], [{1}, size] or [rows, {1}, size]", initial,
          batch);
  return {sequence.shape[0] + (rank == 3 ? initial.shape[0] : 1), batch, initial.shape[rank - 1]};
}

}  // namespace doppio::internal
