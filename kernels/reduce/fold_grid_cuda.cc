#include "doppio/kernels/reduce/fold_grid.h"

#include <algorithm>

#include "doppio/kernels/layout/walk.h"

namespace doppio::ops::cuda {
namespace {

constexpr int64_t kThreads = 256;
constexpr int64_t kWarp = 32;
// Fills the largest GPUs.
constexpr int64_t kEnoughBlocks = 1024;

void SetAxes(const Shape& from, const Shape& to, int64_t pack_size, FoldPass& pass) {
  std::vector<WalkAxis> axes = MergedAxes(from, from, to);
  if (axes.empty()) axes.emplace_back();
  WalkAxis& inner = axes.back();
  pass.inner_size = inner.size;
  pass.inner_reduced = inner.stride_b == 0;
  inner = {CeilDiv(inner.size, pack_size), pack_size, inner.stride_b * pack_size};
  pass.units = pass.loads = 1;
  pass.results = to.elements();
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    const bool reduced = axis->stride_b == 0;
    (reduced ? pass.reduced : pass.kept).AddOuterAxis(axis->size, axis->stride_a, axis->stride_b);
    (reduced ? pass.loads : pass.units) *= axis->size;
  }
}

// Neighbouring threads read neighbouring packs, and each has a few loads to keep in flight.
void SetBlock(bool may_split, FoldPass& pass) {
  int64_t lanes = std::min(CeilDiv(pass.loads, 4), kThreads);
  int64_t slots = 0;
  if (pass.inner_reduced) {
    lanes = std::max(lanes, std::min<int64_t>(pass.loads, 8));
    lanes = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(lanes)));
    if (pass.units >= kEnoughBlocks * kThreads / kWarp) lanes = std::min(lanes, kWarp);
    slots = lanes > kWarp ? 1 : kThreads / lanes;
  } else {
    // Without splits, only narrower blocks make more of them.
    const int64_t widest = may_split ? (pass.units <= 2 * kWarp ? pass.units : kWarp)
                                     : std::clamp<int64_t>(pass.units / 128, 2, kWarp);
    slots = std::min(pass.units, std::max(widest, kThreads / lanes));
    lanes = std::min(lanes, kThreads / slots);
  }
  pass.lanes = static_cast<int>(lanes);
  pass.slots = static_cast<int>(slots);
  const int64_t splits =
      std::min(kEnoughBlocks / CeilDiv(pass.units, slots), pass.loads / (4 * lanes));
  pass.splits = may_split && splits > 2 ? splits : 1;
}

FoldPass PassOf(const Shape& from, const Shape& to, int64_t pack_size, bool may_split) {
  FoldPass pass = {};
  SetAxes(from, to, pack_size, pass);
  SetBlock(may_split, pass);
  return pass;
}

}  // namespace

FoldGrid::FoldGrid(const Shape& from, const Shape& to, int pack_size, size_t total_bytes)
    : first(PassOf(from, to, pack_size, /*may_split=*/true)) {
  if (first.splits == 1) return;
  const Shape totals = {first.splits, first.results};
  const auto totals_in_a_pack = static_cast<int64_t>(kPackSize<char> / total_bytes);
  second = PassOf(totals, {first.results}, totals_in_a_pack, /*may_split=*/false);
  scratch_bytes = totals.elements() * total_bytes;
}

}  // namespace doppio::ops::cuda
