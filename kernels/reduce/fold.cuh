// A reduction along any axes. Its terms come from a function, which may also store.
#pragma once

#include "doppio/kernels/cuda/pack.cuh"
#include "doppio/kernels/cuda/thread_group.cuh"
#include "doppio/kernels/reduce/fold_grid.h"
#include "doppio/kernels/simd/folds.h"
#include "doppio/kernels/simd/one_lane.cuh"

namespace doppio::ops::cuda {

// A range of the full tensor, and the matching elements of one that is shaped like the result.
template <class T>
struct TermRange : PackRange<T> {
  __device__ __forceinline__ Pack<T> Small(const T* array) const {
    return repeated ? Pack<T>::Filled(array[result])
                    : PackRange<T>{result, this->count}.Load(array);
  }

  int64_t result;
  bool repeated;
};

template <class T>
struct Elements {
  __device__ __forceinline__ Pack<T> operator()(const TermRange<T>& at) const { return at.Load(x); }
  const T* x;
};

// A term of a sum whose AllZero() tells when there is nothing to add.
template <class Term>
concept KnowsZeros = requires {
  &Term::AllZero;
};

// One for each element of a pack.
template <class Fold>
using Totals = std::array<typename Fold::Total, kPackSize<typename Fold::Element>>;

template <class Fold>
__device__ __forceinline__ Totals<Fold> NoTotals() {
  Totals<Fold> totals;
#pragma unroll
  for (size_t e = 0; e < totals.size(); ++e) totals[e] = Fold::kIdentity;
  return totals;
}

// Over every `stride`th load of a unit, from `load` on.
template <class Fold, class Term, class T = typename Fold::Element>
__device__ __forceinline__ Totals<Fold> FoldLoads(const FoldPass& pass,
                                                  const Indexer::Offsets& unit, int64_t load,
                                                  int64_t stride, const Term& term) {
  constexpr int kInFlight = 4;
  Totals<Fold> totals = NoTotals<Fold>();
  if constexpr (KnowsZeros<Term>) {
    if (term.AllZero()) return totals;
  }
  for (; load < pass.loads; load += kInFlight * stride) {
    Pack<T> terms[kInFlight] = {};
    int counts[kInFlight] = {};
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      if (load + k * stride >= pass.loads) continue;
      const Indexer::Offsets place = pass.reduced.At(load + k * stride);
      const int64_t column = (pass.inner_reduced ? place.column : unit.column) * kPackSize<T>;
      const auto range = PackRange<T>::From(unit.a + place.a, pass.inner_size - column);
      terms[k] = term(TermRange<T>{range, unit.b, pass.inner_reduced});
      counts[k] = range.count;
    }
#pragma unroll
    for (int e = 0; e < kPackSize<T>; ++e) {
      T few = Fold::kIdentity;  // Most GPUs are slow at float64, so a few terms are added first.
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        if (e >= counts[k]) continue;
        if constexpr (std::is_same_v<Fold, SumOf<T>>) {
          few = Add(few, terms[k][e]);
        } else {
          few = Fold::Merge(few, terms[k][e]);
        }
      }
      totals[e] = Fold::Merge(totals[e], few);
    }
  }
  return totals;
}

// Lane 0 ends up with the totals of all the lanes of its slot, which lie `slots` threads apart.
template <class Fold>
__device__ __forceinline__ void FoldDownColumns(const FoldPass& pass, int lane,
                                                Totals<Fold>& totals) {
  Totals<Fold>* const own = SharedArray<Totals<Fold>>() + ThreadInBlock();
  for (int left = pass.lanes; left > 1; left = (left + 1) / 2) {
    const int half = (left + 1) / 2;
    if (lane >= half && lane < left) *own = totals;
    __syncthreads();
    if (lane + half >= left) continue;
#pragma unroll
    for (size_t e = 0; e < totals.size(); ++e) {
      totals[e] = Fold::Merge(totals[e], own[half * pass.slots][e]);
    }
  }
  __syncthreads();  // Before the block's next units write here.
}

template <class Out, class Total>
__device__ __forceinline__ Out Scaled(Total total, double scale) {
  if constexpr (std::is_floating_point_v<Total>) {
    return static_cast<Out>(total * scale);
  } else {
    return static_cast<Out>(scale < 0 ? Neg(total) : total);
  }
}

template <class Fold, class Term, class Out>
__global__ void __launch_bounds__(kBlockSize, kMinBlocksPerSm)
    FoldKernel(const __grid_constant__ FoldPass pass, const __grid_constant__ Term term,
               double scale, Out* results, typename Fold::Total* partial) {
  using Total = typename Fold::Total;
  constexpr int kSize = kPackSize<typename Fold::Element>;
  const int lane = pass.inner_reduced ? ThreadInBlock() % pass.lanes : ThreadInBlock() / pass.slots;
  const int slot = pass.inner_reduced ? ThreadInBlock() / pass.lanes : ThreadInBlock() % pass.slots;
  const int64_t split = blockIdx.y;
  for (int64_t first = int64_t{blockIdx.x} * pass.slots; first < pass.units;
       first += int64_t{gridDim.x} * pass.slots) {
    const bool has_unit = first + slot < pass.units;
    const Indexer::Offsets unit = pass.kept.At(has_unit ? first + slot : 0);
    Totals<Fold> totals =
        FoldLoads<Fold>(pass, unit, has_unit ? split * pass.lanes + lane : pass.loads,
                        pass.splits * pass.lanes, term);
    if (pass.inner_reduced) {
#pragma unroll
      for (int e = 1; e < kSize; ++e) totals[0] = Fold::Merge(totals[0], totals[e]);
      totals[0] =
          GroupReduce(totals[0], pass.lanes, [](Total a, Total b) { return Fold::Merge(a, b); });
    } else {
      FoldDownColumns<Fold>(pass, lane, totals);
    }
    if (!has_unit || lane > 0) continue;
    const int64_t count = pass.inner_reduced ? 1 : pass.inner_size - unit.column * kSize;
#pragma unroll
    for (int e = 0; e < kSize; ++e) {
      if (e >= count) continue;
      if (pass.splits > 1) {
        partial[split * pass.results + unit.b + e] = totals[e];
      } else {
        results[unit.b + e] = Scaled<Out>(totals[e], scale);
      }
    }
  }
}

template <class Fold, class Term, class Out>
void LaunchFoldPass(const Queue& queue, const FoldPass& pass, const Term& term, double scale,
                    Out* results, typename Fold::Total* partial) {
  const int threads = pass.lanes * pass.slots;
  const Grid launch = {CeilDiv(pass.units, pass.slots), threads,
                       pass.inner_reduced ? 0 : threads * sizeof(Totals<Fold>),
                       static_cast<int>(pass.splits)};
  Launch(queue, launch, FoldKernel<Fold, Term, Out>, pass, term, scale, results, partial);
}

// results = `scale` times the fold of `term(TermRange)`, which is called once for each element.
template <class Fold, class Term, class T>
void Reduce(const Queue& queue, const FoldGrid& grid, double scale, T* results, std::byte* scratch,
            const Term& term) {
  using Total = typename Fold::Total;
  using FoldOfTotals = std::conditional_t<std::is_same_v<Fold, SumOf<T>>, SumOf<Total>, Fold>;
  auto* const partial = reinterpret_cast<Total*>(scratch);
  LaunchFoldPass<Fold>(queue, grid.first, term, scale, results, partial);
  if (grid.first.splits == 1) return;
  LaunchFoldPass<FoldOfTotals>(queue, grid.second, Elements<Total>{partial}, scale, results,
                               partial);
}

}  // namespace doppio::ops::cuda
