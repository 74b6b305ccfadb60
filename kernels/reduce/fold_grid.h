// How a reduction is divided among a GPU's threads. It follows from the shapes alone, so results
// are repeatable.
#pragma once

#include <cstddef>

#include "doppio/kernels/cuda/indexer.h"

namespace doppio {
class Shape;
}

namespace doppio::ops::cuda {

// A *pack* is 16 bytes of the innermost axis. A *unit* is what a group of threads computes: one
// result if that axis is reduced, and a pack of results if it is kept. It takes one *load* of a
// pack after another.
struct FoldPass {
  Indexer kept;     // From a unit to its first term (a) and its first result (b).
  Indexer reduced;  // From a load to the distance from there.
  int64_t units;
  int64_t loads;
  int64_t results;
  int64_t inner_size;  // In elements.
  bool inner_reduced;
  int lanes;       // The threads that share a unit.
  int slots;       // The units of a block.
  int64_t splits;  // The blocks that share those.
};

struct FoldGrid {
  // `from` must have elements. A pack has `pack_size` of them, and a total takes `total_bytes`.
  FoldGrid(const Shape& from, const Shape& to, int pack_size, size_t total_bytes);

  const char* pattern() const { return first.inner_reduced ? "rows" : "columns"; }

  FoldPass first;
  // Folds the totals that the splits of the first pass leave in scratch memory, if it has several.
  FoldPass second = {};
  size_t scratch_bytes = 0;
};

}  // namespace doppio::ops::cuda
