// Matrix products through cuBLAS. All of its calls are in cublas.cc.
#pragma once

#include "doppio/operators/common/walk.h"
#include "doppio/operators/linear/gemm.h"
#include "doppio/runtime/cuda/stream.h"

namespace doppio::ops {

class Cublas {
 public:
  explicit Cublas(const CudaDevice& gpu);

  std::string name() const { return allow_tf32_ ? "cuBLAS, TF32" : "cuBLAS"; }

  // What Multiply takes from the start of Buffers::scratch.
  size_t scratch_bytes() const { return workspace_bytes_ + kWorkspaceAlignment; }

  // Queues c = a * b + beta * c for the sizes and transposes of `gemm`, none of which may be 0.
  // `batch` repeats that, with strides that count matrices.
  void Multiply(const Buffers& io, const Gemm& gemm, Submatrix<const float> a,
                Submatrix<const float> b, float beta, Submatrix<float> c,
                const WalkAxis& batch = {}) const;

 private:
  static constexpr size_t kWorkspaceAlignment = 256;

  size_t workspace_bytes_;
  bool allow_tf32_;
};

}  // namespace doppio::ops
