// A *block* is some consecutive queries of one head, and the unit of attention's work. Its matrices
// are held transposed, as *tiles* of kLanes queries, so that a row is solved within one lane.
#if defined(DOPPIO_ATTENTION_QUERY_BLOCK_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_ATTENTION_QUERY_BLOCK_INL_H_
#undef DOPPIO_ATTENTION_QUERY_BLOCK_INL_H_
#else
#define DOPPIO_ATTENTION_QUERY_BLOCK_INL_H_
#endif

#include "doppio/kernels/simd/transpose-inl.h"
#include "doppio/operators/attention/dense_products-inl.h"
#include "doppio/operators/attention/row_mapping-inl.h"
#include "doppio/operators/attention/schedule.h"
#include "doppio/operators/attention/sparse_products-inl.h"
#include "doppio/runtime/kernel/kernel.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// [tiles, length] vectors. Lane l of tile t belongs to query t * kLanes + l of the block.
template <class T>
class QueryTiles {
 public:
  QueryTiles(Carver& scratch, int64_t queries, int64_t length)
      // The padding keeps the tiles from starting in the same sets of the cache.
      : stride_(length + kLanes<T> - length % kLanes<T> + 1),
        first_(scratch.Take<Vec<T>>(internal::CeilDiv(queries, kLanes<T>) * stride_)) {}

  Vec<T>* operator[](int64_t tile) const { return first_ + tile * stride_; }

  // As a product's [length, queries], from `row` on.
  typename DenseProduct<T>::Vectors AsVectors(int64_t row = 0) const {
    return {Elements<T>(first_ + row), kLanes<T>, stride_ * kLanes<T>};
  }
  typename DenseProduct<T>::Scalars AsScalars() const {
    return {Elements<T>(first_), kLanes<T>, 1, kLanes<T>, stride_ * kLanes<T>};
  }

 private:
  int64_t stride_;
  Vec<T>* first_;
};

// A block's part of Q or dY, with each row padded to whole vectors.
template <class T>
class QueryRows {
 public:
  QueryRows(Carver& scratch, int64_t queries, int64_t width)
      : width_(width),
        stride_(internal::CeilDiv(width, kLanes<T>) * kLanes<T>),
        rows_(scratch.Take<T>(queries * stride_)),
        tiles_(scratch, queries, stride_) {}

  HWY_NOINLINE HWY_FLATTEN void Load(const T* from, int64_t count, T scale) {
    count_ = count;
    for (int64_t i = 0; i < count; ++i, from += width_) {
      ForEachVector<T>(0, width_, [=, to = rows_ + i * stride_](auto lanes) HWY_ATTR {
        StoreU(lanes.Load(from) * Splat(scale), Tag<T>(), to + lanes.index);
      });
    }
  }

  const T* operator[](int64_t query) const { return rows_ + query * stride_; }

  // dots[key, query] = dot(rows[key], this[query])
  void MultiplyBy(KeyRows<const T> rows, int64_t keys, const QueryTiles<T>& dots) const {
    const int64_t tiles = internal::CeilDiv(count_, kLanes<T>);
    std::fill(rows_ + count_ * stride_, rows_ + tiles * kLanes<T> * stride_, 0);
    for (int64_t t = 0; t < tiles; ++t) LoadColumns((*this)[t * kLanes<T>], stride_, tiles_[t]);
    Multiply<T>({keys,
                 width_,
                 tiles * kLanes<T>,
                 {rows.first, width_, 1},
                 tiles_.AsVectors(),
                 dots.AsVectors()});
  }

  // rows[key] += the sum over the queries of weights[key, query] * this[query]
  void AddTo(KeyRows<T> rows, int64_t keys, const QueryTiles<T>& weights) const {
    Multiply<T>({keys,
                 count_,
                 width_,
                 weights.AsScalars(),
                 {rows_, stride_},
                 {rows.first, width_},
                 /*accumulate=*/true});
  }

 private:
  int64_t width_;
  int64_t stride_;
  T* rows_;
  QueryTiles<T> tiles_;
  int64_t count_ = 0;
};

template <class T>
class QueryBlock {
 public:
  QueryBlock(const AttentionParams& params, const Buffers& io, Carver& scratch)
      : params(params),
        mapping(scratch, params.is_softmax() ? 0 : params.keys),
        q(scratch, BlockQueries(params), params.width),
        scores(scratch, std::min(BlockQueries(params), params.queries), params.keys),
        io_(io),
        sums_(scratch, BlockQueries(params), std::max(params.width, params.value_width)),
        totals_(scratch, BlockQueries(params), std::max(params.width, params.value_width)),
        staging_(scratch.Take<T>(HasMaskRows() ? kLanes<T> * (params.keys + MaskRowStride()) : 0)) {
  }

