// Plain loops that stand in for cuBLAS. They follow its documentation, not its implementation.
#include <cublas_v2.h>

#include <algorithm>
#include <cstring>

#include "doppio/tests/simt/memory.h"
#include "doppio/tests/simt/streams.h"
#include "doppio/tests/simt/tf32.h"

struct cublasContext {
  int device;
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;
  size_t workspace_bytes = 0;
  bool tf32 = false;
};

using namespace doppio::simt;

namespace {

// Column-major, and `rows` by `columns` once the operation has been applied.
template <class T>
struct Matrices {
  T* first;
  cublasOperation_t operation;
  int64_t rows;
  int64_t columns;
  int64_t leading;
  int64_t stride;

  bool valid() const {
    const int64_t stored_rows = operation == CUBLAS_OP_N ? rows : columns;
    return rows >= 0 && columns >= 0 && leading >= std::max<int64_t>(1, stored_rows);
  }

  T& At(int64_t matrix, int64_t row, int64_t column) const {
    if (operation != CUBLAS_OP_N) std::swap(row, column);
    return first[matrix * stride + column * leading + row];
  }

  void RequireOn(int device, int64_t count) const {
    RequireOnDevice(device, first, (&At(count - 1, rows - 1, columns - 1) + 1 - first) * sizeof(T),
                    "a cuBLAS operand");
  }
};

}  // namespace

const char* cublasGetStatusString(cublasStatus_t) { return "refused by the emulator"; }

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = new cublasContext{CurrentDevice()};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  *handle = {handle->device, stream, nullptr, 0, handle->tf32};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t bytes) {
  if (reinterpret_cast<uintptr_t>(workspace) % 256 != 0) return CUBLAS_STATUS_INVALID_VALUE;
  handle->workspace = workspace;
  handle->workspace_bytes = bytes;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  handle->tf32 = mode == CUBLAS_TF32_TENSOR_OP_MATH;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSgemmStridedBatched_64(cublasHandle_t handle, cublasOperation_t operation_a,
                                            cublasOperation_t operation_b, int64_t m, int64_t n,
                                            int64_t k, const float* alpha, const float* first_a,
                                            int64_t lda, long long stride_a, const float* first_b,
                                            int64_t ldb, long long stride_b, const float* beta,
                                            float* first_c, int64_t ldc, long long stride_c,
                                            int64_t count) {
  const auto lock = Lock();
  const Matrices<const float> a = {first_a, operation_a, m, k, lda, stride_a};
  const Matrices<const float> b = {first_b, operation_b, k, n, ldb, stride_b};
  const Matrices<float> c = {first_c, CUBLAS_OP_N, m, n, ldc, stride_c};
  if (!a.valid() || !b.valid() || !c.valid() || count < 0) return CUBLAS_STATUS_INVALID_VALUE;
  if (handle->device != CurrentDevice()) return CUBLAS_STATUS_EXECUTION_FAILED;
  Enqueue(handle->stream, [=, state = *handle, scale = *alpha, old_scale = *beta] {
    a.RequireOn(state.device, count);
    b.RequireOn(state.device, count);
    c.RequireOn(state.device, count);
    RequireOnDevice(state.device, state.workspace, state.workspace_bytes, "cuBLAS's workspace");
    // Overwrites both ends of the workspace, to catch a caller that keeps data there.
    const size_t touched = std::min<size_t>(state.workspace_bytes, 4096);
    auto* workspace = static_cast<std::byte*>(state.workspace);
    std::memset(workspace, kPoison, touched);
    std::memset(workspace + state.workspace_bytes - touched, kPoison, touched);
    for (int64_t i = 0; i < count * m * n; ++i) {
      const int64_t matrix = i / (m * n);
      double sum = 0;
      for (int64_t p = 0; p < k; ++p) {
        sum += Product(a.At(matrix, i % m, p), b.At(matrix, p, i / m % n), state.tf32);
      }
      float& result = c.At(matrix, i % m, i / m % n);
      result = static_cast<float>(scale * sum + (old_scale != 0 ? old_scale * result : 0));
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSgemm_64(cublasHandle_t handle, cublasOperation_t operation_a,
                              cublasOperation_t operation_b, int64_t m, int64_t n, int64_t k,
                              const float* alpha, const float* a, int64_t lda, const float* b,
                              int64_t ldb, const float* beta, float* c, int64_t ldc) {
  return cublasSgemmStridedBatched_64(handle, operation_a, operation_b, m, n, k, alpha, a, lda, 0,
                                      b, ldb, 0, beta, c, ldc, 0, 1);
}
