// GEMM on 8-bit integers. Its sums are exact on every processor, and wrap around at 32 bits.
//
// A is uint8, and B is packed from int8 or uint8 weights. The element of C in column j is made in
// these steps. Each float32 operation is rounded by itself, so every processor gives the same bits.
//
//   sum = bias[j] + the sum of (a - a.zero_point) * (b - zero_points[j])     an int32 C is this
//   y = float(sum) * (scale[j] * a.scale) + shift[j]
//   y = y as `rounded` can hold it, in uint8
//   y = clamp(y + residual)                                                  a float32 C is this
//   saturate(round(y / c.scale) + c.zero_point)                              a uint8 C is this
//
// Rounding is to the nearest, with ties to even. There is no division: the scales and shifts before
// a rounding are multiplied by the reciprocal of its scale, and so must be finite. A residual that
// is NaN gives the zero point.
#pragma once

#include "doppio/kernels/gemm/filters.h"
#include "doppio/kernels/gemm/gemm.h"
#include "doppio/kernels/gemm/integer_tile.h"
#include "doppio/runtime/tensor/quantization.h"

namespace doppio::ops {

// The weights of a layer as a model has them.
struct IntegerWeights {
  DType dtype;  // int8 or uint8.
  const void* data;
  // None, one, or one for each filter of every group. They are in the range of `dtype`.
  std::span<const int32_t> zero_points;
  const int32_t* bias = nullptr;  // One for each filter.
};

// Packed weights hold their zero points and their bias. They must be aligned to 64 bytes, and are
// only for their `config`. Layers of equal depth, with whole panels of filters, can be joined into
// one by packing them one after the other.
int64_t PackedIntegerBytes(const FilterLayout& layout,
                           const IntegerConfig& config = BestIntegerConfig());
void PackIntegerWeights(const FilterLayout& layout, const IntegerWeights& weights, void* packed,
                        const IntegerConfig& config = BestIntegerConfig());
// Gives back IntegerWeights::data.
void UnpackIntegerWeights(const FilterLayout& layout, DType dtype, const void* packed, void* plain,
                          const IntegerConfig& config = BestIntegerConfig());

// What turns an integer product's sums into its result.
struct Requantization {
  Quantization a;
  DType c_type = DType::kInt32;  // int32, float32 or uint8.
  Quantization c;
  // For a model that quantises a layer's result before it adds the residual.
  std::optional<Quantization> rounded;
  // The residual is uint8 if this is set, and otherwise float32.
  std::optional<Quantization> residual;
  Clamp clamp;
};

// The inputs of an integer product or convolution. From kScale on, any may be null or left out.
struct IntegerInput {
  enum Position : uint8_t {
    kA,
    kPacked,
    kScale,     // float32, one for each column.
    kShift,     // The same.
    kResidual,  // Laid out like C. It may be the same memory, if it has the same type.
    // For an A that is quantised during the run. These replace Requantization::a.
    kAScale,      // One float32.
    kAZeroPoint,  // One uint8.
  };
};

// (IntegerInput...) -> (C). Of `gemm` it reads the sizes, where A lies, which must not be
// transposed, and the batch, whose strides for B count bytes.
Kernel PrepareGemm(const GemmParams& gemm, const Requantization& requantization,
                   const CpuDevice& cpu, const IntegerConfig& config = BestIntegerConfig());

}  // namespace doppio::ops
