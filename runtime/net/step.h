// Internal: one operator of a net, bound to its blobs.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "doppio/runtime/net/dataflow.h"
#include "doppio/runtime/net/device_copies.h"
#include "doppio/runtime/net/packed_weights.h"
#include "doppio/runtime/net/streams.h"
#include "doppio/runtime/op/parsed_op.h"

namespace doppio::internal {

struct Environment;
class NestedGraphs;

// What a run lends to each step in turn.
struct RunContext {
  CpuDevice cpu;
  bool allow_tf32;
  const BlobTable& blobs;
  std::map<Device, Memory>& scratch;
  DeviceCopies& device_copies;
  Streams& streams;
  Environment& environment;
};

// A kernel, with the specs and the device that it was prepared for. Immutable.
struct Prepared {
  CpuDevice cpu;
  Device device;  // The CPU, if the operator has no kernel for the step's GPU.
  std::vector<TensorSpec> inputs;
  std::map<int, Tensor> input_values;   // Those that decided a shape.
  std::vector<TensorSpec> outputs;      // The late-sized ones are empty here, and cost nothing.
  std::map<int, Tensor> output_values;  // Those that follow from the shapes, as Shape's do.
  Cost cost;
  std::vector<int> late_outputs;
  std::vector<int> staged_outputs;  // They overwrite an input that the kernel still needs.
  bool reshapes_in_place = false;
  bool cpu_only = false;   // It has strings or objects.
  bool fell_back = false;  // For want of a CUDA kernel. Shape arithmetic and bookkeeping have not.
  Kernel kernel;

  Device InputDevice(int index) const;
  Device OutputDevice(int index) const;
};

class Step final : LateOutputs {
 public:
  // Creates the blobs that do not exist yet. A workspace op whose blobs were renamed needs
  // `original_names`.
  Step(ParsedOp op, Device device, BlobTable& blobs,
       std::shared_ptr<const BlobNames> original_names);

  // On a GPU it only queues the work. `inputs_ready()` is called once the inputs are where the
  // kernel wants them. Throws OperatorError.
  template <class InputsReady>
  void Run(RunContext& context, const InputsReady& inputs_ready) {
    op_->WithErrorContext([&] {
      if (!device_.is_cuda() || op_->is_workspace_op()) [[likely]]
        return RunOn(context, nullptr, inputs_ready);
      if (awaits_checks_) context.streams.WaitIfWatching();
      Stream& stream = context.streams.For(device_);
      const EnteredStream entered(stream);
      RunOn(context, &stream, inputs_ready);
    });
  }

  // For a fault of the last run.
  ValueCheck check() const { return {op_.get(), current_->kernel.gpu.explain}; }

  // Its random numbers in the runs from now on follow from `seed`.
  void Seed(uint64_t seed);

  // For a step on a GPU that updates a weight: it does not run after one that found a bad value.
  void AwaitChecksFirst() { awaits_checks_ = true; }

  // For a step on a GPU that may be shape arithmetic. The net itself writes these of its inputs.
  void AllowOnHost(std::vector<int> computed_inputs) {
    computed_inputs_ = std::move(computed_inputs);
  }

  // Makes the next run look for its blobs and their copies again.
  void Unbind() { bound_epoch_ = kUnbound; }

  // Makes the next run pack its weights again, as if they had been written.
  void ForgetPacked() { packed_writes_.reset(); }

  // Its kernel adds to `stats` in the runs from now on. Null stops that.
  void ReportTo(SparsityStats* stats) { stats_ = stats; }

  // The four below are for a compiled net, where each blob has one writer.
  void SharePacked(std::shared_ptr<PackedWeights> weights) { shared_packed_ = std::move(weights); }
  void ShareNested(NestedGraphs* graphs) { nested_ = graphs; }
  // The first output borrows the first input's memory, so the kernel has nothing to copy.
  void MakeView() { is_view_ = true; }
  bool is_view() const { return is_view_; }
  // The kernel runs only if a shape, or a value that it reads, has changed since it last did.
  void ReuseResults() { reuses_results_ = true; }

  // Prepares its kernel ahead of a run on such inputs, whose values need be known only where they
  // decide a shape. `gpu` is null for a step on the CPU.
  void PrepareFor(std::span<InferredInput> inputs, const CpuDevice& cpu, const CudaDevice* gpu);

  // Of a run on the inputs as they are now. Nothing if it would fail, or would involve a GPU.
  std::optional<Cost> CostOnCpu() const;

  const ParsedOp& op() const { return *op_; }
  std::span<Blob* const> inputs() const { return inputs_; }
  std::span<Blob* const> outputs() const { return outputs_; }

  // The device that the net asks for. prepared() has the one that the kernel runs on.
  Device device() const { return device_; }

