// Plain loops that stand in for cuBLAS. They follow its documentation, not its implementation: they
// refuse what it may refuse, and abort where it leaves the result undefined.
#include <cublas_v2.h>

#include <cstring>

#include "doppio/tests/simt/abort.h"
#include "doppio/tests/simt/memory.h"
#include "doppio/tests/simt/products.h"
#include "doppio/tests/simt/streams.h"

struct cublasContext {
  int device;
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;
  size_t workspace_bytes = 0;
};

using namespace doppio::simt;

namespace {

// With less, a call may fail. With none, cuBLAS allocates its own, which a graph must not hold.
constexpr size_t kMinWorkspaceBytes = 16 << 10;

struct ByteRange {
  uintptr_t begin;
  size_t size;

  bool Overlaps(const ByteRange& other) const {
    return begin < other.begin + other.size && other.begin < begin + size;
  }
};

// Column-major, and `rows` by `columns` once the operation has been applied.
struct Matrices {
  const void* first;
  cudaDataType type;
  cublasOperation_t operation;
  int64_t rows;
  int64_t columns;
  int64_t leading;
  int64_t stride;
  int64_t count;

  size_t element_bytes() const { return type == CUDA_R_32F ? 4 : 2; }

  bool valid() const {
    const int64_t stored_rows = operation == CUBLAS_OP_N ? rows : columns;
    return (operation == CUBLAS_OP_N || operation == CUBLAS_OP_T || operation == CUBLAS_OP_C) &&
           rows >= 0 && columns >= 0 && count >= 0 && leading >= std::max<int64_t>(1, stored_rows);
  }

  bool aligned() const { return reinterpret_cast<uintptr_t>(first) % element_bytes() == 0; }

  // Each matrix ends before the next, or else each of its columns does.
  bool disjoint() const {
    return count == 1 || stride > Offset(0, rows - 1, columns - 1) ||
           (stride >= rows && Offset(count - 1, rows, 0) <= leading);
  }

  int64_t Offset(int64_t matrix, int64_t row, int64_t column) const {
    if (operation != CUBLAS_OP_N) std::swap(row, column);
    return matrix * stride + column * leading + row;
  }

  ByteRange bytes() const {
    return {reinterpret_cast<uintptr_t>(first),
            (Offset(count - 1, rows - 1, columns - 1) + 1) * element_bytes()};
  }

  float At(int64_t matrix, int64_t row, int64_t column, bool tf32) const {
    const int64_t i = Offset(matrix, row, column);
    if (type == CUDA_R_16F) return static_cast<const __half*>(first)[i];
    if (type == CUDA_R_16BF) return static_cast<const __nv_bfloat16*>(first)[i];
    const float value = static_cast<const float*>(first)[i];
    return tf32 ? ToTf32(value) : value;
  }
};

// The rows of cublasGemmEx's table that have float32 sums and results. Any other would round them.
bool IsSupported(cudaDataType a, cudaDataType b, cudaDataType c, cublasComputeType_t sums) {
  if (a != b || c != CUDA_R_32F) return false;
  if (sums == CUBLAS_COMPUTE_32F_FAST_TF32) return a == CUDA_R_32F;
  return sums == CUBLAS_COMPUTE_32F && (a == CUDA_R_32F || a == CUDA_R_16F || a == CUDA_R_16BF);
}

void Multiply(const cublasContext& state, const Matrices& a, const Matrices& b, const Matrices& c,
              float alpha, float beta, bool tf32) {
  const ByteRange workspace = {reinterpret_cast<uintptr_t>(state.workspace), state.workspace_bytes};
  RequireOnDevice(state.device, state.workspace, workspace.size, "cuBLAS's workspace");
  for (const Matrices* operand : {&a, &b, &c}) {
    if (operand->rows == 0 || operand->columns == 0) continue;
    RequireOnDevice(state.device, operand->first, operand->bytes().size, "a cuBLAS operand");
    if (operand->bytes().Overlaps(workspace)) Abort("a cuBLAS operand overlaps the workspace");
    if (operand != &c && operand->bytes().Overlaps(c.bytes())) Abort("C overlaps A or B");
  }
  if (!c.disjoint()) Abort("the matrices of C overlap each other");
  // Overwrites both ends of the workspace, to catch a caller that keeps data there.
  constexpr size_t kTouched = 4096;
  std::memset(state.workspace, kPoison, kTouched);
  std::memset(static_cast<std::byte*>(state.workspace) + workspace.size - kTouched, kPoison,
              kTouched);

  for (int64_t matrix = 0; matrix < c.count; ++matrix) {
    // C' = B' * A', so that a row of the sums is contiguous in C.
    const std::vector<double> sums = MatrixProduct(
        c.columns, a.columns, c.rows,
        [&](int64_t column, int64_t p) { return b.At(matrix, p, column, tf32); },
        [&](int64_t p, int64_t row) { return a.At(matrix, row, p, tf32); });
    for (int64_t column = 0; column < c.columns; ++column) {
      float* results =
          static_cast<float*>(const_cast<void*>(c.first)) + c.Offset(matrix, 0, column);
      for (int64_t row = 0; row < c.rows; ++row) {
        results[row] = static_cast<float>(alpha * sums[column * c.rows + row] +
                                          (beta != 0 ? beta * results[row] : 0));
      }
    }
  }
}

}  // namespace

