// A *group* is the heads that share one K and V, and its *rows* are the queries of all of them. A
// thread packs a group's K and V, and then takes its rows a *block* at a time.
#include <numeric>

#include "doppio/operators/attention/schedule.h"
#include "doppio/operators/attention/scratch.h"
#include "doppio/operators/attention/softmax_attention.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/attention/softmax_attention_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/kernels/simd/transpose-inl.h"
#include "doppio/operators/attention/dense_products-inl.h"
#include "doppio/operators/attention/score_rows-inl.h"
#include "doppio/operators/attention/sparse_products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

using internal::CeilDiv;

constexpr int64_t kBlockRows = 4 * kProductRows;
// A *slice* of K or V stays in the first cache while a block's rows pass over it.
constexpr int64_t kSliceKeys = 64;
// Y is summed by slice, by *span* and in total, which keeps it accurate.
constexpr int64_t kSpanKeys = 128 * kSliceKeys;

constexpr int64_t WholeVectors(int64_t count) {
  return CeilDiv(count, kLanes<float>) * kLanes<float>;
}

// A *piece* is what a thread claims: every `parts`-th block of one group.
struct SoftmaxSchedule : SoftmaxAttention {
  SoftmaxSchedule(const SoftmaxAttention& attention, int threads)
      : SoftmaxAttention(attention),
        group_size(std::gcd(k.repeats(), v.repeats())),
        groups(heads / group_size),
        rows(group_size * queries),
        packs(rows > 4),
        block_rows(packs              ? kBlockRows
                   : groups < threads ? 1
                                      : rows),
        blocks(CeilDiv(rows, block_rows)),
        // Each part packs again, so there are only as many as keep the threads busy.
        parts(groups % threads == 0 ? 1 : std::min(blocks, CeilDiv(4 * threads, groups))) {}

  int64_t group_size;
  int64_t groups;
  int64_t rows;
  // A few rows would not repay packing. They read K and V where they lie.
  bool packs;
  int64_t block_rows;
  int64_t blocks;
  int64_t parts;
};

class SoftmaxWorker {
 public:
  SoftmaxWorker(const SoftmaxSchedule& p, const Buffers& io, Carver& scratch)
      : p_(p),
        io_(io),
        q_stride_(WholeVectors(p.width)),
        // An odd number of cache lines, so that the rows do not start in the same sets.
        score_stride_((CeilDiv(p.keys, 16) | 1) * 16),
        y_stride_(WholeVectors(p.value_width)),
        q_(scratch.Take<float>(p.block_rows * q_stride_)),
        scores_(scratch.Take<float>(p.block_rows * score_stride_)),
        y_(scratch.Take<float>(p.block_rows * y_stride_)),
        span_y_(scratch.Take<float>(p.keys > kSpanKeys ? p.block_rows * y_stride_ : 0)),
        packed_k_(scratch.Take<float>(p.packs ? (p.keys + kSliceKeys) * p.width : 0)),
        packed_v_(scratch.Take<float>(p.packs ? p.keys * y_stride_ : 0)),
        row_numbers_(scratch.Take<int32_t>(ListedRows())) {}

  void Run(int64_t piece) {
    first_head_ = piece / p_.parts * p_.group_size;
    k_ = io_.in<float>(1) + p_.k.OffsetOf(first_head_);
    v_ = io_.in<float>(2) + p_.v.OffsetOf(first_head_);
    p_.packs ? Pack() : std::iota(row_numbers_, row_numbers_ + ListedRows(), 0);
    for (int64_t block = piece % p_.parts; block < p_.blocks; block += p_.parts) {
      first_row_ = block * p_.block_rows;
      rows_ = std::min(p_.block_rows, p_.rows - first_row_);
      keys_ = p_.keys;
      if (p_.causal) keys_ = std::min({keys_, p_.queries, first_row_ % p_.queries + rows_});
      ComputeScores();
      ApplyMasks(/*after_softmax=*/false);
      Softmax();
      ApplyMasks(/*after_softmax=*/true);
      SumValues();
    }
  }

 private:
  // The padding becomes 0.
  static HWY_INLINE void LoadRow(const float* from, int64_t width, float factor, float* to) {
    ForEachVector<float>(0, width, [=](auto lanes) HWY_ATTR {
      Store(lanes.Load(from) * Splat(factor), Tag<float>(), to + lanes.index);
    });
  }

