// Internal: one operator of a net, bound to its blobs.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "doppio/runtime/net/blob_table.h"
#include "doppio/runtime/op/parsed_op.h"

namespace doppio::internal {

// What a run lends to each step in turn.
struct RunContext {
  CpuDevice cpu;
  const BlobTable& blobs;
  Memory& scratch;
};

// A kernel, with everything that it was prepared for. Immutable.
struct Prepared {
  CpuDevice cpu;
  std::vector<TensorSpec> inputs;
  std::vector<std::pair<int, Tensor>> input_values;  // Those that decided a shape.
  std::vector<TensorSpec> outputs;  // The late-sized ones are empty here, and cost nothing.
  Cost cost;
  std::vector<int> late_outputs;
  std::vector<int> staged_outputs;  // They overwrite an input that the kernel still needs.
  Kernel kernel;
};

class Step final : LateOutputs {
 public:
  // Creates the blobs that do not exist yet.
  Step(ParsedOp op, Device device, uint64_t seed, BlobTable& blobs);

  // Throws OperatorError.
  void Run(RunContext& context) {
    op_->Blamed([&] {
      // While no blob has changed its shape or place, all that Bind found still holds.
      if (bound_epoch_ != context.blobs.epoch() || bound_cpu_ != context.cpu) [[unlikely]] {
        Bind(context);
      }
      Buffers buffers = {input_data_, output_data_,  context.scratch.data(),
                         nullptr,     random_key_++, this};
      if (current_->kernel.packing) Pack(buffers);
      for (Blob* output : outputs_) output->CountWrite();
      current_->kernel.run(buffers);
      if (!current_->staged_outputs.empty()) CopyStagedOutputs();
    });
  }

  // Makes the next run pack its weights again, as if they had been written.
  void ForgetPacked() { packed_writes_.reset(); }

  const ParsedOp& op() const { return *op_; }

  // What the last run used.
  const Prepared& prepared() const { return *current_; }

  // What the last run wrote and cost, with the late-sized outputs.
  std::vector<TensorSpec> OutputSpecs() const;
  Cost LastCost() const;

 private:
  static constexpr size_t kMaxPrepared = 8;
  static constexpr uint64_t kUnbound = ~uint64_t{0};

  void Bind(RunContext& context);
  bool Fits(const Prepared& prepared, const CpuDevice& cpu) const;
  void Select(const CpuDevice& cpu);
  Prepared Prepare(const CpuDevice& cpu) const;
  void Pack(Buffers& buffers);
  void CopyStagedOutputs();
  void* ResizeOutput(int index, const TensorSpec& spec);
  std::span<std::byte> Room(int index) override;
  void* Resize(int index, const Shape& shape) override;

  uint64_t bound_epoch_ = kUnbound;
  CpuDevice bound_cpu_;
  const Prepared* current_ = nullptr;
  std::vector<Blob*> outputs_;
  std::vector<const void*> input_data_;
  std::vector<void*> output_data_;
  uint64_t random_key_;

  std::unique_ptr<const ParsedOp> op_;
  std::vector<Blob*> inputs_;
  Device device_;
  std::vector<std::unique_ptr<const Prepared>> cache_;  // Most recently used first.
  std::vector<Tensor> staging_;  // One for each output, once any has been staged.
  std::map<int, Shape> late_shapes_;
  Memory packed_;
  std::optional<uint64_t> packed_writes_;
};

// SplitMix64's finaliser: nearby inputs give unrelated outputs.
constexpr uint64_t MixBits(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

}  // namespace doppio::internal
