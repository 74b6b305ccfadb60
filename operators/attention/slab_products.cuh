// The dense products of a slab, one for each key head. They read and write only the rows that are
// not sparse, and only up to their extents, which also skips what `causal` hides.
#pragma once

#include "doppio/kernels/cuda/map.cuh"
#include "doppio/kernels/cuda/thread_group.cuh"
#include "doppio/operators/attention/attention_kernels.h"

namespace doppio::ops::cuda {

// What a product sums over. W is one of the slab's RowArrays, [rows, keys].
enum class SumOver : uint8_t {
  kWidth,  // W = A B^T, such as Q K^T.
  kKeys,   // C = W B, such as P V.
  kRows,   // C += W^T B, such as P^T dY.
};

template <class T>
struct Strided {
  T* first;
  int64_t head_stride;
  int64_t stride;
  int64_t inner_stride;

  constexpr T& operator()(int64_t head, int64_t i, int64_t inner) const {
    return first[head * head_stride + i * stride + inner * inner_stride];
  }
};

// c(i, j) = scale * the sum over d of a(i, d) * b(j, d), with i < m, j < n and d < depth.
template <class T>
struct SlabProduct {
  SumOver over;
  int64_t m;
  int64_t n;
  int64_t depth;
  Strided<const T> a;
  Strided<const T> b;
  Strided<T> c;
  T scale;

  int64_t heads;
  Strided<const int32_t> extents;
  const int32_t* any_dense;
  int64_t parts;
  T* partial_sums;  // [parts, heads, m, n]

  constexpr int64_t tiles() const {
    return heads * CeilDiv(m, kProductTile) * CeilDiv(n, kProductTile);
  }
  // Which rows are sparse is known only after the products that make W.
  constexpr bool is_skipped() const { return over != SumOver::kWidth && *any_dense == 0; }
  constexpr int64_t ExtentOf(int64_t head, int64_t row) const { return extents(head, row, 0); }

  // The rest of W holds leftovers, and counts as 0.
  constexpr bool HasA(int64_t head, int64_t i, int64_t d) const {
    if (over == SumOver::kWidth) return true;
    return over == SumOver::kKeys ? d < ExtentOf(head, i) : i < ExtentOf(head, d);
  }

  constexpr void Finish(int64_t head, int64_t i, int64_t j, T sum) const {
    if (over == SumOver::kRows) {
      c(head, i, j) += scale * sum;
    } else if (ExtentOf(head, i) > 0) {
      c(head, i, j) = scale * sum;
    }
  }
};

// A block's tile of a product, for one part of its sums. Each thread has 4 x 4 of the results.
template <class T>
class ProductTile {
 public:
  static constexpr size_t SharedBytes() { return 2 * sizeof(Panel); }

  __device__ __forceinline__ ProductTile(const SlabProduct<T>& product, int64_t index)
      : p_(product) {
    const auto next = [&](int64_t count) {
      const int64_t digit = index % count;
      index /= count;
      return digit;
    };
    j_ = next(CeilDiv(p_.n, kProductTile)) * kProductTile;
    i_ = next(CeilDiv(p_.m, kProductTile)) * kProductTile;
    head_ = next(p_.heads);
    part_ = index;
  }

  __device__ __forceinline__ void Run() const {
    const int64_t span = CeilDiv(p_.depth, p_.parts * kStep) * kStep;
    const int64_t begin = part_ * span;
    const int64_t end = NeededDepth(begin, std::min(begin + span, p_.depth));
    // Two levels of sums keep a long one accurate.
    Sums totals = {};
    for (int64_t first = begin; first < end; first += kTermsInSum) {
      const Sums sums = Multiply(first, std::min(first + kTermsInSum, end));
#pragma unroll
      for (int e = 0; e < kSide * kSide; ++e) totals[e] += sums[e];
    }
#pragma unroll
    for (int e = 0; e < kSide * kSide; ++e) {
      const int64_t i = i_ + ThreadInBlock() / kThreadsAcross + e / kSide * kThreadsAcross;
      const int64_t j = j_ + ThreadInBlock() % kThreadsAcross + e % kSide * kThreadsAcross;
      if (i >= p_.m || j >= p_.n) continue;
      if (p_.parts > 1) {
        p_.partial_sums[((part_ * p_.heads + head_) * p_.m + i) * p_.n + j] = totals[e];
      } else if (end > begin || p_.depth == 0) {
        p_.Finish(head_, i, j, totals[e]);
      }
    }
  }

