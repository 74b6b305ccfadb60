// Compiles a family's formulas and loop bodies into CUDA kernels. Its formulas.cu includes this
// last. A formula sees one element at a time, but memory is read and written 16 bytes at a time.
#pragma once

#include "doppio/kernels/cuda/map.cuh"
#include "doppio/kernels/formula/compiled.h"
#include "doppio/kernels/formula/evaluate-inl.h"
#include "doppio/kernels/reduce/fold.cuh"
#include "doppio/kernels/simd/threefry-inl.h"

namespace doppio::ops::cuda {

using FourFloats = Pack<float>;

template <formula::Operand kKind, class At>
__device__ __forceinline__ FourFloats Fetch(const At& at, const Arrays& io, int index,
                                            uint64_t key) {
  if constexpr (kKind == formula::kFull) {
    return at.Load(io.in(index));
  } else if constexpr (kKind == formula::kA) {
    return at.A(io.in(index));
  } else if constexpr (kKind == formula::kScalar) {
    return FourFloats::Filled(*io.in(index));
  } else if constexpr (kKind == formula::kFlags) {
    return MapPack([](uint8_t flag) { return static_cast<float>(flag); },
                   at.Load(io.in<uint8_t>(index)));
  } else if constexpr (kKind == formula::kRandom) {
    return FourFloats::Of([&](int e) { return UnitFloat(Threefry(key, at.index + e).low); });
  } else if constexpr (std::is_same_v<At, TermRange<float>>) {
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

__device__ __forceinline__ FourFloats Packed(const Results<float>& results) {
  return FourFloats::Of([&](int e) { return results.of[e]; });
}

__device__ __forceinline__ void Put(PackRange<float> at, const Results<float>& results,
                                    const Arrays& io) {
  at.Store(Packed(results), io.out(0));
}

template <size_t kCount>
__device__ __forceinline__ void Put(PackRange<float> at,
                                    const Results<std::array<float, kCount>>& results,
                                    const Arrays& io) {
#pragma unroll
  for (int i = 0; i < static_cast<int>(kCount); ++i) {
    if (io.out(i) != nullptr)
      at.Store(FourFloats::Of([&](int e) { return results.of[e][i]; }), io.out(i));
  }
}

__device__ __forceinline__ void Put(PackRange<float> at, const Results<Flagged>& results,
                                    const Arrays& io) {
  at.Store(FourFloats::Of([&](int e) { return results.of[e].value; }), io.out(0));
  if (io.out<bool>(1) == nullptr) return;
  at.Store(Pack<bool, kPackSize<float>>::Of([&](int e) { return results.of[e].flag != 0; }),
           io.out<bool>(1));
}

template <class F>
struct FormulaCall {
  template <class At>
  __device__ __forceinline__ void operator()(const At& at) const {
    Put(at, Compute(f, at, io, key, typename F::Indices()), io);
  }

  __device__ __forceinline__ FourFloats operator()(const TermRange<float>& at) const {
    return Packed(Compute(f, at, io, key, typename F::Indices()));
  }
  __device__ __forceinline__ bool AllZero() const requires formula::Gated<F> {
    constexpr int kGate = F::kOperands.size();
    return *io.in(kGate) == 0;
  }

  F f;
  Arrays io;
  uint64_t key;
};

template <class Body>
struct LoopCall {
  __device__ __forceinline__ void operator()(int64_t i) const {
    if constexpr (kChecksIndices<Body>) {
      if (const IndexCheck check = body(io, i); check.bad) ReportFault(faults, i, check.value);
    } else {
      body(io, i);
    }
  }

  Body body;
  Arrays io;
  FaultSink faults;
};

template <class F>
void LaunchMap(const void* f, const Queue& queue, const Arrays& io, int64_t count,
               const Indexer& indexer, uint64_t key) {
  const FormulaCall<F> call = {*static_cast<const F*>(f), io, key};
  if constexpr (F::kReadsA || F::kReadsB) {
    Map<float>(queue, count, indexer, call);
  } else {
    Map<float>(queue, count, call);
  }
}

template <class F>
void LaunchSum(const void* f, const Queue& queue, const Arrays& io, const FoldGrid& grid,
               double scale, std::byte* scratch) {
  Reduce<SumOf<float>>(queue, grid, scale, io.out(0), scratch,
                       FormulaCall<F>{*static_cast<const F*>(f), io, 0});
}

template <class Body>
void LaunchLoop(const void* body, const Queue& queue, const Arrays& io, int64_t count) {
  ForEach(queue, count, LoopCall<Body>{*static_cast<const Body*>(body), io, queue.faults});
}

template <class... M, class... S, class... L>
const CudaFormulas& Compile(List<M...>, List<S...>, List<L...>) {
  static const auto* const compiled = new CudaFormulas{{{typeid(M), &LaunchMap<M>}...},
                                                       {{typeid(S), &LaunchSum<S>}...},
                                                       {{typeid(L), &LaunchLoop<L>}...}};
  return *compiled;
}

}  // namespace doppio::ops::cuda
