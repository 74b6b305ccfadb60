// A block's work on one row of a slab. A dense row is solved where it lies. A sparse row's
// candidates move to shared memory, and its products with K and V read only their rows.
#pragma once

#include "doppio/kernels/cuda/pack.cuh"
#include "doppio/kernels/entmax/backward-inl.h"
#include "doppio/kernels/entmax/forward-inl.h"
#include "doppio/kernels/softmax/group_row.cuh"
#include "doppio/operators/attention/attention_kernels.h"

namespace doppio::ops::cuda {

// The threads of a block take the entries of an array in turn.
struct InterleavedSlots {
  using Total = double;  // A thread may sum thousands of terms of a dense row.

  template <class Body>
  HWY_INLINE void ForEach(const Body& body) const {
#pragma unroll 1
    for (int i = ThreadInBlock(); i < count; i += ThreadsInBlock()) body(i);
  }

  int count;
};

// Returns for how many i below `count` `keep(i)` holds. If that is at most `limit`, also calls
// `emit(rank, i)` for each, with ranks that rise with i. It starts and ends with a barrier.
template <class Keep, class Emit>
HWY_INLINE int Compact(int count, int limit, const Keep& keep, const Emit& emit) {
  // Each warp has a range of its own, so one scan is enough.
  const int span = (count + ThreadsInBlock() - 1) / ThreadsInBlock() * kWarpSize;
  const int first = ThreadInBlock() / kWarpSize * span + LaneInWarp();
  __syncthreads();
  int own = 0;
  for (int i = first; i < first + span && i < count; i += kWarpSize) own += keep(i) ? 1 : 0;
  const ScanResult<int> scan = BlockScan(own);
  int rank = __shfl_sync(kFullMask, scan.before, 0);
  for (int i = first; i < first + span && scan.total <= limit; i += kWarpSize) {
    const bool kept = i < count && keep(i);
    const unsigned votes = __ballot_sync(kFullMask, kept);
    if (kept) emit(rank + __popc(votes & ((1U << LaneInWarp()) - 1)), i);
    rank += __popc(votes);
  }
  __syncthreads();
  return scan.total;
}

// Every thread of the block must make each call.
template <class T>
class SlabRow {
 public:
  // A warp for up to 1,024 keys, and more for longer rows.
  static Grid GridFor(const AttentionJob<T>& job) {
    const auto wanted = static_cast<int>(std::bit_ceil(static_cast<uint64_t>(job.keys)) / 32);
    const int threads = std::clamp(wanted, kWarpSize, kBlockSize);
    const size_t slots = job.support_capacity > 0 ? kSlotsPerThread * threads : 0;
    return {job.slab.rows, threads, slots * (kRowArrays * sizeof(T) + sizeof(int32_t))};
  }

  HWY_INLINE SlabRow(const AttentionJob<T>& job, int64_t index)
      : job_(job),
        index_(index),
        row_(job.slab.first_row + index),
        first_key_((job.slab.first_key_head + index / job.slab.rows_per_key_head) * job.keys),
        alpha_(job.alphas != nullptr ? job.alphas[row_ / job.queries % job.alpha_elements]
                                     : job.alpha),
        own_arrays_(job.arrays + index * job.row_stride) {}

  HWY_INLINE void Run() {
    const int extent = job_.extents[index_];
    __syncthreads();  // The last row is done with shared memory, and all have read the extent.
    if (extent == 0) {
      LoadSavedSupport();
    } else {
      UseArrays(own_arrays_, job_.keys, extent);
      ApplyMask();
      if (job_.support_capacity > 0 && job_.keys >= kFewestKeys && alpha_ > 1) SelectCandidates();
    }
    if (ThreadInBlock() == 0 && is_sparse()) job_.extents[index_] = 0;
    if (ThreadInBlock() == 0 && !is_sparse()) *job_.any_dense = 1;

    Solve();
    if (job_.support_size != nullptr) CountSupport();
    job_.dy == nullptr ? FinishForward() : FinishBackward();
  }

 private:
  // Shared memory has this many candidates for each thread. Even a warp has room for a saved list.
  static constexpr int kSlotsPerThread = 4;
  // A shorter row is a single tile of a dense product, so a list saves nothing.
  static constexpr int kFewestKeys = 64;
  // Far more than Newton's method ever takes.
  static constexpr int kMaxSteps = 200;

  using Rows = GroupRow<T, InterleavedSlots>;

  HWY_INLINE static int SharedSlots() { return kSlotsPerThread * ThreadsInBlock(); }
  HWY_INLINE static int32_t* SharedKeys() {
    return reinterpret_cast<int32_t*>(SharedArray<T>() + kRowArrays * SharedSlots());
  }

