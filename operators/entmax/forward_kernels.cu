#include "doppio/operators/entmax/row_kernels.cuh"

namespace doppio::ops::cuda {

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
