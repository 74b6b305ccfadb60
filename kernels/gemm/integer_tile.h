// The micro-kernels of the integer GEMM, and the layout of its packed weights.
//
// A *quad* is four neighbours along the depth: what VNNI and AMX multiply and sum in one lane. A
// packed panel is an IntegerPanel, then its weights as int8 [quads, kPanelWidth, 4], padded with
// zeros, and then the plan of a kernel that needs one.
#pragma once

#include <string_view>

#include "doppio/kernels/gemm/config.h"

namespace doppio::ops {

constexpr int64_t kQuad = 4;
constexpr int64_t kPanelQuadBytes = kQuad * kPanelWidth;

// uint8 weights are stored less 128, and so are their zero points.
struct IntegerPanel {
  using Columns = std::array<int32_t, kPanelWidth>;

  Columns bias;
  Columns zero_points;
  Columns totals;  // Of each column's weights, each less its zero point.

  const std::byte* weights() const { return reinterpret_cast<const std::byte*>(this + 1); }
  std::byte* weights() { return reinterpret_cast<std::byte*>(this + 1); }

  // A weight less its zero point.
  int32_t Centered(int64_t k, int64_t column) const {
    const std::byte w = weights()[k / kQuad * kPanelQuadBytes + column * kQuad + k % kQuad];
    return static_cast<int8_t>(w) - zero_points[column];
  }
};

inline const IntegerPanel& PanelAt(const void* packed, int64_t offset) {
  return *reinterpret_cast<const IntegerPanel*>(static_cast<const std::byte*>(packed) + offset);
}

// sums = A * B, with no zero points. `quads` may be 0, and `rows` is at most kBlockRows.
struct IntegerBlock {
  const std::byte* a;
  int64_t a_stride;
  int64_t rows;
  int64_t quads;
  const std::byte* b;  // The first panel's weights. The next block's B usually follows the last.
  int64_t panel_bytes;
  int64_t panels;  // At most kMaxNr / kPanelWidth.
  int32_t* sums;   // Aligned to 64, like each of its rows.
  int64_t sums_stride;
};

using IntegerBlockFunction = void (*)(const IntegerBlock&);

// The micro-kernels for one set of instructions.
struct IntegerConfig {
  std::string_view name;
  IntegerBlockFunction multiply;
  int64_t kr = kQuad;  // The depth is padded to a multiple of this.

  // The rest may be null.
  // Writes what `multiply` needs to know about a panel's weights, behind them.
  void (*write_plan)(std::byte* weights, int64_t quads) = nullptr;
  int64_t (*plan_bytes)(int64_t quads) = nullptr;
  // For A and B of int16, where a quad is two of them. Only set if it is nearly as fast as
  // `multiply`, so that Winograd's algorithm pays.
  IntegerBlockFunction multiply_int16 = nullptr;

  int64_t Quads(int64_t depth) const { return internal::CeilDiv(depth, kr) * kr / kQuad; }
  int64_t PanelBytes(int64_t depth) const {
    const int64_t quads = Quads(depth);
    return int64_t{sizeof(IntegerPanel)} + quads * kPanelQuadBytes +
           (plan_bytes != nullptr ? plan_bytes(quads) : 0);
  }
};

// Those that this processor can run on the SIMD target in use, the fastest first.
std::span<const IntegerConfig> IntegerConfigs();
inline const IntegerConfig& BestIntegerConfig() { return IntegerConfigs().front(); }

}  // namespace doppio::ops
