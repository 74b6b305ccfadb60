#include "doppio/runtime/net/host_steps.h"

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

}  // namespace

bool IsBookkeeping(const ParsedOp& op, const Prepared& prepared) {
  return !op.entry().has_cuda && MakesShortLists(op, prepared, [&](int input) {
    const DType dtype = prepared.inputs[input].dtype;
    return dtype == DType::kInt32 || dtype == DType::kInt64;
  });
}

}  // namespace doppio::internal
