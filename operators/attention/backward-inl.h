// Attention's backward pass, a block at a time. It computes the probabilities again: from the saved
// support if there is one, and otherwise as the forward pass did.
#if defined(DOPPIO_ATTENTION_BACKWARD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_ATTENTION_BACKWARD_INL_H_
#undef DOPPIO_ATTENTION_BACKWARD_INL_H_
#else
#define DOPPIO_ATTENTION_BACKWARD_INL_H_
#endif

#include "doppio/operators/attention/candidates-inl.h"
#include "doppio/operators/attention/saved_support-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// Where a block adds its terms. dK and dV are those of its key head, and dMask may be null.
template <class T>
struct GradientSums {
  KeyRows<T> dk;
  KeyRows<T> dv;
  T* dmask;
};

template <class T>
class BackwardPass {
 public:
  struct Result {
    double dalpha = 0;
    // The size of the block's support, if the run has stats.
    int64_t support = 0;
  };

  BackwardPass(const AttentionParams& params, const Buffers& io, Carver& scratch)
      : params_(params),
        io_(io),
        block_(params, io, scratch),
        saved_(block_, io.in<int32_t>(5)),
        candidates_(params, scratch),
        support_(scratch, params.keys),
        dy_(scratch, BlockQueries(params), params.value_width),
        dp_(scratch, std::max(std::min(BlockQueries(params), params.queries), 2 * kLanes<T>),
            params.keys) {}

  // Writes the block's dQ, and adds to the other gradients.
  Result Run(int64_t index, const GradientSums<T>& sums) {
    block_.MoveTo(index);
    dy_.Load(io_.in<T>(6) + block_.first_row * params_.value_width, block_.count, 1);
    block_.PrefetchQueries(io_.in<T>(0), params_.width);
    const bool saved = saved_.ListsEveryQuery();
    if (!saved) {
      block_.ComputeScores();
      if (!candidates_.Find(block_)) return RunDense(sums);
    }
    Result result;
    for (int64_t tile = 0; tile < block_.tiles(); ++tile) {
      if (saved) {
        candidates_.Load(block_, tile, [&](int64_t query) { return saved_.Keys(query); });
      } else {
        candidates_.Load(block_, tile);
      }
      RunSparse(tile, sums, result);
    }
    return result;
  }

 private:
  Result RunDense(const GradientSums<T>& sums) {
    const int64_t keys = block_.keys;
    block_.PrefetchQueries(io_.in<T>(6), params_.value_width);
    for (int64_t tile = 0; tile < block_.tiles(); ++tile)
      block_.mapping.ForwardDense(block_.scores[tile], keys, saved_.Shifts(tile));
    Result result = {.support = io_.stats != nullptr ? CountSupport(block_) : 0};
    block_.PrefetchKeys(io_.in<T>(1), params_.width);
    dy_.AddTo(sums.dv, keys, block_.scores);
    block_.PrefetchKeys(io_.in<T>(2), params_.value_width);
    dy_.MultiplyBy(block_.v, keys, dp_);
    block_.PrefetchKeys(io_.out<T>(1), params_.width);
    for (int64_t tile = 0; tile < block_.tiles(); ++tile) {
      result.dalpha +=
          block_.mapping.Backward(block_.scores[tile], dp_[tile], keys, block_.QueriesIn(tile));
      if (sums.dmask != nullptr) AddToMask(tile, sums.dmask);
    }
    block_.PrefetchKeys(io_.out<T>(2), params_.value_width);
    block_.SumRowsByScores(block_.k, static_cast<T>(params_.scale), QueryGradient(0));
    block_.PrefetchQueries(io_.out<T>(0), params_.width);
    block_.q.AddTo(sums.dk, keys, block_.scores);
    return result;
  }

  void AddToMask(int64_t tile, T* dmask) const {
    // The scores of a row whose mask has one value all move together, which changes nothing.
    if (params_.mask_strides[3] == 0) return;
    T* const rows = Elements<T>(dp_[tile]);
    StoreColumns(block_.scores[tile], block_.keys, rows);
    for (int64_t lane = 0; lane < block_.QueriesIn(tile); ++lane) {
      AddInto(rows + lane * block_.keys, block_.keys,
              dmask + block_.MaskIndex(tile * kLanes<T> + lane, 0));
    }
  }

  HWY_NOINLINE void RunSparse(int64_t tile, const GradientSums<T>& sums, Result& result) {
    const int64_t count = block_.QueriesIn(tile);
    const int64_t length = candidates_.length;
    Vec<T>* const p = candidates_.values;
    Vec<T>* const dp = dp_[0];
    Vec<T>* const ds = dp_[1];
    block_.mapping.Forward(p, length);
    std::fill_n(dp, length, Splat<T>(0));
    for (int64_t lane = 0; lane < count; ++lane)
      DotRows(dy_[tile * kLanes<T> + lane], block_.v, candidates_[lane], Elements<T>(dp) + lane,
              kLanes<T>);
    std::copy_n(p, length, ds);
    result.dalpha += block_.mapping.Backward(ds, dp, length, count);

    for (int64_t lane = 0; lane < count; ++lane) {
      const int64_t query = tile * kLanes<T> + lane;
      const KeyList keys = support_.Load(candidates_[lane], Elements<T>(p) + lane,
                                         Elements<T>(ds) + lane, kLanes<T>);
      result.support += std::ssize(keys);
      AddToRows(support_.p, dy_[query], keys, sums.dv);
      AddToRows(support_.ds, block_.q[query], keys, sums.dk);
      if (sums.dmask != nullptr && params_.mask_strides[3] != 0) {
        T* const row = sums.dmask + block_.MaskIndex(query, 0);
        for (size_t i = 0; i < keys.size(); ++i) row[keys[i]] += support_.ds[i];
      }
      T* const dq = QueryGradient(query);
      SumRows(support_.ds, block_.k, keys, dq);
      ForEachVector<T>(0, params_.width, [=, scale = Splat<T>(params_.scale)](auto lanes) HWY_ATTR {
        lanes.Store(lanes.Load(dq) * scale, dq);
      });
    }
  }

  T* QueryGradient(int64_t query) const {
    return io_.out<T>(0) + (block_.first_row + query) * params_.width;
  }

  const AttentionParams& params_;
  const Buffers& io_;
  QueryBlock<T> block_;
  SavedSupport<T, const int32_t> saved_;
  Candidates<T> candidates_;
  SupportList<T> support_;
  QueryRows<T> dy_;
  QueryTiles<T> dp_;
};

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
