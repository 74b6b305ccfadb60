// Internal: makes the calls of a CompiledNet that is on a GPU.
//
// The first two calls with certain shapes run step by step, which packs, uploads and allocates all
// that they need. The run is then captured, and later calls launch its graph. Shapes that come only
// once, as a decoder's do, so cost no capture.
#pragma once

#include <list>

#include "doppio/compiler/captured_run.h"
#include "doppio/runtime/net/staging.h"
#include "doppio/runtime/profile/observer.h"

namespace doppio::internal {

class GpuRunner {
 public:
  // Returns where an output goes. What it allocates on the GPU belongs to the call's stream.
  using Destination = std::function<MutableTensorView(size_t index, const TensorSpec& spec)>;

  explicit GpuRunner(CompiledNet& net);

  // Runs the net on its inputs as they are now. It needs no Prepare. The outputs are complete when
  // it returns. The work comes after that of `callers`, a cudaStream_t. That and `observer` may be
  // null.
  void Call(const Destination& destination, void* callers, Observer* observer);

  // Without graphs, every call runs step by step.
  void UseGraphs(bool use) { use_graphs_ = use; }

  // For BenchmarkTarget::prepare_run. What it returns finds the inputs on the GPU already.
  std::function<void()> PrepareTimedRun();

  // The graph that holds the results of the last timed run, if one does.
  const CapturedRun* launched() const { return launched_; }
  void ForgetLaunch() { launched_ = nullptr; }

 private:
  struct Shapes {
    std::vector<TensorSpec> inputs;
    int64_t runs = 0;
    int64_t next_capture = 2;  // After so many runs.
    std::optional<CapturedRun> captured;
  };

  Shapes* FindShapes();
  Shapes& CountRun();
  void Capture(Shapes& shapes);
  void DropGraphsIfMemoryMoved();
  Stream& StreamAfter(void* callers);
  void QueueInputs(Stream& stream, const CapturedRun& run);
  void Complete(Stream& stream, const CapturedRun* run, const Destination& destination);

  CompiledNet& net_;
  Device gpu_;
  bool use_graphs_ = true;
  bool has_warned_ = false;
  Staging inputs_;
  Staging outputs_;
  Memory input_buffer_;
  size_t reserved_bytes_ = 0;  // Of the memory that the graphs use.
  std::list<Shapes> shapes_;   // Most recently used first.
  const CapturedRun* launched_ = nullptr;
};

}  // namespace doppio::internal
