// Matrix products through cuBLAS. All of its calls are in cublas.cc.
#pragma once

#include "doppio/kernels/gemm/gemm.h"
#include "doppio/runtime/cuda/stream.h"

namespace doppio::ops {

class Cublas {
 public:
  // Several products in one call. The strides count elements from one matrix to the next.
  struct Batch {
    int64_t size;
    int64_t stride_a;
    int64_t stride_b;
    int64_t stride_c;
  };

  // A and B are both of `operand_type`: float32, float16 or bfloat16. The sums and C are float32.
  explicit Cublas(const CudaDevice& gpu, DType operand_type = DType::kFloat32);

  std::string name() const;

  // What Multiply takes from the start of Buffers::scratch.
  size_t scratch_bytes() const { return workspace_bytes_ + kWorkspaceAlignment; }

  // Queues C = A * B, or C += A * B. No size may be 0.
  void Multiply(const Buffers& io, const UnpackedGemmArgs& args, bool accumulate,
                const Batch& batch = {1}) const;

 private:
  static constexpr size_t kWorkspaceAlignment = 256;

  size_t workspace_bytes_;
  DType operand_type_;
  bool tf32_;
};

}  // namespace doppio::ops
