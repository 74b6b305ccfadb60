#include "doppio/operators/recurrent/units.h"

namespace doppio::ops {

void RecurrentUnit::Describe(Schema& op) {
  const int without_lengths = (step.gradient ? 3 : 1) * step.states() + 2;
  step.lists_lengths = op.given_inputs() != without_lengths;
  op.Input("previous_hidden", kFloat32, "[1, batch, units].").ShapeOnly(step.lstm && step.gradient);
  if (step.lstm) op.Input("previous_cell", kFloat32, "The same shape.");
  op.Input("gates", kFloat32, step.lstm ? "[1, batch, 4 * units]." : "[1, batch, 3 * units].");
  if (step.lists_lengths) {
    op.Input("lengths", TypeList<int32_t>(),
             "One for each sequence, which keeps its states from that timestep on. Left out with "
             "sequence_lengths=0.");
  }
  op.Input("timestep", TypeList<int32_t>(), "One element.");
  if (step.gradient) {
    op.Input("hidden", kFloat32, "The result.").ShapeOnly();
    if (step.lstm) op.Input("cell", kFloat32, "The other result.");
    op.Input("dHidden", kFloat32, "The gradient of hidden.");
    if (step.lstm) op.Input("dCell", kFloat32, "The gradient of cell.");
    op.Output("dPreviousHidden", "Without what reaches it through the gates.");
    if (step.lstm) op.Output("dPreviousCell", "Shaped like previous_cell.");
    op.Output("dGates", "Shaped like gates.");
  } else {
    op.Output("hidden", "Shaped like previous_hidden.");
    if (step.lstm) op.Output("cell", "The same shape.");
  }
  op.Arg("sequence_lengths", step.sequence_lengths, "Whether it takes the lengths.");
  op.Arg("drop_states", step.drop_states, "Makes the states 0 after the end of a sequence.");
  if (step.lstm) op.Arg("forget_bias", step.forget_bias, "Added to the forget gate's sum.");
}

UnitStep RecurrentUnit::Infer(Specs& io) const {
  const InputSpec state = io.input(0);
  Require(state.shape.rank() == 3 && state.shape[0] == 1, "{} must be [1, batch, units]", state);
  UnitStep sized = step;
  sized.batch = state.shape[1];
  sized.units = state.shape[2];
  const Shape gates = {1, sized.batch, Shape{step.gates(), sized.units}.elements()};
  RequireSpec(io.input(step.states() - 1), state);
  RequireSpec(io.input(step.gates_input()), {DType::kFloat32, gates});
  for (int i = step.timestep_input() + 1; i < io.input_count(); ++i)
    RequireSpec(io.input(i), state);
  if (step.sequence_lengths) {
    Require(step.lists_lengths, "needs the input lengths, or else sequence_lengths=0");
    const InputSpec lengths = io.input(step.lengths_input());
    const InputSpec timestep = io.input(step.timestep_input());
    Require(lengths.shape.elements() == sized.batch, "the lengths are {}, but {} has {} sequences",
            lengths, state, sized.batch);
    Require(timestep.shape.elements() == 1, "the timestep {} must have one element", timestep);
  }
  for (int i = 0; i < step.states(); ++i) io.SetOutput(i, DType::kFloat32, state.shape);
  if (step.gradient) io.SetOutput(step.gates_input(), DType::kFloat32, gates);
  return sized;
}

// A sigmoid or a hyperbolic tangent counts as one.
double RecurrentUnit::Flops(const UnitStep& step) {
  const double of_lstm = step.gradient ? 27 : 10;
  const double of_gru = step.gradient ? 12 : 6;
  return (step.lstm ? of_lstm : of_gru) * static_cast<double>(step.batch * step.units);
}

}  // namespace doppio::ops
