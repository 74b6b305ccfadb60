// Writes and reads a block's rows of the output Support, whose layout params.h gives.
#if defined(DOPPIO_ATTENTION_SAVED_SUPPORT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_ATTENTION_SAVED_SUPPORT_INL_H_
#undef DOPPIO_ATTENTION_SAVED_SUPPORT_INL_H_
#else
#define DOPPIO_ATTENTION_SAVED_SUPPORT_INL_H_
#endif

#include <bit>

#include "doppio/operators/attention/query_block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// `Int` is int32_t, or const int32_t for reading.
template <class T, class Int>
class SavedSupport {
 public:
  // With no `blob`, nothing is saved.
  SavedSupport(const QueryBlock<T>& block, Int* blob)
      : block_(block), capacity_(block.params.support_capacity), blob_(blob) {}

  // A list that is empty or too long is not saved.
  void SaveKeys(int64_t query, KeyList keys) const {
    if (blob_ == nullptr) return;
    Int* const row = Row(query);
    if (std::ssize(keys) > capacity_) keys = {};
    *row = keys.empty() ? AttentionParams::kNotListed : static_cast<int32_t>(keys.size());
    std::fill(std::ranges::copy(keys, row + 1).out, row + 1 + capacity_, 0);
  }

  // For a tile whose scores have all become probabilities.
  void SaveShifts(int64_t tile) const {
    if (blob_ == nullptr) return;
    std::array<T, kLanes<T>> shifts = {};
    if (HasShifts())
      StoreU(block_.mapping.ShiftsOf(block_.scores[tile], block_.keys), Tag<T>(), shifts.data());
    for (int64_t lane = 0; lane < block_.QueriesIn(tile); ++lane) {
      const int64_t query = tile * kLanes<T> + lane;
      SaveKeys(query, {});
      if (HasShifts()) Row(query)[1] = std::bit_cast<int32_t>(static_cast<float>(shifts[lane]));
    }
  }

  KeyList Keys(int64_t query) const {
    const Int* row = Row(query);
    return KeyList(row + 1, *row > 0 && *row <= capacity_ ? *row : 0);
  }

  // A list with a key that its query cannot see does not count, so no blob can lead outside K.
  bool ListsEveryQuery() const {
    for (int64_t query = 0; query < block_.count; ++query) {
      uint32_t last = 0;
      for (const int32_t key : Keys(query)) last = std::max(last, static_cast<uint32_t>(key));
      if (Keys(query).empty() || last >= block_.KeysOf(query)) return false;
    }
    return true;
  }

  Vec<T> Shifts(int64_t tile) const {
    std::array<T, kLanes<T>> shifts = {};
    for (int64_t lane = 0; HasShifts() && lane < block_.QueriesIn(tile); ++lane) {
      const Int* row = Row(tile * kLanes<T> + lane);
      if (*row == AttentionParams::kNotListed) shifts[lane] = std::bit_cast<float>(row[1]);
    }
    return LoadU(Tag<T>(), shifts.data());
  }

 private:
  bool HasShifts() const { return capacity_ > 0 && block_.mapping.takes_shift(); }
  Int* Row(int64_t query) const { return blob_ + (block_.first_row + query) * (1 + capacity_); }

  const QueryBlock<T>& block_;
  int64_t capacity_;
  Int* blob_;
};

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
