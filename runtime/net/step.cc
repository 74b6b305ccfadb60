#include "doppio/runtime/net/step.h"

#include "doppio/base/lists.h"

namespace doppio::internal {

Step::Step(ParsedOp op, Device device, uint64_t seed, BlobTable& blobs)
    : input_data_(op.inputs().size()),
      output_data_(op.outputs().size()),
      random_key_(MixBits(seed)),
      op_(std::make_unique<const ParsedOp>(std::move(op))),
      device_(device),
      packed_(device) {
  for (const std::string& name : op_->inputs()) inputs_.push_back(&blobs.FindOrAdd(name));
  for (const std::string& name : op_->outputs()) outputs_.push_back(&blobs.FindOrAdd(name));
}

// Finds the kernel for the inputs as they are now, shapes the outputs, and notes where all are.
void Step::Bind(RunContext& context) {
  bound_epoch_ = kUnbound;
  if (current_ == nullptr || !Fits(*current_, context.cpu)) Select(context.cpu);
  const Prepared& prepared = *current_;
  context.scratch.Reserve(prepared.kernel.scratch_bytes);
  for (size_t i = 0; i < inputs_.size(); ++i) input_data_[i] = inputs_[i]->tensor().data();

  while (!prepared.staged_outputs.empty() && staging_.size() < outputs_.size()) {
    staging_.emplace_back(DType::kUInt8, Shape{0}, device_);
  }
  for (int i = 0; i < std::ssize(outputs_); ++i) {
    const bool late = Contains(prepared.late_outputs, i);
    output_data_[i] = late ? nullptr : ResizeOutput(i, prepared.outputs[i]);
  }
  // Values can change while the epoch does not.
  if (prepared.input_values.empty()) bound_epoch_ = context.blobs.epoch();
  bound_cpu_ = context.cpu;
}

void* Step::ResizeOutput(int index, const TensorSpec& spec) {
  if (!Contains(current_->staged_outputs, index)) return outputs_[index]->Resized(spec);
  staging_[index].Resize(spec);
  return staging_[index].data();
}

std::span<std::byte> Step::Room(int index) {
  const Tensor& tensor =
      Contains(current_->staged_outputs, index) ? staging_[index] : outputs_[index]->tensor();
  if (tensor.dtype() == DType::kString) return {};
  return {static_cast<std::byte*>(const_cast<void*>(tensor.data())), tensor.capacity()};
}

void* Step::Resize(int index, const Shape& shape) {
  late_shapes_[index] = shape;
  return ResizeOutput(index, {current_->outputs[index].dtype, shape});
}

std::vector<TensorSpec> Step::OutputSpecs() const {
  std::vector<TensorSpec> specs = current_->outputs;
  for (const int i : current_->late_outputs) specs[i].shape = late_shapes_.at(i);
  return specs;
}

Cost Step::LastCost() const {
  Cost cost = current_->cost;
  const std::vector<TensorSpec> specs = OutputSpecs();
  for (const int i : current_->late_outputs) cost.bytes += static_cast<double>(specs[i].bytes());
  return cost;
}

// Compares dimensions rather than a count of resizes, since nets reuse a blob at several shapes.
bool Step::Fits(const Prepared& prepared, const CpuDevice& cpu) const {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i]->tensor().spec() != prepared.inputs[i]) return false;
  }
  for (const auto& [index, values] : prepared.input_values) {
    if (inputs_[index]->tensor() != values) return false;
  }
  return prepared.cpu == cpu;
}

void Step::Select(const CpuDevice& cpu) {
  current_ = nullptr;
  auto found = std::find_if(cache_.begin(), cache_.end(),
                            [&](const auto& prepared) { return Fits(*prepared, cpu); });
  if (found == cache_.end()) {
    auto prepared = std::make_unique<const Prepared>(Prepare(cpu));
    if (cache_.size() == kMaxPrepared) cache_.pop_back();
    found = cache_.insert(cache_.end(), std::move(prepared));
  }
  std::rotate(cache_.begin(), found, found + 1);
  ForgetPacked();
  current_ = cache_.front().get();
}

Prepared Step::Prepare(const CpuDevice& cpu) const {
  Prepared prepared{cpu};
  std::vector<InferredInput> inputs;
  for (const Blob* blob : inputs_) {
    prepared.inputs.push_back(blob->tensor().spec());
    inputs.push_back({{blob->tensor().spec()}, &blob->tensor()});
  }
  const Inference inference = op_->Infer(inputs);
  prepared.cost = inference.cost;

  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (inputs[i].values_used) prepared.input_values.emplace_back(i, inputs_[i]->tensor());
  }
  bool has_work = inference.outputs.empty();
  for (const InferredOutput& output : inference.outputs) {
    // Refused here, before a kernel is planned for sizes that could never run.
    RequireWithinMemoryCap(output.spec.bytes());
    if (output.late) prepared.late_outputs.push_back(static_cast<int>(prepared.outputs.size()));
    prepared.outputs.push_back(output.spec);
    has_work |= output.late || output.spec.shape.elements() > 0;
  }
  std::vector<int>& staged = prepared.staged_outputs;
  for (const Alias& alias : op_->aliases()) {
    const bool direct = op_->signature().RunsInPlace(alias.output, alias.input) &&
                        prepared.outputs[alias.output] == prepared.inputs[alias.input];
    if (!direct && !Contains(staged, alias.output)) {
      staged.push_back(alias.output);
    }
  }
  prepared.kernel =
      has_work ? op_->entry().cpu(inference.plan, cpu) : Kernel{"empty", [](const Buffers&) {}};
  return prepared;
}

void Step::CopyStagedOutputs() {
  for (const int i : current_->staged_outputs) {
    outputs_[i]->Replace([&](Tensor& tensor) { tensor = staging_[i]; });
  }
}

void Step::Pack(Buffers& buffers) {
  const Kernel::Packing& packing = *current_->kernel.packing;
  packed_.Reserve(packing.bytes);
  buffers.packed = packed_.data();
  const uint64_t writes = inputs_[packing.input]->writes();
  if (packed_writes_ == writes) return;
  packing.run(buffers);
  packed_writes_ = writes;
}

}  // namespace doppio::internal
