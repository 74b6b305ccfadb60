// A scan or a sort of a whole array cuts it into *chunks*, each for one block of threads. One
// launch counts what each chunk holds, and in the next a block adds up the counts of those before
// its own.
#pragma once

#include <cstddef>

#include "doppio/kernels/cuda/indexer.h"

namespace doppio::ops::cuda {

class Chunks {
 public:
  static constexpr int64_t kMost = 256;

  // A chunk has at least `least` items, if there are that many.
  constexpr Chunks(int64_t items, int64_t least)
      : items_(items), size_(items > least * kMost ? CeilDiv(items, kMost) : least) {}

  constexpr int64_t count() const { return CeilDiv(items_, size_); }
  constexpr int64_t Begin(int64_t chunk) const { return chunk * size_; }
  constexpr int64_t End(int64_t chunk) const {
    return (chunk + 1) * size_ < items_ ? (chunk + 1) * size_ : items_;
  }

 private:
  int64_t items_;
  int64_t size_;
};

// What Scan in scan.cuh needs.
constexpr size_t kScanScratchBytes = Chunks::kMost * sizeof(uint64_t);

}  // namespace doppio::ops::cuda
