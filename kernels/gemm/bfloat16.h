// Products in bfloat16. Both operands are rounded to the nearest even, and the sums are float32.
//
// B is rounded once, when it is packed. Its panels interleave pairs of rows, as [depth / 2,
// kPanelWidth, 2], with a row of zeros after an odd depth. That one layout serves every processor.
// A is float32, and each thread rounds a block of its rows just before it multiplies them.
#pragma once

#include "doppio/kernels/gemm/filters.h"
#include "doppio/kernels/gemm/gemm.h"
#include "doppio/kernels/gemm/partition.h"
#include "doppio/runtime/tensor/half.h"

namespace doppio::ops {

// The elements of one panel.
constexpr int64_t PairedPanelSize(int64_t depth) { return (depth + depth % 2) * kPanelWidth; }
// Where an element of B lies in its panel.
constexpr int64_t PairedOffset(int64_t row, int64_t column) {
  return (row / 2 * kPanelWidth + column) * 2 + row % 2;
}

// `pack_b` takes float32. `gemm` takes an A that `round_a` wrote, as one segment of even length.
struct BFloat16GemmConfig : GemmConfig {
  // Rounds rows of float32, whose step is 1, and writes them as a_type. It joins their segments,
  // and fills up with zeros to the next row, which is a multiple of 32 elements on.
  void (*round_a)(const GemmLhs& a, int64_t rows, void* to, int64_t row_stride);
  const char* name;
  // About how many times as fast as float32 it multiplies.
  double speedup;
};

// All that this processor can run. The first is "widening", which needs no special instruction.
std::vector<BFloat16GemmConfig> BFloat16GemmConfigs();
// The fastest, and of equals the last.
BFloat16GemmConfig BestBFloat16GemmConfig();

// What PrepareGemm does for an A of float32, which must not be transposed, and a packed B of
// bfloat16.
Kernel PrepareGemm(const GemmParams& gemm, const BFloat16GemmConfig& config, const CpuDevice& cpu);

// Multiplies the parts of a GemmPartition::Fine. Each thread keeps the rows that it rounded last in
// its share of the scratch memory, since its next part often has the same ones.
class RoundingGemm {
 public:
  RoundingGemm(const BFloat16GemmConfig& config, int64_t rows, int64_t depth, int threads);

  size_t scratch_bytes() const { return threads_ * worker_bytes_; }

  // Call it before the parts of each A.
  void Start(std::byte* scratch) const;
  // The A of `args` is float32.
  void Multiply(PackedGemmArgs args, const GemmPart& part, int worker, std::byte* scratch) const;

 private:
  BFloat16GemmConfig config_;
  int64_t row_stride_;
  size_t worker_bytes_;
  int threads_;
};

// As those of filters.h. The first takes only filters of one tap, as a fully connected layer has.
void PackFilters(const FilterLayout& layout, const float* plain, BFloat16* packed);
void UnpackFilters(const FilterLayout& layout, const BFloat16* packed, float* plain);

// Packs again what was packed in float32. It uses all threads.
void RoundPanels(const float* packed, int64_t panels, int64_t depth, BFloat16* rounded);

}  // namespace doppio::ops
