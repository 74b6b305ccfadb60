#include "doppio/runtime/net/step.h"

#include <cstring>

#include "doppio/base/lists.h"
#include "doppio/runtime/net/action.h"
#include "doppio/runtime/net/fork_and_exit.h"

namespace doppio::internal {
namespace {

bool HasStrings(const Prepared& prepared) {
  const auto strings = [](const TensorSpec& spec) { return spec.dtype == DType::kString; };
  return std::any_of(prepared.inputs.begin(), prepared.inputs.end(), strings) ||
         std::any_of(prepared.outputs.begin(), prepared.outputs.end(), strings);
}

}  // namespace

Device Prepared::InputDevice(int index) const {
  return Contains(kernel.gpu.host_inputs, index) ? Device() : device;
}

Device Prepared::OutputDevice(int index) const {
  return Contains(kernel.gpu.host_outputs, index) ? Device() : device;
}

Step::Step(ParsedOp op, Device device, BlobTable& blobs,
           std::shared_ptr<const BlobNames> users_names)
    : input_data_(op.inputs().size()),
      output_data_(op.outputs().size()),
      device_(device),
      op_(std::make_unique<const ParsedOp>(std::move(op))),
      users_names_(std::move(users_names)) {
  for (const std::string& name : op_->inputs()) inputs_.push_back(&blobs.FindOrAdd(name));
  for (const std::string& name : op_->outputs()) outputs_.push_back(&blobs.FindOrAdd(name));
}

void Step::Seed(uint64_t seed) { random_key_ = MixBits(seed); }

void Step::Act(RunContext& context, const std::function<void()>& inputs_ready) {
  context.streams.Wait();
  if (!action_) {
    const BlobNames own = {op_->inputs(), op_->outputs()};
    action_ = op_->PrepareAction({context.environment, inputs_, outputs_, device_,
                                  users_names_ ? *users_names_ : own, users_names_ != nullptr});
  }
  // The profile reads what it was given and what it left.
  Prepared seen = {.cpu = context.cpu, .kernel = {"action"}};
  for (const Blob* blob : inputs_) seen.inputs.push_back(blob->tensor().spec());
  seen.outputs.resize(outputs_.size());
  auto prepared = std::make_unique<Prepared>(std::move(seen));
  std::vector<TensorSpec>& outputs = prepared->outputs;
  cache_.clear();
  current_ = cache_.emplace_back(std::move(prepared)).get();
  inputs_ready();
  action_();
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = outputs_[i]->tensor().spec();
}

// Finds the kernel for the inputs as they are now, shapes the outputs, and notes where all are.
void Step::Bind(RunContext& context) {
  bound_epoch_ = kUnbound;
  if (!device_.is_cuda() && context.streams.busy() != nullptr && TouchesAGpu()) {
    context.streams.Wait();
  }
  if (current_ == nullptr || !Fits(*current_, context)) Select(context);
  const Prepared& prepared = *current_;
  scratch_ = &context.scratch.try_emplace(prepared.device, prepared.device).first->second;
  scratch_->Reserve(prepared.kernel.scratch_bytes);
  MoveInPlaceInputs();
  imports_.clear();
  for (int i = 0; i < std::ssize(inputs_); ++i) input_data_[i] = BindInput(i, context.mirrors);

  if (!prepared.staged_outputs.empty()) staging_.resize(outputs_.size());
  for (int i = 0; i < std::ssize(outputs_); ++i) {
    const bool late = Contains(prepared.late_outputs, i);
    output_data_[i] = late ? nullptr : ResizeOutput(i, prepared.outputs[i]);
  }
  // Values can change while the epoch does not, and a reshaped input is no longer what was bound.
  if (prepared.input_values.empty() && !prepared.reshapes_in_place)
    bound_epoch_ = context.blobs.epoch();
  bound_cpu_ = context.cpu;
  bound_scratch_ = &context.scratch;
}

bool Step::TouchesAGpu() const {
  const auto on_gpu = [](const Blob* blob) { return blob->tensor().device().is_cuda(); };
  return std::any_of(inputs_.begin(), inputs_.end(), on_gpu) ||
         std::any_of(outputs_.begin(), outputs_.end(), on_gpu);
}

// A blob that the kernel overwrites has to come along to its device, where others are mirrored.
void Step::MoveInPlaceInputs() {
  for (const Alias& alias : op_->aliases()) {
    Blob& blob = *inputs_[alias.input];
    const Device device = current_->OutputDevice(alias.output);
    if (blob.tensor().device() == device || Contains(current_->staged_outputs, alias.output)) {
      continue;
    }
    blob.Replace([&](Tensor& tensor) { tensor = tensor.To(device); });
    copied_bytes_ += blob.tensor().spec().bytes();
  }
}

const void* Step::BindInput(int index, Mirrors& mirrors) {
  const Blob& blob = *inputs_[index];
  const Device device = current_->InputDevice(index);
  if (blob.tensor().device() == device) return blob.tensor().data();
  const bool gave_a_shape = current_->input_values.contains(index);
  if (op_->signature().input(index).shape_only || (device.is_cuda() && gave_a_shape))
    return nullptr;
  return imports_.emplace_back(index, &mirrors.Of(blob, device)).second->Reserve();
}

void Step::Import(RunContext& context) {
  for (const auto& [index, mirror] : imports_) {
    if (!mirror->stale()) continue;
    if (!current_->InputDevice(index).is_cuda()) context.streams.Wait();
    copied_bytes_ += mirror->Refreshed().spec().bytes();
  }
}

void Step::Explain(const Fault& fault) const {
  op_->Blamed([&] { current_->kernel.gpu.explain(fault.position, fault.values); });
  op_->Fail("a value is out of range");
}

void* Step::ResizeOutput(int index, const TensorSpec& spec) {
  const Device device = current_->OutputDevice(index);
  if (!Contains(current_->staged_outputs, index)) return outputs_[index]->Resized(spec, device);
  ResizeOn(device, spec, staging_[index]);
  return staging_[index].data();
}

std::span<std::byte> Step::Room(int index) {
  const Tensor& tensor =
      Contains(current_->staged_outputs, index) ? staging_[index] : outputs_[index]->tensor();
  if (tensor.dtype() == DType::kString || tensor.device() != current_->OutputDevice(index))
    return {};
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

std::optional<Cost> Step::CostOnCpu() const try {
  if (op_->acts() || device_.is_cuda() || TouchesAGpu()) return std::nullopt;
  if (current_ != nullptr && HasSpecsOf(*current_)) return current_->cost;
  std::vector<InferredInput> inputs = CurrentInputs();
  return op_->Infer(inputs).cost;
} catch (const Error&) {
  return std::nullopt;
}

std::vector<InferredInput> Step::CurrentInputs() const {
  std::vector<InferredInput> inputs;
  inputs.reserve(inputs_.size());
  for (const Blob* blob : inputs_) inputs.push_back({{blob->tensor().spec()}, &blob->tensor()});
  return inputs;
}

// Compares dimensions rather than a count of resizes, since nets reuse a blob at several shapes.
bool Step::HasSpecsOf(const Prepared& prepared) const {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i]->tensor().spec() != prepared.inputs[i]) return false;
  }
  return true;
}

