// A row's *candidates* are the keys that can still be in its support. Entmax gives them the same
// probabilities without the other keys as with them, so all later work needs only these.
#if defined(DOPPIO_ATTENTION_CANDIDATES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_ATTENTION_CANDIDATES_INL_H_
#undef DOPPIO_ATTENTION_CANDIDATES_INL_H_
#else
#define DOPPIO_ATTENTION_CANDIDATES_INL_H_
#endif

#include <cmath>

#include "doppio/kernels/simd/compress-inl.h"
#include "doppio/operators/attention/query_block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// Writes `first` plus the number of each lane that is set, and returns the end. It may write up to
// a vector beyond that.
template <class T>
HWY_INLINE uint32_t* AppendLaneNumbers(Mask<T> mask, uint32_t first, uint32_t* end) {
  const hn::Rebind<uint32_t, Tag<T>> tag;
  const size_t bits = MaskBits(Tag<T>(), mask);
#if HWY_TARGET == HWY_AVX3
  const hn::Mask<decltype(tag)> chosen = {static_cast<decltype(mask.raw)>(bits)};
  StoreU(Compress(Iota(tag, 0) + Set(tag, first), chosen), tag, end);
  return end + std::popcount(bits);
#else
  using Numbers = CompressTag<uint32_t>;
  const size_t own = bits & ((size_t{1} << hn::MaxLanes(tag)) - 1);
  Compressor<Numbers>::StorePacked(Iota(Numbers(), 0) + Set(Numbers(), first), own, end);
  return end + std::popcount(own);
#endif
}

template <class T>
class Candidates {
 public:
  Candidates(const AttentionParams& params, Carver& scratch)
      : values(scratch.Take<Vec<T>>(params.keys)),
        stride_(params.is_softmax() ? 0 : params.keys | 16),
        keys_(scratch.Take<int32_t>(kLanes<T> * stride_)),
        positions_(scratch.Take<uint32_t>(
            MostWorthListing(params, std::min(BlockQueries(params), params.queries) * stride_) +
            (kKeysBetweenChecks + 1) * kMaxLanes)) {}

  // Finds the candidates among the block's scores. False if they are too many to be worth listing.
  bool Find(const QueryBlock<T>& block) {
    if (!block.mapping.gives_zeros() || block.keys < kFewestKeys) return false;
    const uint32_t* limit = positions_ + MostWorthListing(block.params, block.count * block.keys);
    starts_[0] = positions_;
    for (int64_t tile = 0; tile < block.tiles(); ++tile) {
      starts_[tile + 1] = Select(block, tile, starts_[tile], limit);
      if (starts_[tile + 1] > limit) return false;
    }
    return true;
  }

  // Loads a tile's candidates and their scores, after Find.
  HWY_NOINLINE void Load(const QueryBlock<T>& block, int64_t tile) {
    const T* from = Elements<T>(block.scores[tile]);
    T* const to = Elements<T>(values);
    int32_t* const keys = keys_;
    const int64_t stride = stride_;
    std::array<int64_t, kLanes<T>> counts = {};
    for (const uint32_t position : std::span(starts_[tile], starts_[tile + 1])) {
      const int64_t lane = position % kLanes<T>;
      const int64_t i = counts[lane]++;
      to[i * kLanes<T> + lane] = from[position];
      keys[lane * stride + i] = static_cast<int32_t>(position / kLanes<T>);
    }
    for (int64_t lane = 0; lane < kLanes<T>; ++lane)
      lists_[lane] = KeyList(keys + lane * stride, counts[lane]);
    Pad();
  }

  // The same from lists that are already known, which `list_of(query)` returns.
  template <class ListOf>
  void Load(const QueryBlock<T>& block, int64_t tile, const ListOf& list_of) {
    lists_ = {};
    for (int64_t lane = 0; lane < block.QueriesIn(tile); ++lane) {
      const int64_t query = tile * kLanes<T> + lane;
      lists_[lane] = list_of(query);
      block.ComputeScores(query, lists_[lane], Elements<T>(values) + lane, kLanes<T>);
    }
    Pad();
  }

  KeyList operator[](int64_t lane) const { return lists_[lane]; }

  // One for each candidate, with a row in each lane. Shorter rows are padded with -infinity.
  Vec<T>* values;
  int64_t length = 0;

 private:
  static constexpr int64_t kFewestKeys = 64;
  static constexpr int64_t kKeysBetweenChecks = 64;
  static constexpr int64_t kMaxLanes = 16;

