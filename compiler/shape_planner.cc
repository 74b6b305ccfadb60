#include "doppio/compiler/shape_planner.h"

#include "doppio/runtime/cpu/threads.h"
#include "doppio/runtime/op/short_list.h"

namespace doppio::internal {

ShapePlanner::ShapePlanner(const NumberedValues& values, Net& net)
    : values_(values), net_(net), short_lists_(values.values.size()) {
  for (const NumberedValues::Value& value : values.values)
    given_.push_back(value.is_written ? nullptr : net.environment().blobs->Find(value.name));
}

const std::vector<TensorSpec>& ShapePlanner::Plan() {
  specs_.assign(given_.size(), {});
  known_.assign(given_.size(), nullptr);
  for (size_t i = 0; i < given_.size(); ++i) {
    if (given_[i] == nullptr) continue;
    known_[i] = &given_[i]->tensor();
    specs_[i] = known_[i]->spec();
  }
  const ScopedThreads threads(net_.environment().threads);
  const CpuDevice cpu = {threads.count(), net_.environment().reuses_packing};
  for (size_t i = 0; i < values_.ops.size(); ++i) {
    Step& step = net_.steps()[i];
    if (step.op().is_workspace_op()) continue;
    step.op().WithErrorContext([&] {
      try {
        PlanStep(step, values_.ops[i], cpu);
      } catch (const ValuesUnknown&) {  // NOLINT(bugprone-empty-catch): its outputs stay unknown.
      }
    });
  }
  return specs_;
}

void ShapePlanner::PlanStep(Step& step, const NumberedValues::Ports& ports, const CpuDevice& cpu) {
  inputs_.clear();
  for (const int input : ports.inputs) {
    if (specs_[input].dtype == DType::kUndefined) return;
    inputs_.push_back({{specs_[input]}, known_[input]});
  }
  PrepareKernel(step, cpu);
  const Prepared& prepared = step.prepared();
  for (size_t i = 0; i < ports.outputs.size(); ++i) specs_[ports.outputs[i]] = prepared.outputs[i];
  for (const int late : prepared.late_outputs) specs_[ports.outputs[late]] = {};
  for (const auto& [index, values] : prepared.output_values) known_[ports.outputs[index]] = &values;
  if (prepared.output_values.size() == ports.outputs.size() || !ComputesShortLists(step)) return;

  input_data_.clear();
  output_data_.clear();
  for (const InferredInput& input : inputs_)
    input_data_.push_back(input.values != nullptr ? input.values->data() : nullptr);
  for (const int output : ports.outputs) {
    Tensor& list = short_lists_[output];
    if (step.is_view() && output_data_.empty()) {
      list = Borrowed(specs_[output], input_data_[0]);
    } else {
      list.Resize(specs_[output]);
    }
    known_[output] = &list;
    output_data_.push_back(list.data());
  }
  scratch_.Reserve(prepared.kernel.scratch_bytes);
  prepared.kernel.run({input_data_, output_data_, scratch_.data()});
}

void ShapePlanner::PrepareKernel(Step& step, const CpuDevice& cpu) {
  if (!step.device().is_cuda()) return step.PrepareFor(inputs_, cpu, nullptr);
  const CudaDevice gpu = {net_.streams().Of(step.device()), net_.allow_tf32()};
  const EnteredStream entered(gpu.stream);
  step.PrepareFor(inputs_, cpu, &gpu);
}

bool ShapePlanner::ComputesShortLists(const Step& step) const {
  const Prepared& prepared = step.prepared();
  if (!std::ranges::all_of(prepared.outputs, IsShortList) || !prepared.late_outputs.empty() ||
      prepared.kernel.packing || prepared.device.is_cuda() || !step.op().pure())
    return false;
  for (int i = 0; i < std::ssize(inputs_); ++i) {
    const Tensor* list = inputs_[i].values;
    if (step.op().signature().input(i).shape_only && !(i == 0 && step.is_view())) continue;
    if (list == nullptr || !IsShortList(list->spec()) || list->device().is_cuda()) return false;
  }
  return true;
}

}  // namespace doppio::internal