bool Step::Fits(const Prepared& prepared, RunContext& context) const {
  if (!HasSpecsOf(prepared)) return false;
  for (const auto& [index, values] : prepared.input_values) {
    if (context.mirrors.Read(*inputs_[index], {}) != values) return false;
  }
  return prepared.cpu == context.cpu;
}

void Step::Select(RunContext& context) {
  current_ = nullptr;
  auto found = std::find_if(cache_.begin(), cache_.end(),
                            [&](const auto& prepared) { return Fits(*prepared, context); });
  if (found == cache_.end()) {
    auto prepared = std::make_unique<const Prepared>(Prepare(context));
    NoteNewKernel();
    if (cache_.size() == kMaxPrepared) cache_.pop_back();
    found = cache_.insert(cache_.end(), std::move(prepared));
  }
  std::rotate(cache_.begin(), found, found + 1);
  ForgetPacked();
  current_ = cache_.front().get();
}

Prepared Step::Prepare(RunContext& context) const {
  Prepared prepared{context.cpu};
  for (const Blob* blob : inputs_) prepared.inputs.push_back(blob->tensor().spec());
  std::vector<InferredInput> inputs = CurrentInputs();
  const Inference inference = op_->Infer(inputs);
  prepared.cost = inference.cost;

  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (inputs[i].values_used) prepared.input_values[i] = context.mirrors.Read(*inputs_[i], {});
  }
  bool has_work = inference.outputs.empty();
  for (const InferredOutput& output : inference.outputs) {
    // Refused here, before a kernel is planned for sizes that could never run.
    if (!device_.is_cuda()) RequireWithinMemoryCap(output.spec.bytes());
    if (output.late) prepared.late_outputs.push_back(static_cast<int>(prepared.outputs.size()));
    prepared.outputs.push_back(output.spec);
    has_work |= output.late || output.spec.shape.elements() > 0;
  }
  std::vector<int>& staged = prepared.staged_outputs;
  for (const Alias& alias : op_->aliases()) {
    const bool reshapes = op_->signature().output(alias.output).reshapes;
    const bool alike = prepared.outputs[alias.output] == prepared.inputs[alias.input];
    const bool direct =
        op_->signature().RunsInPlace(alias.output, alias.input) && (alike || reshapes);
    prepared.reshapes_in_place |= direct && !alike;
    if (!direct && !Contains(staged, alias.output)) {
      staged.push_back(alias.output);
    }
  }
  const Kernel nothing = {"empty", [](const Buffers&) {}};
  std::optional<Kernel> on_gpu;
  prepared.has_strings = HasStrings(prepared);
  if (device_.is_cuda() && !prepared.has_strings) {
    const CudaDevice gpu = {*context.streams.busy(), context.allow_tf32};
    on_gpu = has_work ? Cuda().Prepare(op_->entry().name, inference.plan, gpu) : nothing;
  }
  if (on_gpu) {
    prepared.device = device_;
    prepared.kernel = std::move(*on_gpu);
  } else {
    prepared.kernel = has_work ? op_->entry().cpu(inference.plan, context.cpu) : nothing;
  }
  return prepared;
}

