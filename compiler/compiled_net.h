// Internal: runs a CompiledGraph, for one thread at a time. It reads the inputs and the weights
// from a host's blobs, writes to none of them, and gives only the outputs that were asked for.
#pragma once

#include "doppio/compiler/shape_planner.h"
#include "doppio/runtime/profile/benchmark.h"

namespace doppio::internal {

class GpuRunner;

class CompiledNet {
 public:
  // `host` must outlive this. Nets with different `number`s draw different random numbers.
  CompiledNet(std::shared_ptr<const CompiledGraph> graph, Environment& host, uint64_t number = 0);
  CompiledNet(const CompiledNet&) = delete;
  ~CompiledNet();

  const CompiledGraph& graph() const { return *graph_; }

  // Gets ready for the inputs as they are now, which for new shapes means laying out the arena.
  // Throws if the net does not take them.
  void Prepare();

  // What Prepare has laid an output out as. Null if it is not in an arena on the CPU.
  const TensorSpec* PlannedSpec(size_t index) const {
    const NetOutput& output = outputs_[index];
    return output.place != nullptr && output.spec.dtype != DType::kUndefined ? &output.spec
                                                                             : nullptr;
  }

  // Until the next Prepare, the output is written to `view` and not to the arena. Does nothing if
  // the output has no PlannedSpec, or if `view` has another type, shape or device.
  void Redirect(size_t index, const MutableTensorView& view);

  // It can be run after Prepare, step by step.
  Net& net() { return *net_; }

  // Null for a net on the CPU.
  GpuRunner* gpu() { return gpu_.get(); }
  // The blobs of the host that it reads its inputs from.
  std::span<Blob* const> inputs() const { return inputs_; }
  const Memory& arena() const { return arena_; }

  // Valid until the next Prepare, and while the inputs are unchanged, since it may be a view of
  // one.
  const Tensor& Output(size_t index) const;

  // Adds a call of Prepare before each run. On a GPU, the time of the whole net is its graph's.
  BenchmarkTarget ToBenchmarkTarget(BenchmarkOptions options);

 private:
  struct NetOutput {
    Blob* blob;
    Blob* owner;  // Of its memory.
    // As the arena is laid out. `place` is null if the owner is not in it, or is on a GPU.
    TensorSpec spec;
    TensorSpec owner_spec;
    void* place = nullptr;
  };

  void Plan(const std::vector<TensorSpec>& inputs);
  void PlaceValues();
  std::vector<TensorSpec> OnlyOnTheGpu(std::vector<TensorSpec> specs);

  std::shared_ptr<const CompiledGraph> graph_;
  NumberedValues values_;
  Environment& host_;
  std::vector<Blob*> inputs_;
  // The inputs that the arena is laid out for.
  std::optional<std::vector<TensorSpec>> input_specs_;
  Memory arena_;
  Environment environment_;
  std::vector<NetOutput> outputs_;
  std::optional<Net> net_;
  std::optional<ShapePlanner> planner_;
  std::unique_ptr<GpuRunner> gpu_;
};

}  // namespace doppio::internal