const char* cublasGetStatusString(cublasStatus_t) { return "refused by the emulator"; }

// It allocates and waits.
cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  const auto lock = Lock();
  if (CheckUnsafeCall() != cudaSuccess) return CUBLAS_STATUS_NOT_INITIALIZED;
  static auto* const handles = new std::deque<cublasContext>;
  *handle = &handles->emplace_back(cublasContext{CurrentDevice()});
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  if (handle == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  *handle = {handle->device, stream};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t bytes) {
  if (handle == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  if (reinterpret_cast<uintptr_t>(workspace) % 256 != 0) return CUBLAS_STATUS_INVALID_VALUE;
  handle->workspace = workspace;
  handle->workspace_bytes = bytes;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t operation_a, cublasOperation_t operation_b, int64_t m,
    int64_t n, int64_t k, const void* alpha, const void* first_a, cudaDataType type_a, int64_t lda,
    long long stride_a, const void* first_b, cudaDataType type_b, int64_t ldb, long long stride_b,
    const void* beta, void* first_c, cudaDataType type_c, int64_t ldc, long long stride_c,
    int64_t count, cublasComputeType_t sums, cublasGemmAlgo_t algorithm) {
  const auto lock = Lock();
  if (handle == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  const Matrices a = {first_a, type_a, operation_a, m, k, lda, stride_a, count};
  const Matrices b = {first_b, type_b, operation_b, k, n, ldb, stride_b, count};
  const Matrices c = {first_c, type_c, CUBLAS_OP_N, m, n, ldc, stride_c, count};
  if (!a.valid() || !b.valid() || !c.valid() || alpha == nullptr || beta == nullptr)
    return CUBLAS_STATUS_INVALID_VALUE;
  // The other values of `algorithm` are deprecated, and some permit fewer bits.
  if (!IsSupported(type_a, type_b, type_c, sums) || algorithm != CUBLAS_GEMM_DEFAULT ||
      !a.aligned() || !b.aligned() || !c.aligned()) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  if (InArena(alpha) || InArena(beta)) Abort("alpha and beta must be in the host's memory");
  if (m == 0 || n == 0 || count == 0) return CUBLAS_STATUS_SUCCESS;
  if (handle->workspace_bytes < kMinWorkspaceBytes) return CUBLAS_STATUS_ALLOC_FAILED;
  if (handle->device != CurrentDevice() || handle->device != Resolve(handle->stream).device)
    return CUBLAS_STATUS_EXECUTION_FAILED;
  const cudaError_t status =
      Enqueue(handle->stream, [=, state = *handle, scale = *static_cast<const float*>(alpha),
                               old_scale = *static_cast<const float*>(beta)] {
        Multiply(state, a, b, c, scale, old_scale, sums == CUBLAS_COMPUTE_32F_FAST_TF32);
      });
  return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

cublasStatus_t cublasGemmEx_64(cublasHandle_t handle, cublasOperation_t operation_a,
                               cublasOperation_t operation_b, int64_t m, int64_t n, int64_t k,
                               const void* alpha, const void* a, cudaDataType type_a, int64_t lda,
                               const void* b, cudaDataType type_b, int64_t ldb, const void* beta,
                               void* c, cudaDataType type_c, int64_t ldc, cublasComputeType_t sums,
                               cublasGemmAlgo_t algorithm) {
  return cublasGemmStridedBatchedEx_64(handle, operation_a, operation_b, m, n, k, alpha, a, type_a,
                                       lda, 0, b, type_b, ldb, 0, beta, c, type_c, ldc, 0, 1, sums,
                                       algorithm);
}
