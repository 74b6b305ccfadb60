// Packs the weights of a convolution or a fully connected layer as the B of a GEMM.
#pragma once

#include "doppio/kernels/gemm/config.h"
#include "doppio/runtime/kernel/kernel.h"

namespace doppio::ops {

// The strides of unpacked weights. A tap is one position of a filter's window. Packed, they are
// [groups, panels, taps, channels, kPanelWidth], with zeros after each group's last filter.
struct FilterLayout {
  int64_t groups;
  // In each group.
  int64_t filters;
  int64_t channels;
  int64_t taps;
  int64_t filter_stride;
  int64_t channel_stride;
  int64_t tap_stride;
  int64_t first = 0;

  int64_t depth() const { return taps * channels; }
  int64_t packed_group() const { return PadToPanels(filters) * depth(); }
  int64_t packed_elements() const { return groups * packed_group(); }

  // With the last tap first.
  FilterLayout Flipped() const {
    return {groups,        filters,        channels,    taps,
            filter_stride, channel_stride, -tap_stride, first + (taps - 1) * tap_stride};
  }
  // The filters that take a convolution's gradient back to its input.
  FilterLayout Reversed() const {
    return FilterLayout{groups,         channels,      filters,    taps,
                        channel_stride, filter_stride, tap_stride, first}
        .Flipped();
  }
};

// Both use all threads, and each undoes the other exactly.
void PackFilters(const FilterLayout& layout, const float* plain, float* packed);
void UnpackFilters(const FilterLayout& layout, const float* packed, float* plain);

// (weights) -> (packed weights)
Kernel PreparePackFilters(const FilterLayout& layout);

}  // namespace doppio::ops
