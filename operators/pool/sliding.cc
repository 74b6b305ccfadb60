#include "doppio/operators/pool/sliding.h"

namespace doppio::ops {
namespace {

// Counted from the last spatial axis.
SlidingAxis AxisFromEnd(const Pooling& pooling, size_t from_end) {
  const std::vector<Extent>& extents = pooling.window.extents;
  return {from_end < extents.size() ? extents[extents.size() - 1 - from_end] : Extent(),
          pooling.count_include_pad};
}

}  // namespace

SlidingAxis::SlidingAxis(const Extent& extent, bool count_include_pad) : Extent(extent) {
  for (int64_t window = 0; window < out; ++window) {
    const int64_t start = window * stride - pad_begin;
    const Interval inputs = {std::clamp<int64_t>(start, 0, in),
                             std::clamp<int64_t>(start + kernel, 0, in)};
    inputs_of.push_back(inputs);
    const int64_t divisor = count_include_pad ? kernel : std::max<int64_t>(inputs.size(), 1);
    weight_of.push_back(1 / static_cast<float>(divisor));
  }
  Interval windows = {0, 0};
  for (int64_t element = 0; element < in; ++element) {
    while (windows.end < out && inputs_of[windows.end].begin <= element) ++windows.end;
    while (windows.begin < windows.end && inputs_of[windows.begin].end <= element) ++windows.begin;
    windows_of.push_back(windows);
  }
}

SlidingRows::SlidingRows(const Pooling& pooling)
    : max(pooling.max),
      planes(pooling.window.batch * (pooling.window.channels_last ? 1 : pooling.window.channels)),
      inner(pooling.window.channels_last ? pooling.window.channels : 1),
      depth(AxisFromEnd(pooling, 2)),
      height(AxisFromEnd(pooling, 1)),
      width(AxisFromEnd(pooling, 0)) {}

}  // namespace doppio::ops
