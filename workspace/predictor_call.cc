#include "doppio/workspace/predictor_call.h"

#include "doppio/compiler/gpu_runner.h"
#include "doppio/runtime/profile/describe.h"

namespace doppio::internal {
namespace {

template <class Void>
bool Overlap(const MutableTensorView& a, const BasicTensorView<Void>& b) {
  const auto a_begin = reinterpret_cast<uintptr_t>(a.data);
  const auto b_begin = reinterpret_cast<uintptr_t>(b.data);
  return a.device == b.device &&
         std::max(a_begin, b_begin) < std::min(a_begin + a.spec.bytes(), b_begin + b.spec.bytes());
}

Device DeviceOfResult(const TensorSpec& spec, Device wanted) {
  return spec.cpu_only() || IsQuantized(spec.dtype) ? Device() : wanted;
}

// CUDA's other name for the default stream, since null means none here.
void* OrLegacyStream(void* stream) {
  return stream != nullptr ? stream : reinterpret_cast<void*>(1);
}

}  // namespace

void AwaitCallersStream(void* stream, Device gpu) {
  const std::shared_ptr<Stream> callers = Cuda().NewStream(gpu.index);
  callers->Follow(OrLegacyStream(stream));
  callers->Wait();
  callers->Follow(nullptr);
}

void CheckOutputs(const Names& names, const std::vector<MutableTensorView>& outputs,
                  const CompiledNetPool::Inputs& inputs) {
  Require(outputs.size() == names.size(), "there is memory for {} outputs, but the net has {}",
          outputs.size(), names.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    RequireUsable(outputs[i].spec, outputs[i].data, outputs[i].device, names[i]);
    for (size_t other = 0; other < i; ++other)
      Require(!Overlap(outputs[i], outputs[other]), "the outputs '{}' and '{}' overlap",
              names[other], names[i]);
    for (const auto& [name, input] : inputs)
      Require(!Overlap(outputs[i], input), "the output '{}' overlaps the input '{}'", names[i],
              name);
  }
}

PredictorCall::PredictorCall(CompiledNetPool::Lease lease, std::shared_ptr<Observer> observer,
                             bool cuda_graphs)
    : lease_(std::move(lease)), observer_(std::move(observer)) {
  if (net().gpu() != nullptr) net().gpu()->UseGraphs(cuda_graphs);
}

void PredictorCall::Follow(void* stream, Device gpu) {
  if (net().graph().device == gpu) {
    stream_ = OrLegacyStream(stream);
  } else {
    AwaitCallersStream(stream, gpu);  // The branch that was taken runs elsewhere.
  }
}

std::vector<Tensor> PredictorCall::Run(Device output_device) const {
  if (net().gpu() == nullptr) {
    std::vector<Tensor> outputs = RunOnCpu();
    for (Tensor& output : outputs)
      AssignOn(DeviceOfResult(output.spec(), output_device), output, output);
    return outputs;
  }
  std::vector<Tensor> outputs(net().graph().outputs.size());
  const auto allocate = [&](size_t i, const TensorSpec& spec) {
    ResizeOn(DeviceOfResult(spec, output_device), spec, outputs[i]);
    return MutableTensorView(outputs[i]);
  };
  net().gpu()->Call(allocate, stream_, observer_.get());
  return outputs;
}

void PredictorCall::RunInto(const Names& names,
                            const std::vector<MutableTensorView>& outputs) const {
  const auto destination = [&](size_t i, const TensorSpec& spec) {
    Require(spec == outputs[i].spec, "the output '{}' is {}, but its memory is {}", names[i], spec,
            outputs[i].spec);
    return outputs[i];
  };
  if (net().gpu() != nullptr) return net().gpu()->Call(destination, stream_, observer_.get());
  net().Prepare();
  for (size_t i = 0; i < outputs.size(); ++i) net().Redirect(i, outputs[i]);
  RunSteps();
  for (size_t i = 0; i < outputs.size(); ++i)
    CopyInto(net().Output(i), destination(i, net().Output(i).spec()));
}

void PredictorCall::RunSteps() const {
  Net& steps = net().net();
  observer_ ? RunObserved(steps, *observer_) : steps.Run();
}

std::vector<Tensor> PredictorCall::RunOnCpu() const {
  std::vector<Tensor> outputs(net().graph().outputs.size());
  net().Prepare();
  for (size_t i = 0; i < outputs.size(); ++i) {
    // Moving an output makes each step look for its blobs again, which costs more than this copy.
    constexpr size_t kLargestCopy = 32 << 10;
    const TensorSpec* spec = net().PlannedSpec(i);
    if (spec == nullptr || spec->bytes() <= kLargestCopy) continue;
    outputs[i].Resize(*spec);
    net().Redirect(i, MutableTensorView(outputs[i]));
  }
  RunSteps();
  // An output may be a view of another's memory, so none is replaced before all have been read.
  std::vector<Tensor> copies(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& result = net().Output(i);
    if (result.data() != outputs[i].data() || result.spec() != outputs[i].spec())
      copies[i] = result.To({});
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (copies[i].dtype() != DType::kUndefined) outputs[i] = std::move(copies[i]);
  }
  return outputs;
}

}  // namespace doppio::internal
