#include "doppio/kernels/cuda/map.cuh"
#include "doppio/kernels/reduce/fold.cuh"
#include "doppio/kernels/reduce/reduce_kernels.h"

namespace doppio::ops::cuda {

template <class Fold, class T>
void FoldKernels<Fold, T>::Run(const Queue& queue, const FoldGrid& grid, double scale, const T* x,
                               T* y, std::byte* scratch) {
  Reduce<Fold>(queue, grid, scale, y, scratch, Elements<T>{x});
}

template <class T>
void ReduceGradientKernels<T>::Spread(const Queue& queue, int64_t count, const Indexer& indexer,
                                      T scale, const T* dy, T* dx) {
  Map<T>(queue, count, indexer, [=] __device__(const BroadcastRange<T>& at) {
    at.Store(MapPack([=](T value) { return value * scale; }, at.B(dy)), dx);
  });
}

template <class T>
void ReduceGradientKernels<T>::Select(const Queue& queue, int64_t count, const Indexer& indexer,
                                      const T* dy, const T* x, const T* y, T* dx) {
  Map<T>(queue, count, indexer, [=] __device__(const BroadcastRange<T>& at) {
    const auto select = [](T own, T extreme, T gradient) { return own == extreme ? gradient : 0; };
    at.Store(MapPack(select, at.Load(x), at.B(y), at.B(dy)), dx);
  });
}

template struct FoldKernels<SumOf<float>>;
template struct FoldKernels<MinMaxOf<float, true>>;
template struct FoldKernels<MinMaxOf<float, false>>;
template struct FoldKernels<SumOf<double>>;
template struct FoldKernels<MinMaxOf<double, true>>;
template struct FoldKernels<MinMaxOf<double, false>>;
template struct FoldKernels<SumOf<int32_t>>;
template struct FoldKernels<MinMaxOf<int32_t, true>>;
template struct FoldKernels<MinMaxOf<int32_t, false>>;
template struct FoldKernels<SumOf<int64_t>>;
template struct FoldKernels<MinMaxOf<int64_t, true>>;
template struct FoldKernels<MinMaxOf<int64_t, false>>;
template struct ReduceGradientKernels<float>;
template struct ReduceGradientKernels<double>;

}  // namespace doppio::ops::cuda
