#include "doppio/kernels/cuda/host.h"
#include "doppio/kernels/softmax/short_rows.h"
#include "doppio/kernels/softmax/softmax.h"
#include "doppio/kernels/softmax/softmax_kernels.h"

namespace doppio::ops {
namespace {

// `launch(io, parts)` queues the work.
Kernel SoftmaxRowKernel(Shape::Matrix matrix, const CudaDevice& gpu, const auto& launch) {
  const auto parts = cuda::RowParts::Of(matrix.rows, matrix.columns, cuda::kSoftmaxLaunches,
                                        internal::CudaStream::Of(gpu).gpu().multiprocessors);
  const auto run = [=](const Buffers& io) { launch(io, parts); };
  if (parts.count > 1)
    return {"rows in parts", run, matrix.rows * parts.count * cuda::kSoftmaxBytesPerPart};
  const bool is_short = cuda::IsShortRow(matrix.columns, sizeof(float));
  return {is_short ? "rows in registers" : "a block for each row", run};
}

}  // namespace

Kernel PrepareSoftmax(Shape::Matrix matrix, const CudaDevice& gpu) {
  return SoftmaxRowKernel(matrix, gpu, [=](const Buffers& io, const cuda::RowParts& parts) {
    cuda::Softmax(QueueOf(io), matrix.rows, parts, io.in<float>(0), io.out<float>(0), io.scratch);
  });
}

Kernel PrepareSoftmaxGradient(Shape::Matrix matrix, const CudaDevice& gpu) {
  return SoftmaxRowKernel(matrix, gpu, [=](const Buffers& io, const cuda::RowParts& parts) {
    cuda::SoftmaxGradient(QueueOf(io), matrix.rows, parts, io.in<float>(0), io.in<float>(1),
                          io.out<float>(0), io.scratch);
  });
}

}  // namespace doppio::ops
