#include "doppio/operators/pool/sliding.h"

namespace doppio::ops {

SlidingAxis::SlidingAxis(const Extent& extent, bool count_include_pad) : Extent(extent) {
  for (int64_t window = 0; window < out; ++window) {
    inputs_of.push_back(InputsOf(window));
    weight_of.push_back(1 / static_cast<float>(DivisorOf(window, count_include_pad)));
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
      planes(pooling.window.planes()),
      inner(pooling.window.inner()),
      depth(pooling.window.ThreeExtents()[0], pooling.count_include_pad),
      height(pooling.window.ThreeExtents()[1], pooling.count_include_pad),
      width(pooling.window.ThreeExtents()[2], pooling.count_include_pad) {}

}  // namespace doppio::ops
