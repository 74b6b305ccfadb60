// Weights as the right factor of a StripProduct.
#pragma once

#include "doppio/operators/strips/strips.h"

namespace doppio::ops {

// Where the elements of plain weights lie. Packed, they are [groups, strips, taps, channels,
// kStrip], with zeros after each group's last filter.
struct FilterLayout {
  int64_t groups;
  // Of a group.
  int64_t filters;
  int64_t channels;
  int64_t taps;
  int64_t filter_stride;
  int64_t channel_stride;
  int64_t tap_stride;
  int64_t first = 0;

  int64_t depth() const { return taps * channels; }
  int64_t packed_group() const { return InWholeStrips(filters) * depth(); }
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

}  // namespace doppio::ops