  HWY_INLINE bool is_sparse() const { return arrays_ != own_arrays_; }
  HWY_INLINE T* Array(int array) const { return arrays_ + array * stride_; }

  HWY_INLINE void UseArrays(T* arrays, int64_t stride, int count) {
    arrays_ = arrays;
    stride_ = stride;
    slots_.count = count;
  }

  HWY_INLINE Rows RowsOf(RowArray values, RowArray other) const {
    return {Array(values), Array(other),     {Array(kSpare), Array(kSpare + 1)},
            slots_,        ThreadsInBlock(), kMaxSteps,
            alpha_};
  }

  // A boolean mask replaces the score, so that it also hides a NaN.
  HWY_INLINE void ApplyMask() const {
    if (job_.additive_mask == nullptr && job_.boolean_mask == nullptr) return;
    const int64_t offset = job_.MaskOffset(row_);
    slots_.ForEach([&](int i) {
      const int64_t at = offset + (is_sparse() ? SharedKeys()[i] : i) * job_.mask_strides[3];
      if (job_.additive_mask != nullptr) {
        Array(kScores)[i] += job_.additive_mask[at];
      } else if (job_.boolean_mask[at] == 0) {
        Array(kScores)[i] = -kInfinity<T>;
      }
    });
  }

  HWY_INLINE void LoadSavedSupport() {
    const int32_t* list = job_.saved_support + row_ * (1 + job_.support_capacity);
    UseArrays(SharedArray<T>(), SharedSlots(), list[0]);
    slots_.ForEach([&](int i) { SharedKeys()[i] = list[1 + i]; });
    __syncthreads();
    DotWithKeys(job_.q, job_.k, job_.width, job_.scale, kScores);
    ApplyMask();
  }

  // Makes the row sparse if it has few candidates. A subset of a row never has a higher threshold
  // than the whole row. So this solves entmax for the maxima of interleaved groups: a maximum that
  // gets 0 there also gets 0 in the row, as does every smaller score.
  HWY_INLINE void SelectCandidates() {
    const T* scores = own_arrays_;
    const int count = slots_.count;
    UseArrays(SharedArray<T>(), SharedSlots(), SharedSlots());
    T* const maxima = Array(kProbabilityGradients);
    slots_.ForEach([&](int group) {
      T most = -kInfinity<T>;
#pragma unroll 8
      for (int key = group; key < count; key += SharedSlots())
        most = MinMaxOf<T, true>::Merge(most, scores[key]);
      Array(kScores)[group] = maxima[group] = most;
    });
    const Rows rows = Solve();
    const T cutoff =
        rows.RowMax([&](int i) { return rows.values[i] == 0 ? maxima[i] : -kInfinity<T>; });

    // A row that must become NaN has no cutoff, and keeps its NaNs.
    const int limit = std::min(SharedSlots(), static_cast<int>(job_.keys / 4));
    slots_.count = Compact(
        count, limit, [&](int key) { return !(scores[key] <= cutoff); },
        [&](int i, int key) {
          SharedKeys()[i] = key;
          Array(kScores)[i] = scores[key];
        });
    if (slots_.count == 0 || slots_.count > limit) UseArrays(own_arrays_, job_.keys, count);
  }

  // Replaces the scores with their probabilities. Only the last case needs more arrays.
  HWY_INLINE Rows Solve() const {
    const Rows rows = RowsOf(kScores, kScoreGradients);
    if (alpha_ == 1) {
      T* const x = rows.values;
      const T top = rows.RowMaxOrNaN();
      const T sum = rows.Sum([=](int i) { return x[i] = std::exp(x[i] - top); });
      rows.Assign([=, scale = 1 / sum](int i) { return x[i] * scale; });
    } else if (alpha_ == T{1.5}) {
      PolynomialEntmax<2>(rows);
    } else if (alpha_ == 2) {
      PolynomialEntmax<1>(rows);
    } else {
      Entmax(rows);
    }
    return rows;
  }

  // Finds the gradients of the scores, and returns that of alpha. Likewise for the arrays.
  HWY_INLINE T Differentiate() const {
    const Rows rows = RowsOf(kScoreGradients, kProbabilityGradients);
    rows.Assign([p = Array(kScores)](int i) { return p[i]; });
    const bool is_constant = job_.dalpha_of_rows == nullptr;
    if (is_constant && alpha_ == 1) {
      CentredGradient(rows, [](T p) { return p; });
    } else if (is_constant && alpha_ == T{1.5}) {
      Entmax15Backward(rows);
    } else if (is_constant && alpha_ == 2) {
      SparsemaxBackward(rows);
    } else {
      return EntmaxBackward<true>(rows);
    }
    return 0;
  }

