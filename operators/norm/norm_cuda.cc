#include "doppio/operators/cuda/host.h"
#include "doppio/operators/cuda/short_rows.h"
#include "doppio/operators/norm/lrn.h"
#include "doppio/operators/norm/norm_kernels.h"
#include "doppio/operators/norm/softmax.h"

namespace doppio::ops {
namespace {

const char* RowKernelName(Shape::Matrix matrix) {
  return cuda::IsShortRow(matrix.columns, sizeof(float)) ? "rows in registers"
                                                         : "a block for each row";
}

}  // namespace

Kernel Softmax::Cuda(Shape::Matrix plan, const CudaDevice&) {
  return {RowKernelName(plan), [plan](const Buffers& io) {
            cuda::Softmax(QueueOf(io), plan.rows, plan.columns, io.in<float>(0), io.out<float>(0));
          }};
}

Kernel SoftmaxGradient::Cuda(Shape::Matrix plan, const CudaDevice&) {
  return {RowKernelName(plan), [plan](const Buffers& io) {
            cuda::SoftmaxGradient(QueueOf(io), plan.rows, plan.columns, io.in<float>(0),
                                  io.in<float>(1), io.out<float>(0));
          }};
}

Kernel LRN::Cuda(const Plan& plan, const CudaDevice&) {
  const cuda::LrnWindow window = {cuda::Divider(plan.x.channels),
                                  cuda::Divider(plan.x.inner),
                                  plan.reach,
                                  plan.weight,
                                  plan.beta,
                                  plan.bias};
  return {"windows", [window, count = plan.x.elements()](const Buffers& io) {
            cuda::Lrn(QueueOf(io), count, window, io.in<float>(0), io.out<float>(0),
                      io.out<float>(1));
          }};
}

}  // namespace doppio::ops
