// The CPU's GEMM micro-kernels, which compute C = A * B on the calling thread.
//
// A is [rows, depth] and B is [depth, columns]. B is *packed* by cutting it into *panels* of 16
// columns, each stored row after row, which is one layout for every SIMD target. A micro-kernel
// keeps a *tile* of C, MR rows by NR columns, in registers. Sums and C are always float32.
#pragma once

#include <array>
#include <limits>
#include <span>
#include <vector>

#include "doppio/kernels/layout/extent.h"
#include "doppio/runtime/cpu/threads.h"
#include "doppio/runtime/tensor/dtype.h"

namespace doppio::ops {

constexpr int64_t kPanelWidth = 16;
constexpr int64_t kMaxNr = 4 * kPanelWidth;
// MC: the rows of A that pass over a part of B while it is in the cache.
constexpr int64_t kBlockRows = 96;
// A float32 sum of more partial sums than this could miss the promised accuracy.
constexpr int64_t kBlocksPerSum = 128;

constexpr int64_t PanelsOf(int64_t columns) { return internal::CeilDiv(columns, kPanelWidth); }
constexpr int64_t PadToPanels(int64_t columns) { return PanelsOf(columns) * kPanelWidth; }

// Limits values to [low, high], as Relu and Clip do. A NaN stays a NaN.
struct Clamp {
  static constexpr float kNoBound = std::numeric_limits<float>::infinity();
  float low = -kNoBound;
  float high = kNoBound;

  bool has_low() const { return low != -kNoBound; }
  bool has_high() const { return high != kNoBound; }
  explicit operator bool() const { return has_low() || has_high(); }
};

// Applied to each sum as it is stored: clamp(sum * scale + shift + residual). Any may be left out.
struct Epilogue {
  // One for each column. A scale needs a shift.
  const float* scale = nullptr;
  const float* shift = nullptr;
  // Laid out like C, and may be the same memory.
  const float* residual = nullptr;
  Clamp clamp;

  // For the part of C that starts at `column`, and `offset` elements into it.
  Epilogue From(int64_t column, int64_t offset) const {
    return {scale != nullptr ? scale + column : nullptr,
            shift != nullptr ? shift + column : nullptr,
            residual != nullptr ? residual + offset : nullptr, clamp};
  }
};

// A pointer to elements whose type only the micro-kernel knows.
struct ElementPointer {
  ElementPointer(const void* data, int64_t size) : data(data), element_bytes(size) {}
  template <class T>
  ElementPointer(const T* data) : ElementPointer(data, sizeof(T)) {}

  ElementPointer operator+(int64_t count) const {
    return {as<std::byte>() + count * element_bytes, element_bytes};
  }
  template <class T>
  const T* as() const {
    return static_cast<const T*>(data);
  }

  const void* data;
  int64_t element_bytes;
};

// A matrix that is not packed. One of the strides is 1.
struct MatrixView {
  ElementPointer first;
  int64_t row_stride;
  int64_t column_stride = 1;
  bool transposed = column_stride != 1;

  // What BLAS calls the leading dimension.
  int64_t stride() const { return transposed ? column_stride : row_stride; }
  MatrixView From(int64_t row, int64_t column, int64_t offset = 0) const {
    return {first + (offset + row * row_stride + column * column_stride), row_stride, column_stride,
            transposed};
  }
};

struct UnpackedGemmArgs {
  int64_t m;
  int64_t k;
  int64_t n;
  MatrixView a;
  MatrixView b;
  float* c;
  int64_t c_stride;
};

// A, which is read in place. A row may come in several segments, as a convolution's window does.
struct GemmLhs {
  static constexpr std::array<int64_t, 1> kOneSegment = {0};

  ElementPointer first;
  int64_t segment_length;
  // Row i starts at row_offsets[i], or without those at i * row_stride.
  int64_t row_stride = 0;
  const int64_t* row_offsets = nullptr;
  int64_t step = 1;                                 // Between the elements of a segment.
  std::span<const int64_t> segments = kOneSegment;  // Their offsets from the start of the row.

  static GemmLhs Of(const MatrixView& a, int64_t depth) {
    return {a.first, depth, a.row_stride, nullptr, a.column_stride};
  }
  int64_t depth() const { return segment_length * std::ssize(segments); }
  int64_t RowOffset(int64_t i) const {
    return row_offsets != nullptr ? row_offsets[i] : i * row_stride;
  }
};

// The row_offsets of an A that is stored as [panels of rows, depth, kPanelWidth].
inline std::vector<int64_t> PackedRowOffsets(int64_t rows, int64_t depth) {
  std::vector<int64_t> offsets(rows);
  for (int64_t i = 0; i < rows; ++i)
    offsets[i] = i / kPanelWidth * depth * kPanelWidth + i % kPanelWidth;
  return offsets;
}

// C = epilogue(A * B), with B packed. No size may be 0.
struct PackedGemmArgs {
  int64_t rows;
  int64_t columns;
  GemmLhs a;
  ElementPointer b;
  float* c;
  int64_t c_stride;
  Epilogue epilogue = {};
};

using GemmFunction = void (*)(const PackedGemmArgs&);

// Copies a matrix of [depth, columns] into panels, and pads them with zeros.
using PackFunction = void (*)(const MatrixView& from, int64_t depth, int64_t columns, void* to,
                              int64_t panel_stride);

// The micro-kernels for one pair of element types on this CPU.
struct GemmConfig {
  DType a_type;
  DType b_type;
  int64_t mr;
  int64_t nr;
  int64_t kr;  // pack_b may interleave this many rows of B, and pads the depth to a multiple of it.
  PackFunction pack_b;
  GemmFunction gemm;  // It prefetches the memory that follows B.

  // The rest may be null.
  // Like `gemm`, but column j reads A from j elements further on, as depthwise filters do.
  GemmFunction depthwise = nullptr;
  // Packs a transposed A, for PackedRowOffsets.
  PackFunction pack_a = nullptr;
  // C = A * B + bias, with no size over kMaxSmallSide. The bias may be null.
  static constexpr int64_t kMaxSmallSide = 32;
  void (*small)(const UnpackedGemmArgs&, const float* bias) = nullptr;
  // A library's product, for shapes that do not repay packing. See OneDnnSgemm.
  bool (*library)(const UnpackedGemmArgs&, bool accumulate) = nullptr;
  const char* library_name = nullptr;

  int64_t PackedDepth(int64_t depth) const { return internal::CeilDiv(depth, kr) * kr; }
};

GemmConfig Float32GemmConfig();

// C = A * B, or C += A * B, in float32. Returns false if it ran out of memory.
[[nodiscard]] bool OneDnnSgemm(const UnpackedGemmArgs& args, bool accumulate);

// c = epilogue(sums), for one row.
using EpilogueFunction = void (*)(const float* sums, int64_t columns, Epilogue epilogue, float* c);
EpilogueFunction ChooseEpilogue();

}  // namespace doppio::ops