 private:
  static constexpr int kSide = 4;
  static constexpr int kThreadsAcross = kProductTile / kSide;
  static constexpr int kStep = 16;
  static constexpr int kTermsInSum = 8 * kStep;
  static_assert(kThreadsAcross * kThreadsAcross == kBlockSize);
  static_assert(kThreadsAcross == kStep);

  using Sums = std::array<T, kSide * kSide>;
  // One term for each of the four rows or columns of a thread, which are kThreadsAcross apart.
  struct alignas(16) Quad {
    T elements[kSide];
  };
  // kStep terms of A or B. The padding spreads the banks.
  using Panel = Quad[kStep][kThreadsAcross + 1];

  // Where the tile's terms from `begin` to `end` stop being all zeros.
  __device__ __forceinline__ int64_t NeededDepth(int64_t begin, int64_t end) const {
    const bool over_rows = p_.over == SumOver::kRows;
    const int64_t last_row = over_rows ? end : std::min(i_ + kProductTile, p_.m);
    int64_t needed = 0;
    for (int64_t row = (over_rows ? begin : i_) + ThreadInBlock(); row < last_row;
         row += kBlockSize) {
      const int64_t extent = p_.ExtentOf(head_, row);
      if (p_.over == SumOver::kKeys) {
        needed = std::min(extent, end);
      } else if (extent > (over_rows ? i_ : j_)) {
        needed = over_rows ? row + 1 : end;
      }
    }
    return GroupReduce(needed, kBlockSize, [](int64_t a, int64_t b) { return std::max(a, b); });
  }

  // The Quad of a panel that this thread loads. Adjacent threads get adjacent memory.
  struct Place {
    __device__ __forceinline__ explicit Place(const Strided<const T>& operand)
        : i(operand.inner_stride == 1 ? ThreadInBlock() / kStep : ThreadInBlock() % kStep),
          d(operand.inner_stride == 1 ? ThreadInBlock() % kStep : ThreadInBlock() / kStep) {}

    int i;
    int d;
  };

  template <bool kA>
  __device__ __forceinline__ Quad Fetch(Place place, int64_t first, int64_t end) const {
    const int64_t d = first + place.d;
    Quad fetched;
#pragma unroll
    for (int e = 0; e < kSide; ++e) {
      const int64_t i = (kA ? i_ : j_) + place.i + e * kThreadsAcross;
      const bool exists = d < end && (kA ? i < p_.m && p_.HasA(head_, i, d) : i < p_.n);
      fetched.elements[e] = exists ? (kA ? p_.a : p_.b)(head_, i, d) : 0;
    }
    return fetched;
  }

  // The next panels are on their way while these are multiplied.
  __device__ __forceinline__ Sums Multiply(int64_t begin, int64_t end) const {
    Panel* const panels = SharedArray<Panel>();
    const Place in_a(p_.a);
    const Place in_b(p_.b);
    Sums sums = {};
    Quad next_a = Fetch<true>(in_a, begin, end);
    Quad next_b = Fetch<false>(in_b, begin, end);
    for (int64_t first = begin; first < end; first += kStep) {
      __syncthreads();
      panels[0][in_a.d][in_a.i] = next_a;
      panels[1][in_b.d][in_b.i] = next_b;
      __syncthreads();
      next_a = Fetch<true>(in_a, first + kStep, end);
      next_b = Fetch<false>(in_b, first + kStep, end);
#pragma unroll
      for (int d = 0; d < kStep; ++d) {
        const Quad a = panels[0][d][ThreadInBlock() / kThreadsAcross];
        const Quad b = panels[1][d][ThreadInBlock() % kThreadsAcross];
#pragma unroll
        for (int e = 0; e < kSide * kSide; ++e)
          sums[e] += a.elements[e / kSide] * b.elements[e % kSide];
      }
    }
    return sums;
  }