  // Moves to a block. They are numbered by batch, head and query.
  void MoveTo(int64_t index) {
    const int64_t head = index / BlocksInHead(params);
    const int64_t key_head = head / params.group_size();
    first_query_ = index % BlocksInHead(params) * BlockQueries(params);
    count = std::min(BlockQueries(params), params.queries - first_query_);
    keys = params.causal ? std::min(params.keys, first_query_ + count) : params.keys;
    first_row = head * params.queries + first_query_;
    k = {io_.in<T>(1) + key_head * params.keys * params.width, params.width};
    v = {io_.in<T>(2) + key_head * params.keys * params.value_width, params.value_width};
    q.Load(io_.in<T>(0) + first_row * params.width, count, static_cast<T>(params.scale));
    mask_offset_ =
        head / params.heads * params.mask_strides[0] + head % params.heads * params.mask_strides[1];
    const T* alphas = io_.in<T>(4);
    mapping.SetAlpha(
        alphas != nullptr ? alphas[head % params.alpha_elements] : static_cast<T>(params.alpha),
        /*with_gradient=*/io_.out<T>(4) != nullptr);
  }

  // Asks the cache for the next block's part of an array with a row for each query, or each key.
  // Short sequences use their data too briefly to hide the wait for it otherwise.
  HWY_INLINE void PrefetchQueries(const T* array, int64_t width) const {
    Prefetch(array, first_row + count, std::min(count, params.rows() - first_row - count), width);
  }
  HWY_INLINE void PrefetchKeys(const T* array, int64_t width) const {
    const int64_t rows = params.group_size() * params.queries;
    const int64_t next = first_row + count;
    if (next % rows == 0 && next < params.rows())
      Prefetch(array, next / rows * params.keys, params.keys, width);
  }

  int64_t tiles() const { return internal::CeilDiv(count, kLanes<T>); }
  int64_t QueriesIn(int64_t tile) const { return std::min(kLanes<T>, count - tile * kLanes<T>); }
  // How many keys a query of the block sees, unless the mask hides them.
  int64_t KeysOf(int64_t query) const {
    return params.causal ? std::min(keys, first_query_ + query + 1) : keys;
  }
  int64_t MaskIndex(int64_t query, int64_t key) const {
    return mask_offset_ + (first_query_ + query) * params.mask_strides[2] +
           key * params.mask_strides[3];
  }

  // Fills `scores`.
  void ComputeScores() const {
    q.MultiplyBy(k, keys, scores);
    for (int64_t tile = 0; tile < tiles(); ++tile) {
      if (params.mask != MaskKind::kNone) ApplyMask(tile);
      if (params.causal) HideLaterKeys(tile);
    }
  }

  // to[i * stride] = the query's score for list[i]
  void ComputeScores(int64_t query, KeyList list, T* to, int64_t stride) const {
    DotRows(q[query], k, list, to, stride);
    if (params.mask == MaskKind::kNone) return;
    for (const int32_t key : list) {
      const T bias = BiasAt(MaskIndex(query, key));
      *to = params.mask == MaskKind::kBoolean && bias != 0 ? bias : *to + bias;
      to += stride;
    }
  }

  // to[query] = scale * the sum over the keys of scores[key, query] * rows[key]
  HWY_NOINLINE void SumRowsByScores(KeyRows<const T> rows, T scale, T* to) const {
    // A slice of both operands stays in the first cache. Three levels of sums keep them accurate.
    constexpr int64_t kSlice = 64;
    constexpr int64_t kPart = 128 * kSlice;
    for (int64_t part = 0; part < keys; part += kPart) {
      const QueryTiles<T>& sums = part == 0 ? totals_ : sums_;
      for (int64_t key = part; key < std::min(keys, part + kPart); key += kSlice) {
        Multiply<T>({rows.width,
                     std::min(kSlice, keys - key),
                     tiles() * kLanes<T>,
                     {rows[key], 1, rows.width},
                     scores.AsVectors(key),
                     sums.AsVectors(),
                     /*accumulate=*/key > part});
      }
      for (int64_t t = 0; part > 0 && t < tiles(); ++t)
        AddInto(Elements<T>(sums_[t]), rows.width * kLanes<T>, Elements<T>(totals_[t]));
    }
    for (int64_t t = 0; t < tiles(); ++t, to += kLanes<T> * rows.width) {
      for (int64_t i = 0; scale != 1 && i < rows.width; ++i) totals_[t][i] *= Splat(scale);
      Transpose(Elements<T>(totals_[t]), kLanes<T>, rows.width, QueriesIn(t), to, rows.width);
    }
  }

