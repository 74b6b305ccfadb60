// Rotary position embeddings, which turn pairs of a query's or a key's elements by an angle.
#pragma once

#include "doppio/kernels/layout/strided_view.h"
#include "doppio/operators/attention/rotary_loops.h"
#include "doppio/runtime/op/operator.h"

namespace doppio::ops {

struct Rotation {
  formula::RotateRow row;
  int64_t rows;

  size_t bytes() const { return rows * row.width * sizeof(float); }
};

struct RotaryEmbedding {
  static constexpr std::string_view kName = "RotaryEmbedding";
  static constexpr std::string_view kDoc =
      "Turns each pair (a, b) along X's last axis into (a cos - b sin, b cos + a sin).";
  bool interleaved = false;
  int64_t rotated = 0;

  void Describe(Schema& op);
  Rotation Infer(Specs& io) const;
  static double Flops(const Rotation& rotation) {
    return 6 * static_cast<double>(rotation.rows * rotation.row.pairs);
  }
  static Kernel Cpu(const Rotation& rotation, const CpuDevice& cpu);
  static Kernel Cuda(const Rotation& rotation, const CudaDevice& gpu);
};

// For views of X, cos and sin. The last two broadcast to X but for their last axis.
// Nothing, unless each axis has one stride, which for the last is 1.
std::optional<Rotation> RotationOf(const std::array<StridedView, 3>& operands, bool interleaved,
                                   bool angle_per_element = false);

}  // namespace doppio::ops
