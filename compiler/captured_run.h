// Internal: a run of a CompiledNet as a CUDA graph, for inputs of certain shapes.
//
// A graph holds addresses. So it reads its inputs from a buffer of ours, wherever the caller has
// them, and owns what belongs to its shapes alone. It needs no kernel to stay prepared. It does
// need the arena, the scratch memory and that buffer to stay where they are.
#pragma once

#include "doppio/compiler/compiled_net.h"

namespace doppio::internal {

struct CapturedRun {
  CapturedSteps steps;
  std::vector<MutableTensorView> inputs;
  // Those on the GPU are borrowed, and hold the results after a launch.
  std::vector<Tensor> outputs;
  // The results of shape arithmetic that kernels read.
  DeviceCopies uploads;
};

// Whether the net's last run queued the work that any other would for inputs of those shapes.
bool CanCapture(CompiledNet& net);

// The net must have just run, and CanCapture must hold. It makes `input_buffer` large enough.
CapturedRun CaptureRun(CompiledNet& net, Memory& input_buffer);

}  // namespace doppio::internal
