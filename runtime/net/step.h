// Internal: one operator of a net, bound to its blobs.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "doppio/runtime/net/dataflow.h"
#include "doppio/runtime/net/mirrors.h"
#include "doppio/runtime/net/packed_pool.h"
#include "doppio/runtime/net/streams.h"
#include "doppio/runtime/op/parsed_op.h"

namespace doppio::internal {

struct Environment;

// What a run lends to each step in turn.
struct RunContext {
  CpuDevice cpu;
  bool allow_tf32;
  const BlobTable& blobs;
  std::map<Device, Memory>& scratch;
  Mirrors& mirrors;
  Streams& streams;
  Environment& environment;
};

// A kernel, with everything that it was prepared for. Immutable.
struct Prepared {
  CpuDevice cpu;
  Device device;  // The CPU, if the operator has no kernel for the step's GPU.
  std::vector<TensorSpec> inputs;
  std::map<int, Tensor> input_values;  // Those that decided a shape.
  std::vector<TensorSpec> outputs;     // The late-sized ones are empty here, and cost nothing.
  Cost cost;
  std::vector<int> late_outputs;
  std::vector<int> staged_outputs;  // They overwrite an input that the kernel still needs.
  bool reshapes_in_place = false;
  bool has_strings = false;
  Kernel kernel;

  Device InputDevice(int index) const;
  Device OutputDevice(int index) const;
};

class Step final : LateOutputs {
 public:
  // Creates the blobs that do not exist yet. An action whose blobs were renamed needs
  // `users_names`.
  Step(ParsedOp op, Device device, BlobTable& blobs, std::shared_ptr<const BlobNames> users_names);

  // On a GPU it only queues the work. `inputs_ready()` is called once the inputs are where the
  // kernel wants them. Throws OperatorError.
  template <class InputsReady>
  void Run(RunContext& context, const InputsReady& inputs_ready) {
    op_->Blamed([&] {
      if (!device_.is_cuda() || op_->acts()) [[likely]]
        return RunHere(context, nullptr, inputs_ready);
      if (awaits_checks_) context.streams.WaitIfWatching();
      Stream& stream = context.streams.For(device_);
      const EnteredStream entered(stream);
      RunHere(context, &stream, inputs_ready);
    });
  }

  // Throws the OperatorError for a fault of the last run.
  [[noreturn]] void Explain(const Fault& fault) const;

  // Its random numbers in the runs from now on follow from `seed`.
  void Seed(uint64_t seed);

  // For a step on a GPU that updates a weight: it does not run after one that found a bad value.
  void AwaitChecksFirst() { awaits_checks_ = true; }

  // Makes the next run pack its weights again, as if they had been written.
  void ForgetPacked() { packed_writes_.reset(); }

  // For weights that never change, and that other nets pack too.
  void SharePacked(std::shared_ptr<PackedPool> pool) { pool_ = std::move(pool); }

  // Of a run on the inputs as they are now. Nothing if it would fail, or would involve a GPU.
  std::optional<Cost> CostOnCpu() const;

  const ParsedOp& op() const { return *op_; }
  std::span<Blob* const> inputs() const { return inputs_; }
  std::span<Blob* const> outputs() const { return outputs_; }

  // The one that the net asks for.
  Device device() const { return device_; }

  // What the last run used, and what it copied between devices.
  const Prepared& prepared() const { return *current_; }
  size_t copied_bytes() const { return copied_bytes_; }

  // What the last run wrote and cost, with the late-sized outputs.
  std::vector<TensorSpec> OutputSpecs() const;
  Cost LastCost() const;

 private:
  static constexpr size_t kMaxPrepared = 8;
  static constexpr uint64_t kUnbound = ~uint64_t{0};

  template <class InputsReady>
  void RunHere(RunContext& context, Stream* stream, const InputsReady& inputs_ready) {
    copied_bytes_ = 0;
    // While no blob has changed its shape or place, all that Bind found still holds.
    if (bound_epoch_ != context.blobs.epoch() || bound_cpu_ != context.cpu ||
        bound_scratch_ != &context.scratch) [[unlikely]] {
      if (op_->acts()) return Act(context, inputs_ready);
      Bind(context);
    }
    if (!imports_.empty()) Import(context);
    inputs_ready();

    const Kernel& kernel = current_->kernel;
    Buffers buffers = {input_data_, output_data_, scratch_->data(), nullptr, random_key_++,
                       this,        stream};
    if (kernel.packing) Pack(buffers);
    if (stream != nullptr && kernel.gpu.explain) context.streams.Watch(*this);
    for (Blob* output : outputs_) output->CountWrite();
    if (current_->has_strings) [[unlikely]]
      return RunOnStrings(buffers);
    kernel.run(buffers);
    if (!current_->staged_outputs.empty()) CopyStagedOutputs();
  }

  void Act(RunContext& context, const std::function<void()>& inputs_ready);
  void Bind(RunContext& context);
  bool TouchesAGpu() const;
  void MoveInPlaceInputs();
  const void* BindInput(int index, Mirrors& mirrors);
  void Import(RunContext& context);
  bool HasSpecsOf(const Prepared& prepared) const;
  std::vector<InferredInput> CurrentInputs() const;
  bool Fits(const Prepared& prepared, RunContext& context) const;
  void Select(RunContext& context);
  Prepared Prepare(RunContext& context) const;
  void Pack(Buffers& buffers);
  void RunOnStrings(const Buffers& buffers);
  void CopyStagedOutputs();
  void* ResizeOutput(int index, const TensorSpec& spec);
  std::span<std::byte> Room(int index) override;
  void* Resize(int index, const Shape& shape) override;

  uint64_t bound_epoch_ = kUnbound;
  CpuDevice bound_cpu_;
  const std::map<Device, Memory>* bound_scratch_ = nullptr;
  const Prepared* current_ = nullptr;
  std::vector<Blob*> outputs_;
  std::vector<const void*> input_data_;
  std::vector<void*> output_data_;
  uint64_t random_key_ = 0;
  Device device_;
  bool awaits_checks_ = false;
  Memory* scratch_ = nullptr;
  std::vector<std::pair<int, Mirror*>> imports_;  // The inputs that live on another device.
  size_t copied_bytes_ = 0;

  std::unique_ptr<const ParsedOp> op_;
  std::vector<Blob*> inputs_;
  std::vector<std::unique_ptr<const Prepared>> cache_;  // Most recently used first.
  std::vector<Tensor> staging_;  // One for each output, once any has been staged.
  std::map<int, Shape> late_shapes_;
  std::shared_ptr<Memory> packed_;
  std::shared_ptr<PackedPool> pool_;
  std::optional<uint64_t> packed_writes_;
  std::shared_ptr<const BlobNames> users_names_;
  Action action_;
};

// SplitMix64's finaliser: nearby inputs give unrelated outputs.
constexpr uint64_t MixBits(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

}  // namespace doppio::internal
