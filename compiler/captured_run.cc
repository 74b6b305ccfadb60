#include "doppio/compiler/captured_run.h"

namespace doppio::internal {
namespace {

bool CanCaptureStep(const CompiledGraph& graph, size_t index, const Step& step) {
  if (graph.is_shape_arithmetic[index]) return true;
  if (step.op().is_workspace_op() || !step.op().pure()) return false;
  const Prepared& prepared = step.prepared();
  if (prepared.device != graph.device || !prepared.late_outputs.empty() || step.packed_privately())
    return false;
  const auto follows_from_shapes = [&](int input) { return graph.FollowsFromShapes(index, input); };
  const auto index_of = [](const auto& entry) { return entry.first; };
  const auto has_a_place = [&](const Blob* output) {
    return output->tensor().device() == graph.device && output->tensor().capacity() == 0;
  };
  return std::ranges::all_of(prepared.input_values, follows_from_shapes, index_of) &&
         std::ranges::all_of(prepared.kernel.gpu.host_inputs, follows_from_shapes) &&
         std::ranges::all_of(step.outputs(), has_a_place);
}

std::vector<MutableTensorView> PlaceInputs(std::span<Blob* const> inputs, Memory& buffer) {
  size_t bytes = 0;
  for (const Blob* input : inputs) bytes += AlignUp(input->tensor().spec().bytes());
  buffer.Reserve(bytes);
  std::vector<MutableTensorView> places;
  std::byte* next = buffer.data();
  for (const Blob* input : inputs) {
    const TensorSpec& spec = input->tensor().spec();
    places.emplace_back(spec, spec.bytes() > 0 ? next : nullptr, buffer.device());
    next += AlignUp(spec.bytes());
  }
  return places;
}

// While it lives, the net finds its inputs in other places.
class MovedInputs {
 public:
  MovedInputs(CompiledNet& net, std::span<const MutableTensorView> places)
      : net_(net), given_(places.size()) {
    for (size_t i = 0; i < places.size(); ++i) {
      Blob& input = *net.inputs()[i];
      given_[i] = input.Take();
      input.Set(Borrowed(places[i].spec, places[i].data, places[i].device));
    }
  }
  MovedInputs(const MovedInputs&) = delete;
  MovedInputs& operator=(const MovedInputs&) = delete;
  ~MovedInputs() {
    for (size_t i = 0; i < given_.size(); ++i) net_.inputs()[i]->Set(std::move(given_[i]));
    for (Step& step : net_.net().steps()) step.Unbind();
  }

 private:
  CompiledNet& net_;
  std::vector<Tensor> given_;
};

}  // namespace

bool CanCapture(CompiledNet& net) {
  const auto stays_on_the_cpu = [](const Blob* input) { return input->tensor().spec().cpu_only(); };
  if (std::ranges::any_of(net.inputs(), stays_on_the_cpu)) return false;
  const std::span<Step> steps = net.net().steps();
  for (size_t i = 0; i < steps.size(); ++i) {
    if (!CanCaptureStep(net.graph(), i, steps[i])) return false;
  }
  return true;
}

CapturedRun CaptureRun(CompiledNet& net, Memory& input_buffer) {
  CapturedRun run = {.inputs = PlaceInputs(net.inputs(), input_buffer)};
  const MovedInputs moved(net, run.inputs);
  run.steps = net.net().Capture(net.graph().device);
  for (size_t i = 0; i < net.graph().outputs.size(); ++i) {
    const Tensor& output = net.Output(i);
    // Another shape overwrites the results of shape arithmetic.
    run.outputs.push_back(output.device().is_cuda()
                              ? Borrowed(output.spec(), output.data(), output.device())
                              : output.To({}));
  }
  DeviceCopies& copies = net.net().environment().device_copies;
  for (const Blob* input : net.inputs()) copies.Free(*input);
  run.uploads = std::exchange(copies, {});
  return run;
}

}  // namespace doppio::internal
