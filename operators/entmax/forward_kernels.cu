#include "doppio/operators/cuda/map.cuh"
#include "doppio/operators/entmax/row_kernels.cuh"

namespace doppio::ops::cuda {

void ToFloat64(const Queue& queue, int64_t count, StoredInput from, double* to) {
  ForEach(queue, count, [=] __device__(int64_t i) { to[i] = Read<float>(from, i); });
}

void FromFloat64(const Queue& queue, int64_t count, const double* from, StoredOutput to) {
  ForEach(queue, count, [=] __device__(int64_t i) { Write(static_cast<float>(from[i]), to, i); });
}

template <class T>
size_t ForwardKernels<T>::SpillBytes(int64_t length) {
  return LongRows<T>::SpillBytes(length);
}

template <class T>
void ForwardKernels<T>::Run(const Queue& queue, RowFunction function, const RowJob& job) {
  LaunchRowKernel<RowFunction::kSparsemax, RowFunction::kBudget, T>(queue, function, job);
}

template struct ForwardKernels<float>;
template struct ForwardKernels<double>;

}  // namespace doppio::ops::cuda
