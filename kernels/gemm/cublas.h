// Matrix products through cuBLAS. All of its calls are in cublas.cc.
#pragma once

#include "doppio/kernels/gemm/gemm.h"
#include "doppio/runtime/cuda/stream.h"

namespace doppio::ops {

class Cublas {
 public:
  explicit Cublas(const CudaDevice& gpu);

  std::string name() const { return allow_tf32_ ? "cuBLAS, TF32" : "cuBLAS"; }

  // What Multiply takes from the start of Buffers::scratch.
  size_t scratch_bytes() const { return workspace_bytes_ + kWorkspaceAlignment; }

  // Queues C = A * B, or C += A * B, in float32. No size may be 0. `batch` repeats the product
  // for matrices of C that follow each other.
  void Multiply(const Buffers& io, const UnpackedGemmArgs& args, bool accumulate,
                const WalkAxis& batch = {}) const;

 private:
  static constexpr size_t kWorkspaceAlignment = 256;

  size_t workspace_bytes_;
  bool allow_tf32_;
};

}  // namespace doppio::ops
