// A formula sees one element at a time, but memory is read and written 16 bytes at a time.
#include "doppio/operators/cuda/map.cuh"
#include "doppio/operators/reduce/fold.cuh"
#include "doppio/operators/toolkit/evaluate-inl.h"
#include "doppio/operators/toolkit/toolkit_kernels.h"

namespace doppio::ops::cuda {
namespace {

using Four = Pack<float>;

template <formula::Operand kKind, class At>
__device__ __forceinline__ Four Fetch(const At& at, const Arrays& io, int index, uint64_t key) {
  if constexpr (kKind == formula::kFull) {
    return at.Load(io.in(index));
  } else if constexpr (kKind == formula::kA) {
    return at.A(io.in(index));
  } else if constexpr (kKind == formula::kScalar) {
    return Four::Filled(*io.in(index));
  } else if constexpr (kKind == formula::kFlags) {
    return Each([](uint8_t flag) { return static_cast<float>(flag); },
                at.Load(io.in<uint8_t>(index)));
  } else if constexpr (kKind == formula::kRandom) {
    return Four::Of([&](int e) { return Fraction(Threefry(key, at.index + e).low); });
  } else if constexpr (std::is_same_v<At, TermSite<float>>) {
    return at.Small(io.in(index));
  } else {
    return at.B(io.in(index));
  }
}

template <class Result>
struct Results {
  Result of[kPackSize<float>];
};

template <class F, class... Packs>
__device__ __forceinline__ auto EvaluateEach(const F& f, const Packs&... operands) {
  Results<decltype(Evaluate(f, operands[0]...))> results;
#pragma unroll
  for (int e = 0; e < kPackSize<float>; ++e) results.of[e] = Evaluate(f, operands[e]...);
  return results;
}

template <class F, class At, size_t... kIndex>
__device__ __forceinline__ auto Compute(const F& f, const At& at, const Arrays& io, uint64_t key,
                                        std::index_sequence<kIndex...>) {
  return EvaluateEach(f, Fetch<F::kOperands[kIndex]>(at, io, kIndex, key)...);
}

__device__ __forceinline__ Four Packed(const Results<float>& results) {
  return Four::Of([&](int e) { return results.of[e]; });
}

__device__ __forceinline__ void Put(StretchOf<float> at, const Results<float>& results,
                                    const Arrays& io) {
  at.Store(Packed(results), io.out(0));
}

template <size_t kCount>
__device__ __forceinline__ void Put(StretchOf<float> at,
                                    const Results<std::array<float, kCount>>& results,
                                    const Arrays& io) {
#pragma unroll
  for (int i = 0; i < static_cast<int>(kCount); ++i) {
    if (io.out(i) != nullptr)
      at.Store(Four::Of([&](int e) { return results.of[e][i]; }), io.out(i));
  }
}

__device__ __forceinline__ void Put(StretchOf<float> at, const Results<Flagged>& results,
                                    const Arrays& io) {
  at.Store(Four::Of([&](int e) { return results.of[e].value; }), io.out(0));
  if (io.out<bool>(1) == nullptr) return;
  at.Store(Pack<bool, kPackSize<float>>::Of([&](int e) { return results.of[e].flag != 0; }),
           io.out<bool>(1));
}

template <class F>
struct Call {
  template <class At>
  __device__ __forceinline__ void operator()(const At& at) const {
    Put(at, Compute(f, at, io, key, OperandIndices<F>()), io);
  }

  __device__ __forceinline__ Four operator()(const TermSite<float>& at) const {
    return Packed(Compute(f, at, io, key, OperandIndices<F>()));
  }
  __device__ __forceinline__ bool AllZero() const requires Gated<F> {
    constexpr int kGate = F::kOperands.size();
    return *io.in(kGate) == 0;
  }

  F f;
  Arrays io;
  uint64_t key;
};

template <class F>
void MapTyped(const Queue& queue, const Call<F>& call, int64_t count, const Indexer& indexer) {
  if constexpr (F::kReadsA || F::kReadsB) {
    Map<float>(queue, count, indexer, call);
  } else {
    Map<float>(queue, count, call);
  }
}

}  // namespace

void MapFormula(const Queue& queue, const Formula& formula, int64_t count, const Indexer& indexer,
                const Arrays& io, uint64_t key) {
  std::visit(
      [&]<class F>(const F& f) {
        MapTyped(queue, Call<F>{f, io, key}, count, indexer);
      },
      formula);
}

void SumTerms(const Queue& queue, const Term& term, const FoldPlan& plan, double scale,
              const Arrays& io, std::byte* scratch) {
  std::visit(
      [&]<class F>(const F& f) {
        Reduce<SumOf<float>>(queue, plan, scale, io.out(0), scratch, Call<F>{f, io, 0});
      },
      term);
}

}  // namespace doppio::ops::cuda
