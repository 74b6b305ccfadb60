#include "doppio/operators/linear/cublas.h"

#include <cublas_v2.h>

namespace doppio::ops {
namespace {

using internal::CudaStream;

void Check(cublasStatus_t status, const char* call) {
  Require(status == CUBLAS_STATUS_SUCCESS, "{} failed: {}", call, cublasGetStatusString(status));
}

cublasOperation_t Operation(bool transpose) { return transpose ? CUBLAS_OP_T : CUBLAS_OP_N; }

}  // namespace

// The sizes that NVIDIA recommends, from Hopper on and before.
Cublas::Cublas(const CudaDevice& gpu)
    : workspace_bytes_(CudaStream::Of(gpu).gpu().major_version >= 9 ? 32 << 20 : 4 << 20),
      allow_tf32_(gpu.allow_tf32) {}

void Cublas::Multiply(const Buffers& io, const Gemm& gemm, Submatrix<const float> a,
                      Submatrix<const float> b, float beta, Submatrix<float> c,
                      const WalkAxis& batch) const {
  CudaStream& stream = CudaStream::Of(io);
  if (stream.cublas == nullptr) Check(cublasCreate(&stream.cublas), "cublasCreate");
  cublasHandle_t handle = stream.cublas;
  // Setting the stream resets the workspace. With one of our own, results repeat on any stream.
  Check(cublasSetStream(handle, stream.queue().stream), "cublasSetStream");
  const auto address = reinterpret_cast<uintptr_t>(io.scratch);
  std::byte* workspace = io.scratch + (internal::AlignUp(address, kWorkspaceAlignment) - address);
  Check(cublasSetWorkspace(handle, workspace, workspace_bytes_), "cublasSetWorkspace");
  Check(cublasSetMathMode(handle, allow_tf32_ ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH),
        "cublasSetMathMode");

  // cuBLAS is column-major, so it sees our matrices transposed: C' = B' * A'.
  const float alpha = 1;
  const cublasOperation_t first = Operation(gemm.transpose_b);
  const cublasOperation_t second = Operation(gemm.transpose_a);
  if (batch.size == 1) {
    Check(cublasSgemm_64(handle, first, second, gemm.n, gemm.m, gemm.k, &alpha, b.first, b.stride,
                         a.first, a.stride, &beta, c.first, c.stride),
          "cublasSgemm");
    return;
  }
  Check(cublasSgemmStridedBatched_64(handle, first, second, gemm.n, gemm.m, gemm.k, &alpha, b.first,
                                     b.stride, batch.stride_b * gemm.k * gemm.n, a.first, a.stride,
                                     batch.stride_a * gemm.m * gemm.k, &beta, c.first, c.stride,
                                     gemm.m * gemm.n, batch.size),
        "cublasSgemmStridedBatched");
}

}  // namespace doppio::ops
