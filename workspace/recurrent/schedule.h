// Internal: cuts a step program into *stages*, each of which does all timesteps before the next.
//
// Only the operators on a cycle through a state must wait for the step before. A product that is on
// no cycle is done for all steps at once, between the loop that feeds it and the loop that needs
// it. That goes for products with the inputs, between layers, and for the gradients of weights.
#pragma once

#include "doppio/workspace/recurrent/step_program.h"

namespace doppio::internal {

struct StepStage {
  enum Kind : uint8_t {
    kOnce,  // It computes invariant values.
    kLoop,
    // It may run as a loop, or once on the values of all steps, joined along their first axis.
    kBatched
  };

  Kind kind = kOnce;
  std::vector<StepOp> ops;
};

// No stage is empty. Some operators are replaced by those of step_operators.h.
std::vector<StepStage> ScheduleSteps(StepProgram program);

}  // namespace doppio::internal
