#include "doppio/runtime/net/step.h"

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

  const std::vector<int>& staged = prepared.staged_outputs;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (std::find(staged.begin(), staged.end(), i) == staged.end()) {
      output_data_[i] = outputs_[i]->Resized(prepared.outputs[i]);
      continue;
    }
    while (staging_.size() < outputs_.size()) {
      staging_.emplace_back(DType::kUInt8, Shape{0}, device_);
    }
    staging_[i].Resize(prepared.outputs[i]);
    output_data_[i] = staging_[i].data();
  }
  // Values can change while the epoch does not.
  if (prepared.input_values.empty()) bound_epoch_ = context.blobs.epoch();
  bound_cpu_ = context.cpu;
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
    prepared.outputs.push_back(output.spec);
    has_work |= output.spec.shape.elements() > 0;
  }
  std::vector<int>& staged = prepared.staged_outputs;
  for (const Alias& alias : op_->aliases()) {
    const bool direct = op_->signature().RunsInPlace(alias.output, alias.input) &&
                        prepared.outputs[alias.output] == prepared.inputs[alias.input];
    if (!direct && std::count(staged.begin(), staged.end(), alias.output) == 0) {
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