  const SlabProduct<T>& p_;
  int64_t i_;
  int64_t j_;
  int64_t head_;
  int64_t part_;
};

template <class T>
__global__ void __launch_bounds__(kBlockSize, sizeof(T) == 4 ? kMinBlocksPerSm : 1)
    SlabProductKernel(const __grid_constant__ SlabProduct<T> product) {
  if (product.is_skipped()) return;
  for (int64_t i = blockIdx.x; i < product.tiles() * product.parts; i += gridDim.x)
    ProductTile<T>(product, i).Run();
}

// Launches the products of a job's slab. Tensors are passed whole, with their `width`.
template <class T>
class SlabProducts {
 public:
  SlabProducts(const Queue& queue, const AttentionJob<T>& job)
      : queue_(queue), job_(job), rows_(job.slab.rows_per_key_head) {}

  // to = scale * of_rows * of_keys^T
  void OverWidth(const T* of_rows, const T* of_keys, int64_t width, T scale, RowArray to) const {
    Run({SumOver::kWidth, rows_, job_.keys, width, OfRows(of_rows, width), OfKeys(of_keys, width),
         Array<T>(to), scale});
  }

  // of_rows = scale * weights * of_keys
  void OverKeys(RowArray weights, const T* of_keys, int64_t width, T scale, T* of_rows) const {
    Run({SumOver::kKeys, rows_, width, job_.keys, Array<const T>(weights),
         Transposed(OfKeys(of_keys, width)), OfRows(of_rows, width), scale});
  }

  // of_keys += scale * weights^T * of_rows
  void OverRows(RowArray weights, const T* of_rows, int64_t width, T scale, T* of_keys) const {
    Run({SumOver::kRows, job_.keys, width, rows_, Transposed(Array<const T>(weights)),
         Transposed(OfRows(of_rows, width)), OfKeys(of_keys, width), scale});
  }

  // Public only because nvcc requires that of a function that has a device lambda.
  void Run(SlabProduct<T> p) const {
    p.heads = job_.slab.key_heads;
    p.extents = {job_.extents, rows_, 1, 0};
    p.any_dense = job_.any_dense;
    p.partial_sums = job_.partial_sums;
    if (p.tiles() == 0) return;
    p.parts =
        std::max<int64_t>(std::min(kMostPartialTiles / p.tiles(), p.depth / kFewestTermsInPart), 1);
    Launch(queue_, {p.tiles() * p.parts, kBlockSize, ProductTile<T>::SharedBytes()},
           SlabProductKernel<T>, p);
    if (p.parts == 1) return;
    const int64_t results = p.heads * p.m * p.n;
    ForEach(queue_, results, [=] __device__(int64_t at) {
      if (p.is_skipped()) return;
      T sum = 0;
      for (int64_t part = 0; part < p.parts; ++part) sum += p.partial_sums[part * results + at];
      p.Finish(at / p.n / p.m, at / p.n % p.m, at % p.n, sum);
    });
  }

 private:
  template <class U>
  Strided<U> Array(RowArray array) const {
    return {job_.arrays + array * job_.keys, rows_ * job_.row_stride, job_.row_stride, 1};
  }
  template <class U>
  Strided<U> OfRows(U* tensor, int64_t width) const {
    return {tensor + job_.slab.first_row * width, rows_ * width, width, 1};
  }
  template <class U>
  Strided<U> OfKeys(U* tensor, int64_t width) const {
    return {tensor + job_.slab.first_key_head * job_.keys * width, job_.keys * width, width, 1};
  }
  static Strided<const T> Transposed(Strided<const T> x) {
    return {x.first, x.head_stride, x.inner_stride, x.stride};
  }

  const Queue& queue_;
  const AttentionJob<T>& job_;
  int64_t rows_;
};

}  // namespace doppio::ops::cuda
