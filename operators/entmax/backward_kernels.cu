#include "doppio/operators/cuda/map.cuh"
#include "doppio/operators/entmax/row_kernels.cuh"

namespace doppio::ops::cuda {

template <class T>
void BackwardKernels<T>::Run(const Queue& queue, RowFunction function, const RowJob& job) {
  LaunchRowKernel<RowFunction::kSparsemaxGradient, RowFunction::kLossAlphaGradient, T>(
      queue, function, job);
}

template <class T>
void BackwardKernels<T>::LossGradient(const Queue& queue, const RowJob& job) {
  const Divider classes(job.layout.length);
  const FaultSink faults = queue.faults;
  Map<T>(queue, job.layout.rows() * job.layout.length, [=] __device__(StretchOf<T> at) {
    const Pack<T> p = Read<T>(job.values, at);
    Divider::Result place = classes.Divide(at.index);
    int64_t label = -1;
    T dloss = 0;
    const Pack<T> dx = Pack<T>::Of([&](int e) -> T {
      if (e >= at.count) return 0;
      if (place.remainder == classes.divisor()) place = {place.quotient + 1, 0};
      if (e == 0 || place.remainder == 0) {
        label = LabelOf(job, place.quotient, faults);
        dloss = Read<T>(job.dloss, place.quotient);
      }
      const bool is_label = place.remainder++ == label;
      return label < 0 ? 0 : dloss * (is_label ? p[e] - 1 : p[e]);
    });
    Write(dx, job.results, at);
  });
}

template <class T>
void BackwardKernels<T>::Convert(const Queue& queue, int64_t count, StoredInput from,
                                 StoredOutput to) {
  Map<T>(queue, count, [=] __device__(StretchOf<T> at) { Write(Read<T>(from, at), to, at); });
}

template struct BackwardKernels<float>;
template struct BackwardKernels<double>;

}  // namespace doppio::ops::cuda
