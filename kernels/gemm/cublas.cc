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

}  // namespace

// The sizes that NVIDIA recommends, from Hopper on and before.
Cublas::Cublas(const CudaDevice& gpu)
    : workspace_bytes_(CudaStream::Of(gpu).gpu().major_version >= 9 ? 32 << 20 : 4 << 20),
      allow_tf32_(gpu.allow_tf32) {}

void Cublas::Multiply(const Buffers& io, const UnpackedGemmArgs& args, bool accumulate,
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
  const float beta = accumulate ? 1 : 0;
  const auto& [m, k, n, a, b, c, c_stride] = args;
  if (batch.size == 1) {
    Check(cublasSgemm_64(handle, Operation(b), Operation(a), n, m, k, &alpha, b.first.as<float>(),
                         b.stride(), a.first.as<float>(), a.stride(), &beta, c, c_stride),
          "cublasSgemm");
    return;
  }
  Check(cublasSgemmStridedBatched_64(handle, Operation(b), Operation(a), n, m, k, &alpha,
                                     b.first.as<float>(), b.stride(), batch.stride_b,
                                     a.first.as<float>(), a.stride(), batch.stride_a, &beta, c,
                                     c_stride, m * c_stride, batch.size),
        "cublasSgemmStridedBatched");
}

}  // namespace doppio::ops
