// The steps that gemm/integer.h lists after the products, for blocks of sums that are in the cache.
#pragma once

#include "doppio/kernels/gemm/integer.h"

namespace doppio::ops {

// What the epilogue needs for up to kMaxNr columns.
struct alignas(64) ColumnTerms {
  // The bias, less what A's zero point has added to the sum.
  std::array<int32_t, kMaxNr> offsets;
  std::array<int32_t, kMaxNr> zero_points;
  std::array<float, kMaxNr> scales;
  std::array<float, kMaxNr> shifts;
  int64_t count;
  bool has_zero_points;
};

// Sums of A * B, with kMaxNr from row to row, and where they go.
struct SumRows {
  const int32_t* sums;
  int64_t count;
  // In elements of C.
  int64_t first;
  int64_t stride;
  int64_t ahead = 0;  // From each row to one that is stored soon, and is prefetched.
};

class IntegerEpilogue {
 public:
  // Throws for a result whose scale is not a positive number.
  explicit IntegerEpilogue(const Requantization& how);

  Quantization QuantizationOfA(const Buffers& io) const;
  uint8_t ZeroPointOfA(const Buffers& io) const { return QuantizationOfA(io).zero_point; }

  // For `count` columns from `column` on, whose panels start at `panels`. The sums are of A less
  // `a_center`.
  ColumnTerms TermsOf(const Buffers& io, const std::byte* panels, int64_t panel_bytes,
                      int64_t column, int64_t count, int32_t a_center = 0) const;

  // Takes out of the sums what B's zero points have added: each that many times its row of A.
  static void SubtractZeroPoints(const ColumnTerms& terms, const IntegerBlock& block,
                                 int64_t depth);

  // B's zero points must have been taken out of the sums.
  void Store(const Buffers& io, const ColumnTerms& terms, const SumRows& rows) const {
    store_(*this, io, terms, rows);
  }

  using StoreFunction = void (*)(const IntegerEpilogue&, const Buffers&, const ColumnTerms&,
                                 const SumRows&);

  Requantization how;
  Clamp rounded_steps;
  // These count in steps of a uint8 C.
  float rounded_scale = 1;
  Quantization residual;
  Clamp clamp;

 private:
  float factor_ =
      1;  // For the scales and the shifts, so that they count in the first steps needed.
  StoreFunction store_;
};

}  // namespace doppio::ops
