#include "doppio/kernels/cuda/host.h"
#include "doppio/kernels/softmax/short_rows.h"
#include "doppio/kernels/softmax/softmax.h"
#include "doppio/kernels/softmax/softmax_kernels.h"

namespace doppio::ops {
namespace {

const char* RowKernelName(Shape::Matrix matrix) {
  return cuda::IsShortRow(matrix.columns, sizeof(float)) ? "rows in registers"
                                                         : "a block for each row";
}

}  // namespace

Kernel PrepareSoftmax(Shape::Matrix matrix, const CudaDevice&) {
  return {RowKernelName(matrix), [matrix](const Buffers& io) {
            cuda::Softmax(QueueOf(io), matrix.rows, matrix.columns, io.in<float>(0),
                          io.out<float>(0));
          }};
}

Kernel PrepareSoftmaxGradient(Shape::Matrix matrix, const CudaDevice&) {
  return {RowKernelName(matrix), [matrix](const Buffers& io) {
            cuda::SoftmaxGradient(QueueOf(io), matrix.rows, matrix.columns, io.in<float>(0),
                                  io.in<float>(1), io.out<float>(0));
          }};
}

}  // namespace doppio::ops