  HWY_INLINE void CountSupport() const {
    int own = 0;
    slots_.ForEach([&](int i) { own += Array(kScores)[i] == 0 ? 0 : 1; });
    const auto size = static_cast<unsigned long long>(GroupSum(own, ThreadsInBlock()));
    if (ThreadInBlock() == 0) atomicAdd(job_.support_size, size);
  }

  HWY_INLINE void FinishForward() const {
    if (is_sparse()) SumKeys(kScores, job_.v, job_.value_width, 1, job_.y);
    if (job_.support == nullptr) return;
    const auto capacity = static_cast<int>(job_.support_capacity);
    int32_t* const list = job_.support + row_ * (1 + capacity);
    int size = 0;
    if (is_sparse()) {
      size = Compact(
          slots_.count, capacity, [&](int i) { return Array(kScores)[i] != 0; },
          [&](int rank, int i) { list[1 + rank] = SharedKeys()[i]; });
    }
    if (size > capacity) size = 0;
    if (ThreadInBlock() == 0) list[0] = size > 0 ? size : AttentionKernels<T>::kNotListed;
    InterleavedSlots{capacity - size}.ForEach([&](int i) { list[1 + size + i] = 0; });
  }

  // A sparse row leaves its support's values in the slab, where each key will collect them.
  HWY_INLINE void FinishBackward() const {
    if (is_sparse()) DotWithKeys(job_.dy, job_.v, job_.value_width, 1, kProbabilityGradients);
    const T dalpha = Differentiate();
    if (ThreadInBlock() == 0 && job_.dalpha_of_rows != nullptr) job_.dalpha_of_rows[row_] = dalpha;
    if (!is_sparse()) return;
    SumKeys(kScoreGradients, job_.k, job_.width, job_.scale, job_.dq);
    slots_.ForEach([&](int i) {
      if (Array(kScores)[i] == 0) return;
      const int64_t key = SharedKeys()[i];
      own_arrays_[kScores * job_.keys + key] = Array(kScores)[i];
      own_arrays_[kScoreGradients * job_.keys + key] = Array(kScoreGradients)[i];
      atomicOr(job_.ReadersOf(key) + index_ / 32, 1U << index_ % 32);
    });
  }

  // to[i] = scale * dot(this row of `of_rows`, candidate i's row of `of_keys`)
  HWY_INLINE void DotWithKeys(const T* of_rows, const T* of_keys, int64_t width, T scale,
                              RowArray to) const {
    // The threads that share a key read one cache line at a time.
    constexpr int kSharing = 8;
    constexpr int kSize = kPackSize<T>;
    const int lane = ThreadInBlock() % kSharing;
    for (int first = 0; first < slots_.count; first += ThreadsInBlock() / kSharing) {
      const int i = first + ThreadInBlock() / kSharing;
      T sum = 0;
      for (int64_t d = lane * kSize; i < slots_.count && d < width; d += kSharing * kSize) {
        const auto at = PackRange<T>::From(d, width - d);
        const Pack<T> a = at.Load(of_rows + row_ * width);
        const Pack<T> b = at.Load(of_keys + (first_key_ + SharedKeys()[i]) * width);
#pragma unroll
        for (int e = 0; e < kSize; ++e) sum += a[e] * b[e];
      }
      sum = GroupSum(sum, kSharing);
      if (i < slots_.count && lane == 0) Array(to)[i] = scale * sum;
    }
    __syncthreads();
  }

  // This row of `of_rows` = scale * the sum of weights[i] * candidate i's row of `of_keys`
  HWY_INLINE void SumKeys(RowArray weights, const T* of_keys, int64_t width, T scale,
                          T* of_rows) const {
    __syncthreads();
    for (int64_t d = ThreadInBlock(); d < width; d += ThreadsInBlock()) {
      double sum = 0;
#pragma unroll 4
      for (int i = 0; i < slots_.count; ++i) {
        const T weight = Array(weights)[i];
        sum += weight == 0 ? 0 : weight * of_keys[(first_key_ + SharedKeys()[i]) * width + d];
      }
      of_rows[row_ * width + d] = scale * static_cast<T>(sum);
    }
  }

  const AttentionJob<T>& job_;
  const int64_t index_;      // In the slab.
  const int64_t row_;        // Among the queries of all heads.
  const int64_t first_key_;  // Of its key head, among the keys of all.
  const T alpha_;
  T* const own_arrays_;  // In the slab.
  // Where it works: there, or in shared memory.
  T* arrays_ = nullptr;
  int64_t stride_ = 0;
  InterleavedSlots slots_ = {};
};

}  // namespace doppio::ops::cuda
