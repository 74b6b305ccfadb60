// A reduction along any axes. Its terms come from a function, which may also store.
#pragma once

#include "doppio/operators/cuda/one_lane.cuh"
#include "doppio/operators/cuda/pack.cuh"
#include "doppio/operators/cuda/team.cuh"
#include "doppio/operators/reduce/fold_plan.h"
#include "doppio/operators/reduce/folds.h"

namespace doppio::ops::cuda {

// A stretch of the full tensor, and the matching elements of one that is shaped like the result.
template <class T>
struct TermSite : StretchOf<T> {
  __device__ __forceinline__ Pack<T> Small(const T* array) const {
    return repeated ? Pack<T>::Filled(array[result])
                    : StretchOf<T>{result, this->count}.Load(array);
  }

  int64_t result;
  bool repeated;
};

template <class T>
struct Elements {
  __device__ __forceinline__ Pack<T> operator()(const TermSite<T>& at) const { return at.Load(x); }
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

// Over every `stride`th step of a unit, from `step` on.
template <class Fold, class Term, class T = typename Fold::Element>
__device__ __forceinline__ Totals<Fold> FoldSteps(const FoldPass& pass, const Indexer::Place& unit,
                                                  int64_t step, int64_t stride, const Term& term) {
  constexpr int kInFlight = 4;
  Totals<Fold> totals = NoTotals<Fold>();
  if constexpr (KnowsZeros<Term>) {
    if (term.AllZero()) return totals;
  }
  for (; step < pass.steps; step += kInFlight * stride) {
    Pack<T> terms[kInFlight] = {};
    int counts[kInFlight] = {};
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      if (step + k * stride >= pass.steps) continue;
      const Indexer::Place place = pass.reduced.At(step + k * stride);
      const int64_t column = (pass.inner_reduced ? place.column : unit.column) * kPackSize<T>;
      const auto stretch = StretchOf<T>::From(unit.a + place.a, pass.inner_size - column);
      terms[k] = term(TermSite<T>{stretch, unit.b, pass.inner_reduced});
      counts[k] = stretch.count;
    }
#pragma unroll
    for (int e = 0; e < kPackSize<T>; ++e) {
      T few = Fold::kIdentity;  // Most GPUs are slow at float64, so a sum gets there in batches.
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
__global__ void __launch_bounds__(kBlockSize, kFewBlocks)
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
    const Indexer::Place unit = pass.kept.At(has_unit ? first + slot : 0);
    Totals<Fold> totals =
        FoldSteps<Fold>(pass, unit, has_unit ? split * pass.lanes + lane : pass.steps,
                        pass.splits * pass.lanes, term);
    if (pass.inner_reduced) {
#pragma unroll
      for (int e = 1; e < kSize; ++e) totals[0] = Fold::Merge(totals[0], totals[e]);
      totals[0] =
          FoldTeam(totals[0], pass.lanes, [](Total a, Total b) { return Fold::Merge(a, b); });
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
  const Grid grid = {CeilDiv(pass.units, pass.slots), threads,
                     pass.inner_reduced ? 0 : threads * sizeof(Totals<Fold>),
                     static_cast<int>(pass.splits)};
  Launch(queue, grid, FoldKernel<Fold, Term, Out>, pass, term, scale, results, partial);
}

// results = `scale` times the fold of `term(TermSite)`, which is called once for each element.
template <class Fold, class Term, class T>
void Reduce(const Queue& queue, const FoldPlan& plan, double scale, T* results, std::byte* scratch,
            const Term& term) {
  using Total = typename Fold::Total;
  using FoldOfTotals = std::conditional_t<std::is_same_v<Fold, SumOf<T>>, SumOf<Total>, Fold>;
  auto* const partial = reinterpret_cast<Total*>(scratch);
  LaunchFoldPass<Fold>(queue, plan.first, term, scale, results, partial);
  if (plan.first.splits == 1) return;
  LaunchFoldPass<FoldOfTotals>(queue, plan.second, Elements<Total>{partial}, scale, results,
                               partial);
}

}  // namespace doppio::ops::cuda
