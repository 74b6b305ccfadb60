#include "doppio/runtime/net/step.h"

#include "doppio/base/lists.h"
#include "doppio/runtime/net/fallbacks.h"
#include "doppio/runtime/net/fork_and_exit.h"
#include "doppio/runtime/net/host_steps.h"
#include "doppio/runtime/net/workspace_op.h"

namespace doppio::internal {
namespace {

// Changes whenever one of the blobs is written. Nothing, if one of them does not count its writes.
std::optional<uint64_t> WritesOf(std::span<Blob* const> blobs) {
  uint64_t sum = 0;
  for (const Blob* blob : blobs) {
    const std::optional<uint64_t> writes = blob->writes();
    if (!writes) return std::nullopt;
    sum += *writes;
  }
  return sum;
}

}  // namespace

Device Prepared::InputDevice(int index) const {
  return Contains(kernel.gpu.host_inputs, index) ? Device() : device;
}

Device Prepared::OutputDevice(int index) const {
  return Contains(kernel.gpu.host_outputs, index) ? Device() : device;
}

Step::Step(ParsedOp op, Device device, BlobTable& blobs,
           std::shared_ptr<const BlobNames> original_names)
    : input_data_(op.inputs().size()),
      output_data_(op.outputs().size()),
      device_(device),
      op_(std::make_unique<const ParsedOp>(std::move(op))),
      original_names_(std::move(original_names)) {
  for (const std::string& name : op_->inputs()) inputs_.push_back(&blobs.FindOrAdd(name));
  for (const std::string& name : op_->outputs()) outputs_.push_back(&blobs.FindOrAdd(name));
}

void Step::Seed(uint64_t seed) { random_key_ = MixBits(seed); }

void Step::RunWorkspaceOp(RunContext& context, const std::function<void()>& inputs_ready) {
  context.streams.Wait();
  if (!workspace_op_) {
    const BlobNames own = {op_->inputs(), op_->outputs()};
    workspace_op_ = WorkspaceOpOf(*op_).Bind({context.environment, inputs_, outputs_, device_,
                                              original_names_ ? *original_names_ : own,
                                              original_names_ != nullptr, nested_, random_key_});
  }
  // It has no kernel, but the profile reads the specs of its inputs and outputs here.
  if (cache_.empty()) {
    current_ =
        cache_.emplace_back(std::make_unique<Prepared>(Prepared{.kernel = {"workspace"}})).get();
  }
  auto& prepared = const_cast<Prepared&>(*current_);  // No other step sees it.
  prepared.cpu = context.cpu;
  prepared.inputs.clear();
  for (const Blob* blob : inputs_) prepared.inputs.push_back(blob->tensor().spec());
  std::vector<TensorSpec>& outputs = prepared.outputs;
  outputs.resize(outputs_.size());
  inputs_ready();
  workspace_op_();
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = outputs_[i]->tensor().spec();
}

template <class Suits, class Make>
void Step::SelectKernel(const Suits& suits, const Make& make) {
  current_ = nullptr;
  auto found = std::ranges::find_if(cache_, [&](const auto& prepared) { return suits(*prepared); });
  if (found == cache_.end()) {
    auto prepared = std::make_unique<const Prepared>(make());
    NoteNewKernel();
    if (cache_.size() == kMaxPrepared) cache_.pop_back();
    found = cache_.insert(cache_.end(), std::move(prepared));
  }
  std::rotate(cache_.begin(), found, found + 1);
  result_writes_.reset();
  current_ = cache_.front().get();
  const auto& packing = current_->kernel.packing;
  if (!packing) return;
  const bool same_layout = !packed_layout_.empty() && packing->layout == packed_layout_;
  if (!same_layout || packed_device_ != current_->device) ForgetPacked();
}

void Step::PrepareFor(std::span<InferredInput> inputs, const CpuDevice& cpu,
                      const CudaDevice* gpu) {
  bound_epoch_ = kUnbound;
  const auto suits = [&](const Prepared& prepared) {
    const auto has_values = [&](const auto& entry) {
      return inputs[entry.first].values != nullptr && *inputs[entry.first].values == entry.second;
    };
    const auto has_spec = [](const InferredInput& input, const TensorSpec& spec) {
      return spec == input.spec;
    };
    return prepared.cpu == cpu && std::ranges::equal(inputs, prepared.inputs, has_spec) &&
           std::ranges::all_of(prepared.input_values, has_values);
  };
  if (current_ == nullptr || !suits(*current_))
    SelectKernel(suits, [&] { return Prepare(inputs, cpu, gpu); });
}

// Finds the kernel for the inputs as they are now, resizes the outputs, and notes the addresses of
// both. Returns false if the output now shares the input's memory, so that no kernel need run.
bool Step::Bind(RunContext& context) {
  bound_epoch_ = kUnbound;
  if (!device_.is_cuda() && context.streams.busy() != nullptr && TouchesAGpu()) {
    context.streams.Wait();
  }
  if (current_ == nullptr || !Matches(*current_, context)) {
    SelectKernel([&](const Prepared& prepared) { return Matches(prepared, context); },
                 [&] {
                   std::vector<InferredInput> inputs = CurrentInputs();
                   if (!device_.is_cuda()) return Prepare(inputs, context.cpu, nullptr);
                   const CudaDevice gpu = {*context.streams.busy(), context.allow_tf32};
                   return Prepare(inputs, context.cpu, &gpu);
                 });
  }
  const Prepared& prepared = *current_;
  shares_input_ = !outputs_.empty() && op_->signature().output(0).shares_input &&
                  inputs_[0]->tensor().device() == prepared.device &&
                  outputs_[0]->Share(*inputs_[0]);
  if (shares_input_) return false;
  scratch_ = &context.scratch.try_emplace(prepared.device, prepared.device).first->second;
  scratch_->Reserve(prepared.kernel.scratch_bytes);
  MoveInPlaceInputs();
  remote_inputs_.clear();
  for (int i = 0; i < std::ssize(inputs_); ++i) input_data_[i] = BindInput(i, context);

  if (!prepared.staged_outputs.empty()) staging_.resize(outputs_.size());
  for (int i = 0; i < std::ssize(outputs_); ++i) {
    const bool late = Contains(prepared.late_outputs, i);
    output_data_[i] = late ? nullptr : ResizeOutput(i, prepared.outputs[i]);
  }
  // Values can change while the epoch does not, and a reshaped input is no longer what was bound.
  // The epoch is read first, since another thread's Share sets may_move before it advances that.
  const uint64_t epoch = context.blobs.epoch();
  if (prepared.input_values.empty() && !prepared.reshapes_in_place && !AnyBlob(&Blob::may_move))
    bound_epoch_ = epoch;
  bound_cpu_ = context.cpu;
  bound_scratch_ = &context.scratch;
  return true;
}

bool Step::TouchesAGpu() const {
  const auto on_gpu = [](const Blob* blob) { return blob->tensor().device().is_cuda(); };
  for (int i = 0; i < std::ssize(inputs_); ++i) {
    // A fill may take its shape from the values of such an input, which only preparing it tells.
    const bool unread = op_->signature().input(i).shape_only && current_ != nullptr &&
                        !current_->input_values.contains(i);
    if (on_gpu(inputs_[i]) && !unread) return true;
  }
  return std::ranges::any_of(outputs_, on_gpu);
}

// A blob that the kernel updates in place needs memory of its own on the kernel's device.
void Step::MoveInPlaceInputs() {
  for (const InPlacePair& pair : op_->in_place_pairs()) {
    Blob& blob = *inputs_[pair.input];
    const Device device = current_->OutputDevice(pair.output);
    const bool elsewhere = blob.tensor().device() != device;
    if (!(elsewhere || blob.shared()) || Contains(current_->staged_outputs, pair.output)) continue;
    blob.Replace([&](Tensor& tensor) { AssignOn(device, Shared(tensor, {}), tensor); });
    if (elsewhere) copied_bytes_ += blob.tensor().spec().bytes();
  }
}

const void* Step::BindInput(int index, RunContext& context) {
  const Blob& blob = *inputs_[index];
  const Device device = current_->InputDevice(index);
  if (blob.tensor().device() == device) return blob.tensor().data();
  const bool gave_a_shape = current_->input_values.contains(index);
  if (op_->signature().input(index).shape_only || (device.is_cuda() && gave_a_shape))
    return nullptr;
  if (device.is_cuda() && shared_packed_ && shared_packed_->IsConstant(index))
    return shared_packed_->OnGpu(index, blob.tensor(), device, context.streams);
  DeviceCopy& copy = context.device_copies.Of(blob, device);
  remote_inputs_.emplace_back(index, &copy);
  return copy.Reserve();
}

void Step::RefreshDeviceCopies(RunContext& context) {
  for (const auto& [index, copy] : remote_inputs_) {
    if (!copy->stale()) continue;
    if (!current_->InputDevice(index).is_cuda()) context.streams.Wait();
    copied_bytes_ += copy->Refreshed().spec().bytes();
  }
}

void* Step::ResizeOutput(int index, const TensorSpec& spec) {
  const Device device = current_->OutputDevice(index);
  if (is_view_ && index == 0) {
    // Setting it counts as a write, after which the shape arithmetic that reads it would run again.
    const Tensor& view = outputs_[0]->tensor();
    if (view.data() != input_data_[0] || view.spec() != spec || view.device() != device)
      outputs_[0]->Set(Borrowed(spec, input_data_[0], device));
    return const_cast<void*>(input_data_[0]);
  }
  if (!Contains(current_->staged_outputs, index)) return outputs_[index]->Resized(spec, device);
  ResizeOn(device, spec, staging_[index]);
  return staging_[index].data();
}

std::span<std::byte> Step::Room(int index) {
  const bool staged = Contains(current_->staged_outputs, index);
  const Tensor& tensor = staged ? staging_[index] : outputs_[index]->tensor();
  if (tensor.spec().cpu_only() || tensor.device() != current_->OutputDevice(index)) return {};
  if (!staged) outputs_[index]->Resized(tensor.spec(), tensor.device());  // Stops sharing.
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
  if (shares_input_) return {};
  Cost cost = current_->cost;
  const std::vector<TensorSpec> specs = OutputSpecs();
  for (const int i : current_->late_outputs) cost.bytes += static_cast<double>(specs[i].bytes());
  return cost;
}

std::optional<Cost> Step::CostOnCpu() const try {
  if (op_->is_workspace_op() || device_.is_cuda() || TouchesAGpu()) return std::nullopt;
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

bool Step::Matches(const Prepared& prepared, RunContext& context) const {
  if (!HasSpecsOf(prepared)) return false;
  for (const auto& [index, values] : prepared.input_values) {
    if (context.device_copies.Read(*inputs_[index], {}) != values) return false;
  }
  return prepared.cpu == context.cpu;
}

Prepared Step::Prepare(std::span<InferredInput> inputs, const CpuDevice& cpu,
                       const CudaDevice* gpu) const {
  Prepared prepared{cpu};
  prepared.inputs.reserve(inputs.size());
  for (const InferredInput& input : inputs) prepared.inputs.push_back(input.spec);
  Inference inference = op_->Infer(inputs);
  prepared.cost = inference.cost;

  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (inputs[i].values_used) prepared.input_values[i] = inputs[i].values->To({});
  }
  bool has_work = inference.outputs.empty();
  for (InferredOutput& output : inference.outputs) {
    // Refused here, before a kernel is prepared for sizes that could never run.
    if (!device_.is_cuda()) RequireWithinMemoryCap(output.spec.bytes());
    const auto index = static_cast<int>(prepared.outputs.size());
    if (output.late) prepared.late_outputs.push_back(index);
    if (output.values) prepared.output_values[index] = std::move(*output.values);
    prepared.outputs.push_back(output.spec);
    has_work |= output.late || output.spec.shape.elements() > 0;
  }
  std::vector<int>& staged = prepared.staged_outputs;
  for (const InPlacePair& pair : op_->in_place_pairs()) {
    const bool reshapes = op_->signature().output(pair.output).reshapes;
    const bool alike = prepared.outputs[pair.output] == prepared.inputs[pair.input];
    const bool direct =
        op_->signature().RunsInPlace(pair.output, pair.input) && (alike || reshapes);
    prepared.reshapes_in_place |= direct && !alike;
    if (!direct && !Contains(staged, pair.output)) staged.push_back(pair.output);
  }
  const Kernel nothing = {"empty", [](const Buffers&) {}};
  std::optional<Kernel> on_gpu;
  prepared.cpu_only = std::ranges::any_of(prepared.inputs, &TensorSpec::cpu_only) ||
                      std::ranges::any_of(prepared.outputs, &TensorSpec::cpu_only);
  const bool quantized = std::ranges::any_of(prepared.inputs, IsQuantized, &TensorSpec::dtype) ||
                         std::ranges::any_of(prepared.outputs, IsQuantized, &TensorSpec::dtype);
  const bool shape_arithmetic =
      computed_inputs_ && IsShapeArithmetic(*op_, prepared, inputs, *computed_inputs_);
  const bool wants_gpu = device_.is_cuda() && !prepared.cpu_only && !shape_arithmetic;
  if (wants_gpu && !quantized) {
    on_gpu = has_work ? Cuda().Prepare(op_->entry().name, inference.params, *gpu) : nothing;
  }
  if (on_gpu) {
    prepared.device = device_;
    prepared.kernel = std::move(*on_gpu);
  } else {
    const bool only_views = is_view_ && outputs_.size() == 1;
    prepared.kernel = has_work && !only_views ? op_->entry().cpu(inference.params, cpu) : nothing;
    prepared.fell_back = wants_gpu && !IsBookkeeping(*op_, prepared);
    if (prepared.fell_back) NoteFallback(op_->entry(), prepared.inputs);
  }
  if (is_view_) {
    if (outputs_.size() == 1) prepared.kernel = nothing;
    prepared.kernel.name = "view";
    prepared.cost = {};
    prepared.cpu_only = false;
  }
  return prepared;
}

// Shapes do not tell how much memory strings take. At worst the longest is repeated throughout.
void Step::RunWithStrings(const Buffers& buffers) {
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
  for (Blob* output : outputs_) output->ReserveForStrings();
}

void Step::CopyStagedOutputs() {
  for (const int i : current_->staged_outputs) outputs_[i]->Assign(staging_[i]);
}

// Counts only grow, so the sum changes whenever one of them does.
uint64_t Step::InputWrites() const {
  uint64_t writes = 0;
  for (int i = 0; i < std::ssize(inputs_); ++i) {
    if (!op_->signature().input(i).shape_only) writes += inputs_[i]->writes().value_or(0);
  }
  return writes;
}

void Step::Pack(Buffers& buffers, Streams& streams) {
  const Kernel::Packing& packing = *current_->kernel.packing;
  const std::optional<uint64_t> writes =
      WritesOf(inputs().subspan(packing.input, packing.input_count));
  if (!writes || writes != packed_writes_) {
    ForgetPacked();  // In case packing throws halfway.
    const Device device = current_->device;
    packed_ =
        shared_packed_ ? shared_packed_->FindOrPack(packing, buffers, device, streams) : nullptr;
    if (packed_ == nullptr) {
      if (own_packed_.device() != device) own_packed_ = Memory(device);
      own_packed_.Reserve(packing.bytes);
      buffers.packed = packed_ = own_packed_.data();
      packing.run(buffers);
    }
    packed_writes_ = writes;
    packed_layout_ = packing.layout;
    packed_device_ = device;
  }
  buffers.packed = packed_;
}

}  // namespace doppio::internal
