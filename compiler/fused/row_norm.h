// LayerNorm and RMSNorm as the passes leave them: each row is finished while it is in the cache.
#pragma once

#include "doppio/compiler/fused/elementwise_chain.h"
#include "doppio/kernels/chain/chain.h"

namespace doppio::ops {

struct RowNorm {
  static constexpr std::string_view kName = "RowNorm";
  static constexpr std::string_view kDoc =
      "Y = D / sqrt(mean(D * D) + epsilon) * scale + shift for each row, where D is X or, if "
      "centered, X - mean(X).";
  enum Input : uint8_t { kX, kScale, kShift };
  int64_t axis = -1;
  float epsilon = 0;
  bool centered = false;
  bool broadcast = false;

  struct Rows {
    int64_t count;
    int64_t length;
    float epsilon;
    bool centered;
  };

  struct Params {
    Rows rows;
    int inputs;
    // Applies a scale and a shift that are not simply one for each element of a row.
    std::optional<ElementwiseChain::Params> afterwards;
  };

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static double Flops(const Params& params);
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
  static Kernel Cuda(const Params& params, const CudaDevice& gpu);

 private:
  // `affine` is the kernel for `params.afterwards`.
  static Kernel FollowedBy(const Kernel& norm, const Kernel& affine, const Params& params) {
    Chain chain;
    const Slot normalized = TemporaryFloats(chain, params.afterwards->first_shape);
    chain.Add(norm, {In(kX)}, {normalized});
    chain.Add(affine, {normalized, In(kScale), In(kShift)}, {Out(0)});
    return chain.Finish(norm.name);
  }
};

// (X, scale or null, shift or null) -> (Y). A shift needs a scale.
Kernel PrepareRowNorm(const RowNorm::Rows& rows);

}  // namespace doppio::ops
