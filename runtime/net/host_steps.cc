#include "doppio/runtime/net/host_steps.h"

#include <unordered_set>

#include "doppio/base/lists.h"
#include "doppio/runtime/op/short_list.h"

namespace doppio::internal {
namespace {

// Whether it writes only short lists, and `accepts(index)` each input whose values it reads.
bool MakesShortLists(const ParsedOp& op, const Prepared& prepared, const auto& accepts) {
  for (int i = 0; i < std::ssize(prepared.inputs); ++i) {
    if (op.signature().input(i).shape_only) continue;
    if (!IsShortList(prepared.inputs[i]) || !accepts(i)) return false;
  }
  return prepared.late_outputs.empty() && std::ranges::all_of(prepared.outputs, IsShortList);
}

bool HoldsIntegers(const TensorSpec& spec) {
  return spec.dtype == DType::kInt32 || spec.dtype == DType::kInt64;
}

// Shape, Size and IsEmpty.
bool AsksForAShape(const Step& step) {
  const ParsedOp& op = step.op();
  return op.pure() && !op.entry().has_cuda && op.inputs().size() == 1 &&
         op.signature().input(0).shape_only;
}

}  // namespace

bool IsBookkeeping(const ParsedOp& op, const Prepared& prepared) {
  const auto accepts = [&](int input) { return HoldsIntegers(prepared.inputs[input]); };
  return !op.entry().has_cuda && MakesShortLists(op, prepared, accepts);
}

void AllowShapeArithmetic(std::span<Step> steps, std::span<Blob* const> state) {
  const auto on_gpu = [](const Step& step) { return step.device().is_cuda(); };
  if (std::ranges::none_of(steps, on_gpu) || std::ranges::none_of(steps, AsksForAShape)) return;
  const std::unordered_set<const Blob*> kept(state.begin(), state.end());
  const auto is_kept = [&](const Blob* blob) { return kept.contains(blob); };
  std::unordered_set<const Blob*> written;
  for (Step& step : steps) {
    std::vector<int> computed;
    for (int i = 0; i < std::ssize(step.inputs()); ++i) {
      if (written.contains(step.inputs()[i]) && !step.op().signature().input(i).shape_only)
        computed.push_back(i);
    }
    written.insert(step.outputs().begin(), step.outputs().end());
    if (on_gpu(step) && step.op().pure() && std::ranges::none_of(step.inputs(), is_kept) &&
        std::ranges::none_of(step.outputs(), is_kept))
      step.AllowOnHost(std::move(computed));
  }
}

bool IsShapeArithmetic(const ParsedOp& op, const Prepared& prepared,
                       std::span<const InferredInput> inputs, const std::vector<int>& computed) {
  return MakesShortLists(op, prepared, [&](int i) {
    if (Contains(computed, i)) return !inputs[i].values->device().is_cuda();
    // A constant is copied to the host once. Matrices, and floats by themselves, are a net's data.
    const TensorSpec& given = prepared.inputs[i];
    return given.shape.rank() <= 1 && (HoldsIntegers(given) || !computed.empty());
  });
}

}  // namespace doppio::internal