// Shapes do not tell how much memory strings take. At worst the longest is repeated throughout.
void Step::RunOnStrings(const Buffers& buffers) {
  size_t longest = 0;
  for (const Blob* input : inputs_) {
    if (input->tensor().dtype() != DType::kString) continue;
    for (const std::string& text : input->tensor().values<std::string>())
      longest = std::max(longest, text.size());
  }
  double worst = 0;
  for (const TensorSpec& output : current_->outputs) {
    if (output.dtype == DType::kString)
      worst += static_cast<double>(output.shape.elements()) * static_cast<double>(longest);
  }
  RequireWithinMemoryCap(static_cast<size_t>(std::min(worst, 1e19)));
  current_->kernel.run(buffers);
  CopyStagedOutputs();
  for (Blob* output : outputs_) output->CountStrings();
}

void Step::CopyStagedOutputs() {
  for (const int i : current_->staged_outputs) outputs_[i]->Assign(staging_[i]);
}

void Step::Pack(Buffers& buffers) {
  const Kernel::Packing& packing = *current_->kernel.packing;
  const Blob& source = *inputs_[packing.input];
  if (!source.UnchangedSince(packed_writes_)) {
    // Whoever changes the weights pays for no comparison, and shares nothing.
    if (packed_writes_ && pool_) {
      pool_.reset();
      packed_.reset();
    }
    const bool shares = pool_ && packing.bytes > 0 && !current_->device.is_cuda();
    if (pool_ || !packed_ || packed_->device() != current_->device)
      packed_ = std::make_shared<Memory>(current_->device);
    packed_->Reserve(packing.bytes);
    buffers.packed = packed_->data();
    if (shares) std::memset(buffers.packed, 0, packing.bytes);  // Padding is compared too.
    packing.run(buffers);
    if (shares) packed_ = pool_->Share(std::move(packed_));
    packed_writes_ = source.writes();
  }
  buffers.packed = packed_->data();
}

}  // namespace doppio::internal
