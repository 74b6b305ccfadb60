// What the padding operators share. A *row* is all that a tensor holds for one step of one
// sequence. A *segment* is the rows of one sequence, in a tensor that joins several end to end.
#pragma once

#include "doppio/operators/checks.h"

namespace doppio::ops {

// Moves rows of any element type. Positions and counts are in rows.
class RowMover {
 public:
  RowMover(DType dtype, int64_t elements)
      : dtype_(dtype), elements_(elements), bytes_(elements * SizeOf(dtype)) {}

  void Copy(const void* source, int64_t from, void* target, int64_t to, int64_t count = 1) const;
  // Only floats get `value`. Other types get zeros, or empty strings.
  void Fill(void* target, int64_t to, int64_t count = 1, float value = 0) const;

  // The cost of `rows` for a parallel loop, whose body must not throw as a string's copy can.
  int64_t Work(int64_t rows) const { return dtype_ == DType::kString ? 0 : rows * elements_; }
  bool empty() const { return elements_ == 0; }

 private:
  DType dtype_;
  int64_t elements_;
  size_t bytes_;
};

// The input that holds the sequences' lengths. If a net leaves it out, there is one sequence.
struct LengthsInput {
  LengthsInput(const Specs& io, int index);

  int64_t At(const Buffers& io, int64_t i) const { return type.At(io.inputs[index], i); }
  void RequireAtMost(const Buffers& io, int64_t steps) const;

  // Returns where each segment starts, and then `rows`, in the scratch memory. Lengths are cut to
  // `longest`, and must then add up to `rows`. None may be below `shortest`.
  const int64_t* Offsets(const Buffers& io, int64_t rows, int64_t shortest = 0,
                         int64_t longest = std::numeric_limits<int64_t>::max()) const;
  size_t offset_bytes() const { return (count + 1) * sizeof(int64_t); }

  int index;
  bool present;
  int64_t count;
  IndexType type;
};

}  // namespace doppio::ops
