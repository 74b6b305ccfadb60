// Chooses the tiles and the parts of softmax_attention_kernels.h.
#include <cassert>
#include <cmath>
#include <numeric>

#include "doppio/kernels/cuda/host.h"
#include "doppio/operators/attention/gpu_attention.h"
#include "doppio/operators/attention/softmax_attention_kernels.h"

namespace doppio::ops {
namespace {

using cuda::SoftmaxAttentionJob;

static_assert(kMaxAttentionBatchRuns == cuda::HeadMatrices::kMaxRuns &&
              kMaxAttentionMasks == SoftmaxAttentionJob::kMaxMasks);

cuda::HeadMatrices HeadMatricesOf(const StridedMatrices& matrices) {
  assert(matrices.batch.size() <= kMaxAttentionBatchRuns);
  cuda::HeadMatrices result = {matrices.first, matrices.row_stride, matrices.column_stride};
  std::transform(matrices.batch.rbegin(), matrices.batch.rend(), result.runs,
                 [](const StridedRun& run) {
                   return cuda::HeadMatrices::Run{cuda::Divider(run.size), run.stride};
                 });
  return result;
}

// With large tiles and one part.
SoftmaxAttentionJob UnsplitJob(const SoftmaxAttention& a) {
  using Job = SoftmaxAttentionJob;
  const int64_t group_size = std::gcd(a.k.repeats(), a.v.repeats());
  Job job = {.groups = a.heads / group_size,
             .group_size = group_size,
             .queries = a.queries,
             .keys = static_cast<int>(a.keys),
             .width = static_cast<int>(a.width),
             .value_width = static_cast<int>(a.value_width),
             .tile_rows = Job::kLargeTileRows,
             .part_keys = static_cast<int>(cuda::CeilDiv(a.keys, Job::kTileKeys)) * Job::kTileKeys,
             .scale = a.scale,
             .weight_scale = 1 / static_cast<float>(std::bit_ceil(static_cast<uint64_t>(a.keys))),
             .undefined = a.nan_to_zero ? 0 : NAN,
             .causal = a.causal,
             .by_row = {HeadMatricesOf(a.q), HeadMatricesOf(a.y)},
             .k_matrices = HeadMatricesOf(a.k),
             .v_matrices = HeadMatricesOf(a.v)};
  for (const AttentionMask& mask : a.masks) {
    job.by_row[Job::kFirstMask + job.mask_count] = HeadMatricesOf(mask.values);
    job.masks[job.mask_count++] = {.has_flags = mask.kind != AttentionMask::Kind::kAdd,
                                   .keeps_if = mask.kind == AttentionMask::Kind::kKeepIfTrue,
                                   .adds_fill = mask.adds_fill,
                                   .follows_softmax = mask.follows_softmax,
                                   .fill = mask.fill};
    job.masks_probabilities |= mask.follows_softmax;
  }
  return job;
}

// Small tiles read K and V more often, and parts cost a launch. So both are only for a GPU that
// would otherwise be idle.
void FillTheGpu(SoftmaxAttentionJob& job, int64_t multiprocessors) {
  using Job = SoftmaxAttentionJob;
  constexpr int64_t kMostParts = 64;
  if (job.rows() <= Job::kLargeTileRows / 2 || job.blocks() < multiprocessors)
    job.tile_rows = Job::kSmallTileRows;
  const int64_t key_tiles = job.part_keys / Job::kTileKeys;
  if (job.masks_probabilities || key_tiles <= 2 || job.blocks() >= 2 * multiprocessors) return;
  const int64_t parts = std::min(cuda::CeilDiv(4 * multiprocessors, job.blocks()), kMostParts);
  job.part_keys = static_cast<int>(cuda::CeilDiv(key_tiles, parts)) * Job::kTileKeys;
}

}  // namespace

Kernel PrepareGpuSoftmaxAttention(const SoftmaxAttention& attention, const CudaDevice& gpu) {
  using RowTotal = SoftmaxAttentionJob::RowTotal;
  SoftmaxAttentionJob plan = UnsplitJob(attention);
  FillTheGpu(plan, internal::CudaStream::Of(gpu).gpu().multiprocessors);
  const size_t totals = plan.parts() > 1 ? plan.parts() * plan.groups * plan.rows() : 0;
  const size_t totals_bytes = internal::AlignUp(totals * sizeof(RowTotal));
  const auto run = [plan, totals_bytes](const Buffers& io) {
    SoftmaxAttentionJob job = plan;
    job.q = io.in<float>(0);
    job.k = io.in<float>(1);
    job.v = io.in<float>(2);
    for (int i = 0; i < job.mask_count; ++i) job.masks[i].values = io.inputs[3 + i];
    job.y = io.out<float>(0);
    if (totals_bytes > 0) {
      job.part_totals = reinterpret_cast<RowTotal*>(io.scratch);
      job.part_sums = reinterpret_cast<float*>(io.scratch + totals_bytes);
    }
    cuda::SoftmaxAttention(QueueOf(io), job);
  };
  return {"online softmax", run, totals_bytes + totals * plan.value_width * sizeof(float)};
}

}  // namespace doppio::ops