  const AttentionParams& params;
  RowMapping<T> mapping;
  QueryRows<T> q;  // Times the scale.
  QueryTiles<T> scores;
  KeyRows<const T> k = {};
  KeyRows<const T> v = {};
  int64_t first_row = 0;  // Among the queries of all heads.
  int64_t count = 0;      // Of its queries.
  int64_t keys = 0;       // That its last query sees.

 private:
  // g++ drops a call to a function that only prefetches, unless it is inlined.
  HWY_INLINE void Prefetch(const T* array, int64_t first, int64_t rows, int64_t width) const {
    if (params.keys > 2 * kMaxBlockQueries) return;
    for (int64_t i = first * width; i < (first + rows) * width; i += 64 / sizeof(T))
      __builtin_prefetch(array + i, 0, 2);
  }

  bool HasMaskRows() const { return params.mask_strides[2] != 0; }

  // Padded, so that the rows do not start in the same sets of the cache.
  int64_t MaskRowStride() const { return params.keys / 32 * 32 + 48; }

  T BiasAt(int64_t index) const {
    if (params.mask == MaskKind::kAdditive) return io_.in<T>(3)[index];
    return io_.in<uint8_t>(3)[index] != 0 ? 0 : -kInfinity<T>;
  }

  // A boolean mask replaces the score, so that it also hides a NaN.
  HWY_NOINLINE HWY_FLATTEN void ApplyMask(int64_t tile) const {
    Vec<T>* const x = scores[tile];
    const auto apply = [x, keys = keys, kind = params.mask](const auto& bias_of) HWY_ATTR {
      for (int64_t key = 0; key < keys; ++key) {
        const Vec<T> bias = bias_of(key);
        x[key] = kind == MaskKind::kAdditive ? x[key] + bias
                                             : IfThenElse(bias == Splat<T>(0), x[key], bias);
      }
    };
    if (!HasMaskRows())
      return apply([&](int64_t key) HWY_ATTR { return Splat(BiasAt(MaskIndex(0, key))); });
    for (int64_t lane = 0; lane < kLanes<T>; ++lane)
      LoadMaskRow(std::min(tile * kLanes<T> + lane, count - 1), staging_ + lane * MaskRowStride());
    auto* const columns = reinterpret_cast<Vec<T>*>(staging_ + kLanes<T> * MaskRowStride());
    Transpose(staging_, MaskRowStride(), kLanes<T>, keys, Elements<T>(columns), kLanes<T>);
    apply([=](int64_t key) HWY_ATTR { return columns[key]; });
  }

  void LoadMaskRow(int64_t query, T* to) const {
    const int64_t first = MaskIndex(query, 0);
    if (params.mask_strides[3] == 0) {
      std::fill_n(to, keys, BiasAt(first));
    } else if (params.mask == MaskKind::kAdditive) {
      std::copy_n(io_.in<T>(3) + first, keys, to);
    } else {
      const uint8_t* sees = io_.in<uint8_t>(3) + first;
      const int64_t end = keys;
#pragma omp simd
      for (int64_t key = 0; key < end; ++key) to[key] = sees[key] != 0 ? 0 : -kInfinity<T>;
    }
  }

  HWY_NOINLINE void HideLaterKeys(int64_t tile) const {
    Vec<T>* const x = scores[tile];
    const int64_t first = first_query_ + tile * kLanes<T>;
    for (int64_t key = first + 1; key < keys; ++key) {
      const Mask<T> earlier = FirstN(Tag<T>(), std::min(key - first, kLanes<T>));
      x[key] = IfThenElse(earlier, Splat(-kInfinity<T>), x[key]);
    }
  }

  const Buffers& io_;
  QueryTiles<T> sums_;
  QueryTiles<T> totals_;
  T* staging_;  // A tile's rows of the mask, and then their transpose.
  int64_t first_query_ = 0;
  int64_t mask_offset_ = 0;
};

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
