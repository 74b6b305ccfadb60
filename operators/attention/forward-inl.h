// Attention's forward pass, a block at a time.
#if defined(DOPPIO_ATTENTION_FORWARD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_ATTENTION_FORWARD_INL_H_
#undef DOPPIO_ATTENTION_FORWARD_INL_H_
#else
#define DOPPIO_ATTENTION_FORWARD_INL_H_
#endif

#include <numeric>

#include "doppio/operators/attention/candidates-inl.h"
#include "doppio/operators/attention/saved_support-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

template <class T>
class ForwardPass {
 public:
  ForwardPass(const AttentionParams& params, const Buffers& io, Carver& scratch)
      : params_(params),
        io_(io),
        block_(params, io, scratch),
        saved_(block_, io.out<int32_t>(1)),
        candidates_(params, scratch),
        support_(scratch, params.keys),
        all_keys_(scratch.Take<int32_t>(params.keys)) {}

  // Returns the size of the block's support, if the run has stats.
  int64_t Run(int64_t index) {
    block_.MoveTo(index);
    // So few queries would leave most lanes of a tile idle.
    if (block_.count <= kLanes<T> / 4) return RunOneByOne();
    block_.PrefetchQueries(io_.in<T>(0), params_.width);
    block_.PrefetchKeys(io_.in<T>(1), params_.width);
    block_.ComputeScores();
    block_.PrefetchKeys(io_.in<T>(2), params_.value_width);
    block_.PrefetchQueries(io_.out<T>(0), params_.value_width);
    return candidates_.Find(block_) ? RunSparse() : RunDense();
  }

 private:
  int64_t RunDense() {
    for (int64_t tile = 0; tile < block_.tiles(); ++tile) {
      block_.mapping.ForwardDense(block_.scores[tile], block_.keys, Splat<T>(0));
      saved_.SaveShifts(tile);
    }
    block_.SumRowsByScores(block_.v, 1, Result(0));
    return io_.stats != nullptr ? CountSupport(block_) : 0;
  }

  int64_t RunSparse() {
    int64_t size = 0;
    for (int64_t tile = 0; tile < block_.tiles(); ++tile) {
      candidates_.Load(block_, tile);
      block_.mapping.Forward(candidates_.values, candidates_.length);
      for (int64_t lane = 0; lane < block_.QueriesIn(tile); ++lane) {
        size += FinishRow(tile * kLanes<T> + lane, candidates_[lane],
                          Elements<T>(candidates_.values) + lane, kLanes<T>);
      }
    }
    return size;
  }

  int64_t RunOneByOne() {
    std::iota(all_keys_, all_keys_ + block_.keys, 0);
    T* const row = Elements<T>(candidates_.values);
    int64_t size = 0;
    for (int64_t query = 0; query < block_.count; ++query) {
      const KeyList keys(all_keys_, block_.KeysOf(query));
      block_.ComputeScores(query, keys, row, 1);
      block_.mapping.ForwardOne(candidates_.values, std::ssize(keys));
      size += FinishRow(query, keys, row, 1);
    }
    return size;
  }

  int64_t FinishRow(int64_t query, KeyList candidates, const T* p, int64_t stride) const {
    const KeyList keys = support_.Load(candidates, p, nullptr, stride);
    SumRows(support_.p, block_.v, keys, Result(query));
    saved_.SaveKeys(query, keys);
    return std::ssize(keys);
  }

  T* Result(int64_t query) const {
    return io_.out<T>(0) + (block_.first_row + query) * params_.value_width;
  }

  const AttentionParams& params_;
  const Buffers& io_;
  QueryBlock<T> block_;
  SavedSupport<T, int32_t> saved_;
  Candidates<T> candidates_;
  SupportList<T> support_;
  int32_t* all_keys_;
};

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
