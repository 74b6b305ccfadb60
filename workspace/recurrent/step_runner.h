// Internal: runs a step program on the CPU.
//
// Each stage is one Net, made once. A value that outlives its step has StepValues, and its blob is
// a view that moves on at each step. Every other value is a plain blob, and so stays in the cache.
#pragma once

#include "doppio/runtime/net/workspace_op.h"
#include "doppio/workspace/recurrent/schedule.h"
#include "doppio/workspace/recurrent/step_values.h"

namespace doppio::internal {

// The blob that the user's net calls `name`, whether or not the operator lists it.
const Blob& OuterBlob(const WorkspaceOpContext& context, const std::string& name);

class StepRunner {
 public:
  // `values` gets the values that outlive their step. It and `context` must outlive the runner.
  StepRunner(StepProgram program, const WorkspaceOpContext& context, StepValuesByName& values);

  const StepProgram& program() const { return program_; }

  // The buffers must have the rows that the links cover. Only a backward program needs the values
  // of the forward one. Throws OperatorError for an operator of the program.
  void Run(int64_t steps, std::span<const Tensor> buffers, const StepValuesByName* forward);

 private:
  struct View {
    Blob* blob;
    StepValues* values;
  };
  // What has to move before an operator runs.
  struct Ports {
    std::vector<View> inputs;
    std::vector<View> outputs;
  };
  struct Stage {
    StepStage::Kind kind;
    std::unique_ptr<Net> net;
    std::vector<Ports> ports;
  };
  struct OuterInput {
    const Blob* outer;
    Blob* inner;
    std::optional<uint64_t> writes = {};
  };

  void FindStoredValues(const std::vector<StepStage>& stages);
  void AddStage(const StepStage& stage);
  void LendOuterInputs();
  void BeginValues(int64_t steps, std::span<const Tensor> buffers, const StepValuesByName* forward);
  void RunStage(const Stage& stage, int64_t steps) const;

  const StepProgram program_;
  Environment& outer_;
  Registry registry_;
  Environment inner_;
  StepValuesByName& values_;
  std::vector<StepValues*> linked_;  // One for each link.
  std::vector<StepValues*> allocated_;
  StepValues* timestep_;
  Tensor timesteps_;
  std::vector<OuterInput> outer_inputs_;
  std::vector<Stage> stages_;
};

}  // namespace doppio::internal