  // Calls `body(row, offset)` for each row of the block, with its offset in `operand`.
  template <class Body>
  HWY_INLINE void ForEachRow(const StridedMatrices& operand, const Body& body) const {
    int64_t head = first_head_ + first_row_ / p_.queries;
    for (int64_t row = 0, query = first_row_ % p_.queries; row < rows_; ++head, query = 0) {
      const int64_t end = std::min(rows_, row + p_.queries - query);
      const int64_t stride = operand.row_stride;
      for (int64_t at = operand.OffsetOf(head) + query * stride; row < end; ++row, at += stride)
        body(row, at);
    }
  }

  float* Scores(int64_t row) const { return scores_ + row * score_stride_; }

  // The products of sparse_products-inl.h take a list of the rows to read.
  int64_t ListedRows() const {
    return p_.packs ? 0 : std::max(std::min(p_.keys, kSpanKeys), p_.width);
  }
  KeyList FirstRows(int64_t count) const { return KeyList(row_numbers_, count); }

  // Each slice of K becomes a matrix of [width, kSliceKeys].
  HWY_NOINLINE HWY_FLATTEN void Pack() const {
    const int64_t width = p_.width;
    for (int64_t key = 0; key < p_.keys; key += kSliceKeys) {
      const int64_t count = std::min(kSliceKeys, p_.keys - key);
      float* const slice = packed_k_ + key * width;
      for (int64_t i = 0; count % kLanes<float> != 0 && i < width; ++i)
        Store(Splat(0.0F), Tag<float>(), slice + i * kSliceKeys + count - count % kLanes<float>);
      if (!p_.k_is_transposed())
        Transpose(k_ + key * p_.k.row_stride, p_.k.row_stride, count, width, slice, kSliceKeys);
      for (int64_t i = 0; p_.k_is_transposed() && i < width; ++i)
        LoadRow(k_ + i * p_.k.column_stride + key, count, 1, slice + i * kSliceKeys);
    }
    for (int64_t key = 0; key < p_.keys; ++key)
      LoadRow(v_ + key * p_.v.row_stride, p_.value_width, 1, packed_v_ + key * y_stride_);
  }

  HWY_NOINLINE HWY_FLATTEN void ComputeScores() const {
    ForEachRow(p_.q, [&, q = io_.in<float>(0)](int64_t row, int64_t at)
                         HWY_ATTR { LoadRow(q + at, p_.width, p_.scale, q_ + row * q_stride_); });
    for (int64_t key = 0; key < keys_; key += kSliceKeys)
      ScoreSlice(key, std::min(kSliceKeys, keys_ - key));
  }

  void ScoreSlice(int64_t key, int64_t count) const {
    if (p_.packs) {
      return Multiply<float>({rows_,
                              p_.width,
                              WholeVectors(count),
                              {q_, q_stride_, 1},
                              {packed_k_ + key * p_.width, kSliceKeys},
                              {scores_ + key, score_stride_}});
    }
    const float* const k = k_ + key * p_.k.row_stride;
    for (int64_t row = 0; row < rows_; ++row) {
      const float* const q = q_ + row * q_stride_;
      float* const scores = Scores(row) + key;
      p_.k_is_transposed()
          ? SumRows<float>(q, {k, count, p_.k.column_stride}, FirstRows(p_.width), scores)
          : DotRows<float>(q, {k, p_.width, p_.k.row_stride}, FirstRows(count), scores, 1);
    }
  }

  HWY_NOINLINE HWY_FLATTEN void ApplyMasks(bool after_softmax) const {
    for (size_t i = 0; i < p_.masks.size(); ++i) {
      const AttentionMask& mask = p_.masks[i];
      if (mask.follows_softmax != after_softmax) continue;
      ForEachRow(mask.values, [&](int64_t row, int64_t at) HWY_ATTR {
        mask.kind == AttentionMask::Kind::kAdd
            ? AddToScores(io_.in<float>(3 + i) + at, mask.values.column_stride, keys_, Scores(row))
            : FillScores(io_.in<uint8_t>(3 + i) + at, mask, keys_, Scores(row));
      });
    }
  }

