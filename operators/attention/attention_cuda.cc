// Cuts attention into slabs (see attention_kernels.h), and lays out their scratch memory.
#include "doppio/kernels/cuda/host.h"
#include "doppio/operators/attention/attention.h"
#include "doppio/operators/attention/attention_kernels.h"
#include "doppio/operators/attention/gpu_attention.h"
#include "doppio/operators/attention/scratch.h"

namespace doppio::ops {
namespace {

// Whether the row functions may be those for any alpha, which need every RowArray.
bool TakesAnyAlpha(const AttentionParams& p) {
  return p.alpha_elements > 0 || (p.alpha != 1 && p.alpha != 1.5 && p.alpha != 2);
}

template <class T>
class GpuAttention {
 public:
  GpuAttention(const AttentionParams& p, bool is_gradient, int multiprocessors)
      : p_(p),
        is_gradient_(is_gradient),
        row_stride_(p.keys * (TakesAnyAlpha(p) ? cuda::kRowArrays
                              : is_gradient    ? 3
                                               : 1)) {
    // A larger GPU needs larger launches, but 30 MiB still fit into an H100's cache. Long rows get
    // more, so that a slab keeps about a hundred of them for each head.
    const int64_t bytes =
        std::max<int64_t>(std::min(multiprocessors, 120) << 18,
                          1920 * p.keys * std::min<int64_t>(p.batch * p.heads, 16));
    const int64_t most_rows = std::min(bytes / (row_stride_ * int64_t{sizeof(T)}), kMostRows);
    const std::array<int64_t, 5> units = {1, p.queries, p.group_size() * p.queries,
                                          p.heads * p.queries, p.rows()};
    for (size_t i = 0; i + 1 < units.size() && units[i] <= most_rows; ++i) {
      period_ = units[i + 1];
      slab_rows_ = std::min(most_rows / units[i] * units[i], period_);
    }
  }

  size_t scratch_bytes() const {
    Carver scratch;
    JobOf({}, scratch);
    return scratch.bytes();
  }

  void Run(const Buffers& io) const {
    Carver scratch(io.scratch);
    Job job = JobOf(io, scratch);
    const internal::Queue& queue = QueueOf(io);
    const int64_t all_keys = p_.batch * p_.key_heads * p_.keys;
    Clear(queue, job.dk, all_keys * p_.width);
    Clear(queue, job.dv, all_keys * p_.value_width);
    Clear(queue, job.dmask, p_.mask_elements);
    Clear(queue, job.support_size, 1);
    for (int64_t row = 0; row < p_.rows(); row += job.slab.rows) {
      job.slab = SlabAt(row);
      Clear(queue, job.readers, ReaderWords());
      is_gradient_ ? Kernels::Backward(queue, job) : Kernels::Forward(queue, job);
    }
    if (job.dalpha_of_rows != nullptr)
      Kernels::SumAlphaGradient(queue, job, p_.rows(), io.out<T>(4));
    if (job.support_size != nullptr) Report(queue, job.support_size, *io.stats);
  }

 private:
  using Job = cuda::AttentionJob<T>;
  using Kernels = cuda::AttentionKernels<T>;
  static_assert(Kernels::kNotListed == AttentionParams::kNotListed);

  // Enough to fill any GPU. It bounds the other arrays where rows are very short.
  static constexpr int64_t kMostRows = 1 << 18;

  template <class U>
  static void Clear(const internal::Queue& queue, U* array, int64_t count) {
    if (array == nullptr || count == 0) return;
    internal::Check(cudaMemsetAsync(array, 0, count * sizeof(U), queue.stream), "cudaMemsetAsync");
  }

  int64_t ReaderWords() const {
    return is_gradient_ && p_.support_capacity > 0 ? p_.keys * cuda::CeilDiv(slab_rows_, 32) : 0;
  }

  int64_t PartialSums() const {
    const int64_t terms = slab_rows_ * p_.keys * std::max(p_.width, p_.value_width);
    return std::min(terms / cuda::kFewestTermsInPart,
                    cuda::kMostPartialTiles * cuda::kProductTile * cuda::kProductTile);
  }

  cuda::Slab SlabAt(int64_t first_row) const {
    const int64_t rows = std::min(slab_rows_, period_ - first_row % period_);
    const int64_t queries = std::min(rows, p_.queries);
    const int64_t heads = std::min(rows / queries, p_.heads);
    const int64_t in_key_head = p_.group_size() * p_.queries;
    return {.first_row = first_row,
            .rows = rows,
            .box = {rows / queries / heads, heads, queries},
            .first_key_head = first_row / in_key_head,
            .key_heads = cuda::CeilDiv(rows, in_key_head),
            .rows_per_key_head = std::min(rows, in_key_head)};
  }

