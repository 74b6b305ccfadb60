// A plain account of sliding windows, for the references of convolution and pooling.
#pragma once

#include "doppio/tests/support/operator_case.h"

namespace doppio::test {

struct Windows {
  bool channels_last = false;
  // One for each spatial axis.
  Index in;
  Index kernel;
  Index stride = Index(in.size(), 1);
  Index pad_begin = Index(in.size(), 0);
  Index pad_end = Index(in.size(), 0);
  Index dilation = Index(in.size(), 1);

  // Small, with 1 to 3 axes. The last may be `longest`, so that it spans several vectors.
  static Windows Draw(Random& random, int64_t longest, int64_t max_dilation) {
    Windows w = {random.Coin()};
    for (int64_t axes_left = random.Between(1, 3); axes_left > 0; --axes_left) {
      w.kernel.push_back(random.Between(1, 3));
      w.stride.push_back(random.Between(1, 3));
      w.dilation.push_back(random.Between(1, max_dilation));
      w.pad_begin.push_back(random.Between(0, w.kernel.back() - 1));
      w.pad_end.push_back(random.Between(0, w.kernel.back() - 1));
      const int64_t span = (w.kernel.back() - 1) * w.dilation.back() + 1;
      const int64_t least = std::max<int64_t>(span - w.pad_begin.back() - w.pad_end.back(), 1);
      w.in.push_back(least + random.Between(0, axes_left == 1 ? longest : 3));
    }
    return w;
  }

  Index Out() const {
    Index out;
    for (size_t i = 0; i < in.size(); ++i) {
      out.push_back(
          (in[i] + pad_begin[i] + pad_end[i] - (kernel[i] - 1) * dilation[i] - 1) / stride[i] + 1);
    }
    return out;
  }

  std::string Args() const {
    Index pads = pad_begin;
    pads.insert(pads.end(), pad_end.begin(), pad_end.end());
    return fmt::format(" order={} kernels={} strides={} pads={} dilations={}",
                       channels_last ? "NHWC" : "NCHW", List(kernel), List(stride), List(pads),
                       List(dilation));
  }

  Shape ImageShape(int64_t batch, int64_t channels, const Index& spatial) const {
    return channels_last ? Shape{batch}.Append(Shape(spatial)).Append({channels})
                         : Shape{batch, channels}.Append(Shape(spatial));
  }

  // The offset of an element in an image with `channels` and `area` pixels.
  int64_t At(int64_t channels, int64_t area, int64_t n, int64_t c, int64_t pixel) const {
    return channels_last ? (n * area + pixel) * channels + c : (n * channels + c) * area + pixel;
  }

  // An element of a window that is not on the padding; all three are row-major pixel numbers.
  struct Tap {
    int64_t out;
    int64_t kernel;
    int64_t in;
  };

  std::vector<Tap> Taps() const {
    std::vector<Tap> taps;
    const Array outs{Shape(Out())};
    const Array kernels{Shape(kernel)};
    ForEachIndex(outs.shape, [&](const Index& o) {
      ForEachIndex(kernels.shape, [&](const Index& k) {
        int64_t pixel = 0;
        for (size_t i = 0; i < in.size(); ++i) {
          const int64_t position = o[i] * stride[i] + k[i] * dilation[i] - pad_begin[i];
          if (position < 0 || position >= in[i]) return;
          pixel = pixel * in[i] + position;
        }
        taps.push_back({outs.Offset(o), kernels.Offset(k), pixel});
      });
    });
    return taps;
  }
};

}  // namespace doppio::test