  // Each loop goes over all the rows, so that the processor can overlap short ones.
  HWY_NOINLINE HWY_FLATTEN void Softmax() const {
    const int64_t end = WholeVectors(keys_);
    std::array<float, kBlockRows> tops;
    std::array<float, kBlockRows> sums;
    for (int64_t row = 0; row < rows_; ++row) {
      const int64_t seen = p_.causal ? std::min(keys_, (first_row_ + row) % p_.queries + 1) : keys_;
      tops[row] = LargestScore(Scores(row), seen, end);
    }
    for (int64_t row = 0; row < rows_; ++row)
      sums[row] = ExponentiateScores(Scores(row), end, tops[row]);
    const float undefined = p_.nan_to_zero ? 0 : NAN;
    for (int64_t row = 0; row < rows_; ++row)
      ScaleScores(Scores(row), end, sums[row] > 0 ? 1 / sums[row] : undefined);
  }

  void SumSpan(int64_t first, int64_t end, float* y) const {
    for (int64_t key = first; p_.packs && key < end; key += kSliceKeys) {
      Multiply<float>({rows_,
                       std::min(kSliceKeys, end - key),
                       y_stride_,
                       {scores_ + key, score_stride_, 1},
                       {packed_v_ + key * y_stride_, y_stride_},
                       {y, y_stride_},
                       /*accumulate=*/key > first});
    }
    const KeyRows<const float> v = {v_ + first * p_.v.row_stride, p_.value_width, p_.v.row_stride};
    for (int64_t row = 0; !p_.packs && row < rows_; ++row)
      SumRows(Scores(row) + first, v, FirstRows(end - first), y + row * y_stride_);
  }

  HWY_NOINLINE HWY_FLATTEN void SumValues() const {
    for (int64_t key = 0; key < keys_; key += kSpanKeys) {
      SumSpan(key, std::min(keys_, key + kSpanKeys), key == 0 ? y_ : span_y_);
      if (key > 0) AddInto(span_y_, rows_ * y_stride_, y_);
    }
    ForEachRow(p_.y, [&, y = io_.out<float>(0)](int64_t row, int64_t at) HWY_ATTR {
      ForEachVector<float>(0, p_.value_width,
                           [from = y_ + row * y_stride_, to = y + at](auto lanes) HWY_ATTR {
                             lanes.Store(Load(Tag<float>(), from + lanes.index), to);
                           });
    });
  }

  const SoftmaxSchedule& p_;
  const Buffers& io_;
  int64_t q_stride_;
  int64_t score_stride_;
  int64_t y_stride_;
  float* q_;  // Times the scale.
  float* scores_;
  float* y_;
  float* span_y_;
  float* packed_k_;
  float* packed_v_;
  int32_t* row_numbers_;

  // Of the current group.
  int64_t first_head_ = 0;
  const float* k_ = nullptr;
  const float* v_ = nullptr;
  // Of the current block.
  int64_t first_row_ = 0;
  int64_t rows_ = 0;
  int64_t keys_ = 0;
};

Kernel SoftmaxAttentionKernel(const SoftmaxAttention& attention, const CpuDevice& cpu) {
  SoftmaxSchedule p(attention, cpu.threads);
  Carver measured;
  const Buffers none;
  const SoftmaxWorker unused(p, none, measured);
  const size_t bytes = measured.bytes();
  const int64_t pieces = p.groups * p.parts;
  const int64_t workers = std::min(MostWorkers(p.heads * p.keys, cpu.threads, bytes), pieces);
  const int64_t cost = (p.rows / p.parts + 8) * (p.keys + 8) * (p.width + p.value_width + 32) / 16;
  const char* name = p.packs ? "softmax, packed" : "softmax, by rows";
  auto run = [p = std::move(p), bytes, pieces, workers, cost](const Buffers& io) HWY_ATTR {
    ParallelForOn(workers, pieces, cost, [&](Share share) HWY_ATTR {
      Carver scratch(io.scratch + share.worker * bytes);
      SoftmaxWorker worker(p, io, scratch);
      for (int64_t piece = share.begin; piece < share.end; ++piece) worker.Run(piece);
    });
  };
  return {name, std::move(run), workers * bytes};
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(SoftmaxAttentionKernel);

Kernel PrepareSoftmaxAttention(const SoftmaxAttention& attention, const CpuDevice& cpu) {
  return HWY_DYNAMIC_DISPATCH(SoftmaxAttentionKernel)(attention, cpu);
}

}  // namespace doppio::ops
#endif
