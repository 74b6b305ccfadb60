// The launches of one slab. Every sum has one owner, who adds its terms in a fixed order, so the
// bits are the same on every run.
#include "doppio/operators/attention/slab_products.cuh"
#include "doppio/operators/attention/slab_row.cuh"

namespace doppio::ops::cuda {

// A list is trusted only if its keys rise and its query sees them, so no blob can lead outside K.
template <class T>
HWY_INLINE bool HasSavedSupport(const AttentionJob<T>& job, int64_t row) {
  if (job.saved_support == nullptr) return false;
  const int32_t* list = job.saved_support + row * (1 + job.support_capacity);
  const int count = list[0];
  if (count <= 0 || count > job.support_capacity) return false;
  bool rises = list[1] >= 0;
  for (int i = 1; i < count; ++i) rises &= list[i] < list[i + 1];
  return rises && list[count] < job.VisibleKeys(row);
}

// Gives an extent to each row that needs all its scores.
template <class T>
void StartSlab(const Queue& queue, const AttentionJob<T>& job) {
  ForEach(queue, job.slab.rows, [=] __device__(int64_t i) {
    const int64_t row = job.slab.first_row + i;
    job.extents[i] = HasSavedSupport(job, row) ? 0 : static_cast<int32_t>(job.VisibleKeys(row));
    if (i == 0) *job.any_dense = 0;
  });
}

template <class T>
__global__ void __launch_bounds__(kBlockSize, sizeof(T) == 4 ? kMinBlocksPerSm : 1)
    SlabRowKernel(const __grid_constant__ AttentionJob<T> job) {
  for (int64_t i = blockIdx.x; i < job.slab.rows; i += gridDim.x) SlabRow<T>(job, i).Run();
}

// For the sparse rows, of_keys += scale * weights^T * of_rows. A thread owns a pack of one key's
// row, and visits the rows that have the key in their support.
template <class T>
void CollectSparseRows(const Queue& queue, const AttentionJob<T>& job, RowArray weights,
                       const T* of_rows, int64_t width, T scale, T* of_keys) {
  constexpr int kSize = kPackSize<T>;
  const Divider packs(CeilDiv(width, kSize));
  const Divider keys(job.keys);
  ForEach(queue, job.slab.key_heads * job.keys * CeilDiv(width, kSize), [=] __device__(int64_t i) {
    const auto [head_and_key, pack] = packs.Divide(i);
    const auto [head, key] = keys.Divide(head_and_key);
    const auto at = PackRange<T>::From(pack * kSize, width - pack * kSize);
    const int64_t begin = head * job.slab.rows_per_key_head;
    const int64_t end = begin + job.slab.rows_per_key_head;
    std::array<double, kSize> sums = {};
    bool is_read = false;
    for (int64_t word = begin / 32; word * 32 < end; ++word) {
      for (uint32_t bits = job.ReadersOf(key)[word]; bits != 0; bits &= bits - 1) {
        const int64_t row = word * 32 + __ffs(bits) - 1;
        if (row < begin || row >= end) continue;
        const T weight = job.arrays[row * job.row_stride + weights * job.keys + key];
        const Pack<T> x = at.Load(of_rows + (job.slab.first_row + row) * width);
#pragma unroll
        for (int e = 0; e < kSize; ++e) sums[e] += weight * x[e];
        is_read = true;
      }
    }
    if (!is_read) return;
    T* const to = of_keys + (job.slab.first_key_head * job.keys + head_and_key) * width;
    Pack<T> total = at.Load(to);
#pragma unroll
    for (int e = 0; e < kSize; ++e) total.elements[e] += scale * static_cast<T>(sums[e]);
    at.Store(total, to);
  });
}

// A thread owns an element of dMask, and adds the slab's rows that it is broadcast to.
template <class T>
void AddToMaskGradient(const Queue& queue, const AttentionJob<T>& job) {
  // These give a row of the slab as offset a, and an element of the mask as offset b.
  Indexer owners;
  Indexer terms;
  int64_t owner_count = job.keys;
  int64_t term_count = 1;
  owners.AddOuterAxis(job.keys, 0, job.mask_strides[3]);
  for (int64_t axis = 2, rows = 1; axis >= 0; rows *= job.slab.box[axis--]) {
    const bool is_broadcast = job.mask_strides[axis] == 0;
    (is_broadcast ? terms : owners).AddOuterAxis(job.slab.box[axis], rows, job.mask_strides[axis]);
    (is_broadcast ? term_count : owner_count) *= job.slab.box[axis];
  }
  T* const dmask = job.dmask + job.MaskOffset(job.slab.first_row);
  ForEach(queue, owner_count, [=] __device__(int64_t i) {
    const auto [first_row, element, key] = owners.At(i);
    double sum = 0;
    for (int64_t term = 0; term < term_count; ++term) {
      const int64_t row = first_row + terms.At(term).a;
      const int64_t extent = job.extents[row];
      if (extent > 0 ? key < extent : (job.ReadersOf(key)[row / 32] >> row % 32 & 1) != 0)
        sum += job.arrays[row * job.row_stride + kScoreGradients * job.keys + key];
    }
    dmask[element] += static_cast<T>(sum);
  });
}

template <class T>
__global__ void __launch_bounds__(kBlockSize)
    AlphaGradientKernel(const __grid_constant__ AttentionJob<T> job, int64_t rows, T* dalpha) {
  for (int64_t alpha = blockIdx.x; alpha < job.alpha_elements; alpha += gridDim.x) {
    double sum = 0;
    for (int64_t i = ThreadInBlock(); i < rows / job.alpha_elements; i += kBlockSize) {
      const int64_t head = i / job.queries * job.alpha_elements + alpha;
      sum += job.dalpha_of_rows[head * job.queries + i % job.queries];
    }
    sum = GroupSum(sum, kBlockSize);
    if (ThreadInBlock() == 0) dalpha[alpha] = static_cast<T>(sum);
  }
}

template <class T>
void AttentionKernels<T>::Forward(const Queue& queue, const AttentionJob<T>& job) {
  const SlabProducts<T> products(queue, job);
  StartSlab(queue, job);
  products.OverWidth(job.q, job.k, job.width, job.scale, kScores);
  Launch(queue, SlabRow<T>::GridFor(job), SlabRowKernel<T>, job);
  products.OverKeys(kScores, job.v, job.value_width, 1, job.y);
}

template <class T>
void AttentionKernels<T>::Backward(const Queue& queue, const AttentionJob<T>& job) {
  const SlabProducts<T> products(queue, job);
  StartSlab(queue, job);
  products.OverWidth(job.q, job.k, job.width, job.scale, kScores);
  products.OverWidth(job.dy, job.v, job.value_width, 1, kProbabilityGradients);
  Launch(queue, SlabRow<T>::GridFor(job), SlabRowKernel<T>, job);
  products.OverKeys(kScoreGradients, job.k, job.width, job.scale, job.dq);
  products.OverRows(kScoreGradients, job.q, job.width, job.scale, job.dk);
  products.OverRows(kScores, job.dy, job.value_width, 1, job.dv);
  if (job.support_capacity > 0) {
    CollectSparseRows(queue, job, kScoreGradients, job.q, job.width, job.scale, job.dk);
    CollectSparseRows(queue, job, kScores, job.dy, job.value_width, T{1}, job.dv);
  }
  // The scores of a row whose mask has one value all move together, which changes nothing.
  if (job.dmask != nullptr && job.mask_strides[3] != 0) AddToMaskGradient(queue, job);
}

template <class T>
void AttentionKernels<T>::SumAlphaGradient(const Queue& queue, const AttentionJob<T>& job,
                                           int64_t rows, T* dalpha) {
  Launch(queue, {job.alpha_elements}, AlphaGradientKernel<T>, job, rows, dalpha);
}

template struct AttentionKernels<float>;
template struct AttentionKernels<double>;

}  // namespace doppio::ops::cuda