  // For each key, following a list costs about 5 times as much as the dense products, and twice
  // that once K, V and their gradients no longer fit into the second cache.
  static int64_t MostWorthListing(const AttentionParams& p, int64_t scores) {
    const size_t bytes = 2 * p.keys * (p.width + p.value_width) * sizeof(T);
    return scores / (bytes <= 1 << 20 ? 5 : 10);
  }

  HWY_INLINE void Pad() {
    std::array<T, kLanes<T>> counts;
    for (int64_t lane = 0; lane < kLanes<T>; ++lane) counts[lane] = lists_[lane].size();
    const Vec<T> ends = LoadU(Tag<T>(), counts.data());
    length = static_cast<int64_t>(GetLane(MaxOfLanes(Tag<T>(), ends)));
    for (int64_t i = 0; i < length; ++i)
      values[i] = IfThenElse(Splat(static_cast<T>(i)) < ends, values[i], Splat(-kInfinity<T>));
  }

  // Appends the positions in the tile of its candidates, and stops soon after passing `limit`.
  //
  // A subset of a row never has a higher threshold than the whole row. So this solves entmax for
  // the maxima of interleaved groups. If the largest gets p, only scores within p^e / e of it
  // remain.
  HWY_NOINLINE HWY_FLATTEN uint32_t* Select(const QueryBlock<T>& block, int64_t tile, uint32_t* end,
                                            const uint32_t* limit) const {
    const Vec<T>* x = block.scores[tile];
    const int64_t keys = block.keys;
    const auto groups = static_cast<int64_t>(3 * std::sqrt(static_cast<double>(keys)));
    Vec<T>* const maxima = values;
    std::copy_n(x, groups, maxima);
    for (int64_t first = groups; first < keys; first += groups) {
      for (int64_t i = 0; i < std::min(groups, keys - first); ++i)
        maxima[i] = Max(maxima[i], x[first + i]);
    }
    const auto largest = [=]() HWY_ATTR {
      Vec<T> most = maxima[0];
      for (int64_t i = 1; i < groups; ++i) most = Max(most, maxima[i]);
      return most;
    };
    const Vec<T> top = largest();
    block.mapping.Forward(maxima, groups);
    // The margin covers the rounding of p.
    const Vec<T> e = Splat(block.mapping.alpha() - 1);
    const Vec<T> log_power = e * Log(largest() * Splat<T>(1.001));
    const Vec<T> lowest = Neg(Exp(Min(log_power, Splat<T>(0.01))) / e);

    // A NaN is kept, as is an infinite maximum, so that such a row becomes NaN.
    const Mask<T> used = FirstN(Tag<T>(), block.QueriesIn(tile));
    for (int64_t first = 0; first < keys && end <= limit; first += kKeysBetweenChecks) {
      for (int64_t key = first; key < std::min(keys, first + kKeysBetweenChecks); ++key) {
        const Mask<T> kept = AndNot(x[key] - top < lowest, used);
        end = AppendLaneNumbers<T>(kept, key * kLanes<T>, end);
      }
    }
    return end;
  }

  int64_t stride_;
  int32_t* keys_;
  uint32_t* positions_;
  std::array<uint32_t*, kMaxBlockQueries / kLanes<T> + 1> starts_ =
      {};  // Of each tile's positions.
  std::array<KeyList, kLanes<T>> lists_ = {};
};

// The candidates of one row whose probability is not 0, with up to two values for each.
template <class T>
class SupportList {
 public:
  SupportList(Carver& scratch, int64_t keys)
      : p(scratch.Take<T>(keys)), ds(scratch.Take<T>(keys)), keys_(scratch.Take<int32_t>(keys)) {}

  // Both arrays have a candidate's value every `stride` elements. `from_ds` may be null.
  HWY_INLINE KeyList Load(KeyList candidates, const T* from_p, const T* from_ds,
                          int64_t stride) const {
    size_t count = 0;
    for (size_t i = 0; i < candidates.size(); ++i) {
      keys_[count] = candidates[i];
      if (from_ds != nullptr) ds[count] = from_ds[i * stride];
      count += (p[count] = from_p[i * stride]) == 0 ? 0 : 1;
    }
    return {keys_, count};
  }

  T* const p;
  T* const ds;

 private:
  int32_t* const keys_;
};

// How many probabilities of the block are not 0, once they have replaced its scores.
template <class T>
HWY_NOINLINE int64_t CountSupport(const QueryBlock<T>& block) {
  int64_t count = 0;
  for (int64_t tile = 0; tile < block.tiles(); ++tile) {
    const Mask<T> used = FirstN(Tag<T>(), block.QueriesIn(tile));
    for (int64_t key = 0; key < block.keys; ++key)
      count += CountTrue(Tag<T>(), AndNot(block.scores[tile][key] == Splat<T>(0), used));
  }
  return count;
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
