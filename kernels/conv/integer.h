// Convolution on 8-bit integers, with the exact sums and the epilogue of gemm/integer.h.
//
// X and Y have their channels last, and the padding holds X's zero point. It takes any number of
// groups, depthwise filters, one to three spatial axes and empty images. `other_channels` must be
// 0.
#pragma once

#include "doppio/kernels/conv/convolution.h"
#include "doppio/kernels/gemm/integer.h"

namespace doppio::ops {

// Packing depends on the filters, groups, strides, dilations and `direct_only` of `conv`, and never
// on its images. `layout` says how the weights lie: conv.Filters(), or that of its NCHW twin.
int64_t PackedIntegerBytes(const Convolution& conv,
                           const IntegerConfig& config = BestIntegerConfig());
void PackIntegerFilters(const Convolution& conv, const FilterLayout& layout,
                        const IntegerWeights& weights, void* packed,
                        const IntegerConfig& config = BestIntegerConfig());
void UnpackIntegerFilters(const Convolution& conv, const FilterLayout& layout, DType dtype,
                          const void* packed, void* plain,
                          const IntegerConfig& config = BestIntegerConfig());

// (IntegerInput...) -> (Y)
Kernel PrepareIntegerConv(const Convolution& conv, const Requantization& requantization,
                          const CpuDevice& cpu, const IntegerConfig& config = BestIntegerConfig());

}  // namespace doppio::ops
