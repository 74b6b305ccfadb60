// Attention's dense matrix products. They do not use kernels/gemm, because they also run in
// float64, read K and V where they lie, and take and give matrices with one query in each lane.
#if defined(DOPPIO_ATTENTION_DENSE_PRODUCTS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_ATTENTION_DENSE_PRODUCTS_INL_H_
#undef DOPPIO_ATTENTION_DENSE_PRODUCTS_INL_H_
#else
#define DOPPIO_ATTENTION_DENSE_PRODUCTS_INL_H_
#endif

#include "doppio/kernels/simd/vectors-inl.h"
#include "doppio/runtime/cpu/threads.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// C = A * B or C += A * B. Each element of A is broadcast, and multiplies a row of B's vectors.
template <class T>
struct DenseProduct {
  // A row comes in runs of `run_length` elements.
  struct Scalars {
    const T* first;
    int64_t row_stride;
    int64_t step;
    int64_t run_length = std::numeric_limits<int64_t>::max();
    int64_t run_stride = 0;
  };
  struct Vectors {
    T* first;
    int64_t row_stride;
    int64_t vector_stride = kLanes<T>;
  };

  int64_t rows;
  int64_t depth;
  // B has whole vectors, but C may end within its last one.
  int64_t columns;
  Scalars a;
  Vectors b;
  Vectors c;
  bool accumulate = false;
};

// The sums take 24 of 32 registers, or 12 of 16.
constexpr int64_t kProductRows = 6;
constexpr int64_t kProductVectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;

template <int64_t kVectors, class T>
HWY_NOINLINE HWY_FLATTEN void MultiplyInRegisters(const DenseProduct<T>& p, int64_t row,
                                                  int64_t vector) {
  Vec<T> sums[kProductRows][kVectors];
  const auto for_each_sum = [&](const auto& body) HWY_ATTR {
    DOPPIO_UNROLL
    for (int64_t i = 0; i < kProductRows; ++i) {
      DOPPIO_UNROLL
      for (int64_t j = 0; j < kVectors; ++j) body(sums[i][j], i, j);
    }
  };
  for_each_sum([](Vec<T>& sum, int64_t, int64_t) HWY_ATTR { sum = Splat<T>(0); });

  // Rows past the end repeat the last one, and are not stored.
  const int64_t rows = p.rows - row;
  std::array<const T*, kProductRows> a;
  DOPPIO_UNROLL
  for (int64_t i = 0; i < kProductRows; ++i)
    a[i] = p.a.first + (row + std::min(i, rows - 1)) * p.a.row_stride;
  const auto [b_first, b_step, b_stride] = p.b;
  const T* b = b_first + vector * b_stride;
  for (int64_t left = p.depth, run = 0; left > 0; left -= p.a.run_length, run += p.a.run_stride) {
    const T* const end = b + std::min(left, p.a.run_length) * b_step;
    for (int64_t at = run, step = p.a.step; b != end; b += b_step, at += step) {
      for_each_sum([&, stride = b_stride](Vec<T>& sum, int64_t i, int64_t j) HWY_ATTR {
        sum = MulAdd(Splat(a[i][at]), LoadU(Tag<T>(), b + j * stride), sum);
      });
    }
  }

  const auto store = [&, c = p.c, accumulate = p.accumulate](auto last_lanes) HWY_ATTR {
    for_each_sum([&](const Vec<T>& sum, int64_t i, int64_t j) HWY_ATTR {
      if (i >= rows) return;
      T* to = c.first + (row + i) * c.row_stride + (vector + j) * c.vector_stride;
      const auto write = [&](auto lanes)
                             HWY_ATTR { lanes.Store(accumulate ? sum + lanes.Load(to) : sum, to); };
      j + 1 < kVectors ? write(FullLanes<T>{0}) : write(last_lanes);
    });
  };
  const int64_t last = p.columns - (vector + kVectors - 1) * kLanes<T>;
  last >= kLanes<T> ? store(FullLanes<T>{0}) : store(PartialLanes<T>{0, last});
}

template <class T>
HWY_NOINLINE void Multiply(const DenseProduct<T>& p) {
  const int64_t vectors = internal::CeilDiv(p.columns, kLanes<T>);
  for (int64_t row = 0; row < p.rows; row += kProductRows) {
    for (int64_t vector = 0; vector < vectors;) {
      // Five vectors are 3 + 2, since one alone has too few sums to hide their latency.
      const int64_t left = vectors - vector;
      const int64_t count = internal::CeilDiv(left, internal::CeilDiv(left, kProductVectors));
      if (count == 1) MultiplyInRegisters<1>(p, row, vector);
      if (count == 2) MultiplyInRegisters<2>(p, row, vector);
      if constexpr (kProductVectors == 4) {
        if (count == 3) MultiplyInRegisters<3>(p, row, vector);
        if (count == 4) MultiplyInRegisters<4>(p, row, vector);
      }
      vector += count;
    }
  }
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
