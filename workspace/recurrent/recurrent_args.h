// Internal: the arguments of RecurrentNetwork, which its gradient has too.
#pragma once

#include "doppio/workspace/recurrent/step_program.h"

namespace doppio::internal {

// The rows of a state that an output has: from `offset` on, counted from the end if negative.
struct StateAlias {
  size_t state;
  int64_t offset;

  int64_t FirstRow(const Shape& of_state) const;
  Shape ShapeFrom(const Shape& of_state) const {
    return of_state.With(0, of_state[0] - FirstRow(of_state));
  }
};

struct RecurrentArgs {
  Subnet step_net;
  std::string timestep = "timestep";
  Literal recurrent_states;
  Integers initial_recurrent_state_ids;
  Literal link_internal;
  Literal link_external;
  Integers link_offset;
  std::optional<Integers> link_window;
  Literal alias_src;
  Literal alias_dst;
  Integers alias_offset;
  Integers param;
  Integers outputs_with_grads;

  void Describe(Schema& op);

  // Throws unless the lists agree with each other, and with an operator of so many inputs.
  void Check(int64_t inputs) const;

  // The rest require that Check has passed.
  StepProgram Program(const Registry& registry) const;
  std::vector<StateAlias> Aliases() const;
  // What each of these outputs has. They do not include the last.
  std::vector<StateAlias> AliasesOf(std::span<const std::string> outputs) const;
  // The inputs that have a gradient other than as an initial state: the first, and `param`.
  Names DifferentiatedInputs(std::span<const std::string> inputs) const;
};

// [initial rows + steps, batch, size]. `sequence` is the operator's first input.
Shape StateShape(const InputSpec& sequence, const InputSpec& initial);

}  // namespace doppio::internal