  Job JobOf(const Buffers& io, Carver& scratch) const {
    Job job = {.heads = p_.heads,
               .queries = p_.queries,
               .keys = p_.keys,
               .width = p_.width,
               .value_width = p_.value_width,
               .scale = static_cast<T>(p_.scale),
               .causal = p_.causal,
               .mask_strides = p_.mask_strides,
               .alpha = static_cast<T>(p_.alpha),
               .alpha_elements = p_.alpha_elements,
               .support_capacity = p_.support_capacity,
               .q = io.in<T>(0),
               .k = io.in<T>(1),
               .v = io.in<T>(2),
               .additive_mask = p_.mask == MaskKind::kAdditive ? io.in<T>(3) : nullptr,
               .boolean_mask = p_.mask == MaskKind::kBoolean ? io.in<uint8_t>(3) : nullptr,
               .alphas = io.in<T>(4),
               .arrays = scratch.Take<T>(slab_rows_ * row_stride_),
               .row_stride = row_stride_,
               .extents = scratch.Take<int32_t>(slab_rows_),
               .readers = scratch.Take<uint32_t>(ReaderWords()),
               .partial_sums = scratch.Take<T>(PartialSums())};
    T* const dalpha_of_rows =
        scratch.Take<T>(is_gradient_ && p_.alpha_elements > 0 ? p_.rows() : 0);
    auto* const support_size = scratch.Take<unsigned long long>(1);
    job.any_dense = scratch.Take<int32_t>(1);
    if (io.stats != nullptr && !p_.is_softmax()) job.support_size = support_size;
    if (is_gradient_) {
      job.saved_support = io.in<int32_t>(5);
      job.dy = io.in<T>(6);
      job.dq = io.out<T>(0);
      job.dk = io.out<T>(1);
      job.dv = io.out<T>(2);
      job.dmask = io.out<T>(3);
      if (io.out<T>(4) != nullptr) job.dalpha_of_rows = dalpha_of_rows;
    } else {
      job.y = io.out<T>(0);
      job.support = io.out<int32_t>(1);
    }
    return job;
  }

  // It waits for the GPU, which a run with stats can afford: it is not timed.
  void Report(const internal::Queue& queue, const void* support_size, SparsityStats& stats) const {
    int64_t support = 0;
    internal::Check(cudaMemcpyAsync(&support, support_size, sizeof(support), cudaMemcpyDeviceToHost,
                                    queue.stream),
                    "cudaMemcpyAsync");
    internal::Check(cudaStreamSynchronize(queue.stream), "cudaStreamSynchronize");
    const int64_t flops_per_key =
        is_gradient_ ? 6 * p_.width + 4 * p_.value_width : 2 * p_.value_width;
    stats.rows += p_.rows();
    stats.support += support;
    stats.flops += static_cast<double>(support) * static_cast<double>(flops_per_key);
  }

  AttentionParams p_;
  bool is_gradient_;
  int64_t row_stride_;
  int64_t slab_rows_ = 1;
  int64_t period_ = 1;  // No slab crosses a multiple of this many rows.
};

template <bool kGradient>
Kernel PrepareSlabs(const AttentionParams& p, const CudaDevice& gpu) {
  const int multiprocessors = internal::CudaStream::Of(gpu).gpu().multiprocessors;
  return kFloats.Visit(p.dtype, [&]<class T>(T) -> Kernel {
    const GpuAttention<T> attention(p, kGradient, multiprocessors);
    return {p.is_softmax() ? "softmax, in slabs" : "entmax, in slabs",
            [attention](const Buffers& io) { attention.Run(io); }, attention.scratch_bytes()};
  });
}

}  // namespace

Kernel PrepareGpuAttention(const AttentionParams& params, const CudaDevice& gpu) {
  return PrepareSlabs<false>(params, gpu);
}

Kernel Attention::Cuda(const AttentionCall& call, const CudaDevice& gpu) {
  return PrepareAttentionCall(call, gpu, PrepareGpuAttention, PrepareGpuConversion);
}

Kernel AttentionGradient::Cuda(const AttentionCall& call, const CudaDevice& gpu) {
  return PrepareAttentionCall(call, gpu, PrepareSlabs<true>, PrepareGpuConversion);
}

}  // namespace doppio::ops