  // What the last run used, and what it copied between devices.
  const Prepared& prepared() const { return *current_; }
  size_t copied_bytes() const { return copied_bytes_; }
  // Whether it packed into memory of its own, which another shape may overwrite.
  bool packed_privately() const {
    return current_->kernel.packing && packed_ == own_packed_.data();
  }

  // A small operator would spend most of its time waiting for these to reach the cache.
  void Prefetch() const {
    if (current_ == nullptr) return;
    __builtin_prefetch(&current_->cpu_only);
    __builtin_prefetch(&current_->kernel.run);
    __builtin_prefetch(input_data_.data());
    __builtin_prefetch(output_data_.data());
  }

  // What the last run wrote and cost, with the late-sized outputs.
  std::vector<TensorSpec> OutputSpecs() const;
  Cost LastCost() const;

 private:
  static constexpr size_t kMaxPrepared = 8;
  static constexpr uint64_t kUnbound = ~uint64_t{0};

  template <class InputsReady>
  void RunOn(RunContext& context, Stream* stream, const InputsReady& inputs_ready) {
    copied_bytes_ = 0;
    // While no blob has changed its shape or place, all that Bind found still holds.
    if (bound_epoch_ != context.blobs.epoch() || bound_cpu_ != context.cpu ||
        bound_scratch_ != &context.scratch) [[unlikely]] {
      if (op_->is_workspace_op()) return RunWorkspaceOp(context, inputs_ready);
      if (!Bind(context)) return inputs_ready();
    }
    if (!remote_inputs_.empty()) RefreshDeviceCopies(context);
    inputs_ready();
    if (reuses_results_ && result_writes_ == InputWrites()) [[unlikely]]
      return;

    const Kernel& kernel = current_->kernel;
    Buffers buffers = {input_data_,   output_data_, scratch_->data(), nullptr,
                       random_key_++, this,         stream,           stats_};
    if (kernel.packing) Pack(buffers, context.streams);
    if (stream != nullptr && kernel.gpu.explain) context.streams.Watch(*this);
    for (Blob* output : outputs_) output->CountWrite();
    if (current_->cpu_only) [[unlikely]]
      return RunWithStrings(buffers);
    kernel.run(buffers);
    if (!current_->staged_outputs.empty()) CopyStagedOutputs();
    if (reuses_results_) result_writes_ = InputWrites();
  }

  void RunWorkspaceOp(RunContext& context, const std::function<void()>& inputs_ready);
  bool Bind(RunContext& context);
  bool AnyBlob(const auto& predicate) const {
    return std::ranges::any_of(inputs_, predicate) || std::ranges::any_of(outputs_, predicate);
  }
  bool TouchesAGpu() const;
  void MoveInPlaceInputs();
  const void* BindInput(int index, RunContext& context);
  void RefreshDeviceCopies(RunContext& context);
  bool HasSpecsOf(const Prepared& prepared) const;
  std::vector<InferredInput> CurrentInputs() const;
  bool Matches(const Prepared& prepared, RunContext& context) const;
  template <class Suits, class Make>
  void SelectKernel(const Suits& suits, const Make& make);
  Prepared Prepare(std::span<InferredInput> inputs, const CpuDevice& cpu,
                   const CudaDevice* gpu) const;
  uint64_t InputWrites() const;
  void Pack(Buffers& buffers, Streams& streams);
  void RunWithStrings(const Buffers& buffers);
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
  SparsityStats* stats_ = nullptr;
  Device device_;
  bool shares_input_ = false;  // In the last run.
  bool awaits_checks_ = false;
  bool is_view_ = false;
  bool reuses_results_ = false;
  Memory* scratch_ = nullptr;
  // The inputs that live on another device.
  std::vector<std::pair<int, DeviceCopy*>> remote_inputs_;
  size_t copied_bytes_ = 0;

  std::unique_ptr<const ParsedOp> op_;
  std::vector<Blob*> inputs_;
  std::vector<std::unique_ptr<const Prepared>> cache_;  // Most recently used first.
  std::vector<Tensor> staging_;  // One for each output, once any has been staged.
  std::map<int, Shape> late_shapes_;
  std::byte* packed_ = nullptr;  // In one of the next two.
  Memory own_packed_;
  std::shared_ptr<PackedWeights> shared_packed_;
  std::optional<uint64_t> packed_writes_;
  std::string packed_layout_;  // Empty if it has no name.
  Device packed_device_;
  std::optional<std::vector<int>> computed_inputs_;
  std::optional<uint64_t> result_writes_;
  std::shared_ptr<const BlobNames> original_names_;
  NestedGraphs* nested_ = nullptr;
  std::function<void()> workspace_op_;
};

// SplitMix64's finaliser: nearby inputs give unrelated outputs.
constexpr uint64_t MixBits(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

}  // namespace doppio::internal
