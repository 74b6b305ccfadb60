#include "doppio/kernels/gemm/cublas.h"

#include <cublas_v2.h>

namespace doppio::ops {
namespace {

using internal::CudaStream;

void Check(cublasStatus_t status, const char* call) {
  Require(status == CUBLAS_STATUS_SUCCESS, "{} failed: {}", call, cublasGetStatusString(status));
}

cublasOperation_t Operation(const MatrixView& x) {
  return x.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

cudaDataType CudaTypeOf(DType dtype) {
  if (dtype == DType::kFloat16) return CUDA_R_16F;
  return dtype == DType::kBFloat16 ? CUDA_R_16BF : CUDA_R_32F;
}

// What NVIDIA recommends, from Hopper on and before. It holds the partial sums of blocks that run
// at the same time, so a small GPU gets less.
size_t CublasWorkspaceBytes(const internal::Gpu& gpu) {
  const size_t recommended = gpu.major_version >= 9 ? 32 << 20 : 4 << 20;
  return std::min(recommended, static_cast<size_t>(gpu.multiprocessors) << 18);
}

cublasHandle_t CublasHandleOf(CudaStream& stream) {
  if (stream.cublas == nullptr) Check(cublasCreate(&stream.cublas), "cublasCreate");
  return stream.cublas;
}

}  // namespace

Cublas::Cublas(const CudaDevice& gpu, DType operand_type)
    : workspace_bytes_(CublasWorkspaceBytes(CudaStream::Of(gpu).gpu())),
      operand_type_(operand_type),
      tf32_(gpu.allow_tf32 && operand_type == DType::kFloat32) {
  // Making a handle allocates, which a run that is being captured must not.
  CublasHandleOf(CudaStream::Of(gpu));
}

std::string Cublas::name() const {
  if (operand_type_ != DType::kFloat32) return fmt::format("cuBLAS, {}", operand_type_);
  return tf32_ ? "cuBLAS, TF32" : "cuBLAS";
}

void Cublas::Multiply(const Buffers& io, const UnpackedGemmArgs& args, bool accumulate,
                      const Batch& batch) const {
  cublasHandle_t handle = CublasHandleOf(CudaStream::Of(io));
  // Setting the stream resets the workspace. With one of our own, results repeat on any stream, and
  // cuBLAS allocates nothing.
  Check(cublasSetStream(handle, CudaStream::Of(io).queue().stream), "cublasSetStream");
  const auto address = reinterpret_cast<uintptr_t>(io.scratch);
  std::byte* workspace = io.scratch + (internal::AlignUp(address, kWorkspaceAlignment) - address);
  Check(cublasSetWorkspace(handle, workspace, workspace_bytes_), "cublasSetWorkspace");

  // cuBLAS may add up partial sums in the type of C, so with a float32 C none has fewer bits.
  const cublasComputeType_t sums = tf32_ ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  const cudaDataType type = CudaTypeOf(operand_type_);
  const float alpha = 1;
  const float beta = accumulate ? 1 : 0;
  // cuBLAS is column-major, so it sees our matrices transposed: C' = B' * A'.
  const auto& [m, k, n, a, b, c, c_stride] = args;
  if (batch.size == 1) {
    Check(cublasGemmEx_64(handle, Operation(b), Operation(a), n, m, k, &alpha, b.first.data, type,
                          b.stride(), a.first.data, type, a.stride(), &beta, c, CUDA_R_32F,
                          c_stride, sums, CUBLAS_GEMM_DEFAULT),
          "cublasGemmEx");
    return;
  }
  Check(cublasGemmStridedBatchedEx_64(
            handle, Operation(b), Operation(a), n, m, k, &alpha, b.first.data, type, b.stride(),
            batch.stride_b, a.first.data, type, a.stride(), batch.stride_a, &beta, c, CUDA_R_32F,
            c_stride, batch.stride_c, batch.size, sums, CUBLAS_GEMM_DEFAULT),
        "cublasGemmStridedBatchedEx");
}

}  // namespace doppio::ops
