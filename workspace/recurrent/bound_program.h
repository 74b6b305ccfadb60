// Internal: a step program, joined to the blobs and the states of its operator.
#pragma once

#include "doppio/workspace/recurrent/recurrent_args.h"
#include "doppio/workspace/recurrent/step_runner.h"

namespace doppio::internal {

// What a run leaves for the gradient.
struct RecurrentRecord {
  bool complete = false;
  int64_t steps = 0;
  std::vector<Tensor> states;
  std::vector<StateAlias> outputs;
  NameSet<> kept;
  StepValuesByName values;
};

inline const Tensor& OnTheHost(const WorkspaceOpContext& context, const Blob& blob) {
  return context.environment.device_copies.Read(blob, {});
}

struct BoundProgram {
  BoundProgram(StepProgram program, const WorkspaceOpContext& context, StepValuesByName& values);

  // Sets the buffers of the forward program, and checks that the links stay within them.
  void Lend(const WorkspaceOpContext& context, const RecurrentRecord& record);

  StepRunner runner;
  std::vector<Tensor> buffers;
  std::vector<const Blob*> sequences;
};

}  // namespace doppio::internal
