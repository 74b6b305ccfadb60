// Internal: hash tables that number their keys from 1, in the order in which they were added.
#pragma once

#include <span>
#include <vector>

#include "doppio/base/name_map.h"
#include "doppio/runtime/tensor/memory.h"

namespace doppio::internal {

// Keys and ids lie side by side in one array, so a lookup touches one cache line.
class NumberIds {
 public:
  std::span<const int64_t> keys() const { return keys_; }

  // 0 for an unknown key.
  int64_t Find(int64_t key) const { return slots_[PositionOf(key)].id; }
  void Prefetch(int64_t key) const { __builtin_prefetch(&slots_[Home(key)]); }

  // The key must be new. Returns its id.
  int64_t Add(int64_t key) {
    if (2 * keys_.size() == slots_.size()) Grow();
    keys_.push_back(key);
    return (slots_[PositionOf(key)] = {key, std::ssize(keys_)}).id;
  }

 private:
  struct Slot {
    int64_t key = 0;
    int64_t id = 0;
  };

  // Fibonacci hashing, which spreads evenly spaced keys evenly.
  size_t Home(int64_t key) const {
    return static_cast<uint64_t>(key) * 0x9e3779b97f4a7c15 >> shift_;
  }

  // Of the key, or of the empty slot that would take it.
  size_t PositionOf(int64_t key) const {
    size_t position = Home(key);
    while (slots_[position].key != key && slots_[position].id != 0)
      position = (position + 1) & (slots_.size() - 1);
    return position;
  }

  void Grow() {
    RequireWithinMemoryCap(2 * slots_.size() * sizeof(Slot));
    slots_ = std::vector<Slot>(2 * slots_.size());
    --shift_;
    for (int64_t id = 0; const int64_t key : keys_) slots_[PositionOf(key)] = {key, ++id};
  }

  std::vector<int64_t> keys_;
  std::vector<Slot> slots_ = std::vector<Slot>(16);  // A power of two, and at most half full.
  int shift_ = 60;                                   // Leaves the bits of a position.
};

class StringIds {
 public:
  const NameSet<>& keys() const { return keys_; }

  int64_t Find(const std::string& key) const {
    const auto found = keys_.find(key);
    return found == keys_.end() ? 0 : found - keys_.begin() + 1;
  }
  static void Prefetch(const std::string&) {}

  int64_t Add(const std::string& key) {
    RequireWithinMemoryCap(keys_.size() * sizeof(std::string));
    keys_.insert(key);
    return std::ssize(keys_);
  }

 private:
  NameSet<> keys_;
};

}  // namespace doppio::internal
