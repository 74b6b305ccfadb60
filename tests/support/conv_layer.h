// A convolution and its gradients, as plain loops.
#pragma once

#include "doppio/tests/support/windows.h"

namespace doppio::test {

struct Layer {
  static constexpr double kTolerance = 1e-5;

  Windows windows;
  int64_t batch = 2;
  int64_t groups = 1;
  // In each group.
  int64_t channels = 3;
  int64_t filters = 2;

  Shape X() const { return windows.ImageShape(batch, groups * channels, windows.in); }
  Shape W() const { return windows.ImageShape(groups * filters, channels, windows.kernel); }
  Shape Y() const { return windows.ImageShape(batch, groups * filters, windows.Out()); }
  std::string Args() const { return fmt::format("{} group={}", windows.Args(), groups); }

  // Calls `visit(x, w, y)` with the offsets of every product.
  template <class Visit>
  void ForEachProduct(const Visit& visit) const {
    const std::vector<Windows::Tap> taps = windows.Taps();
    const int64_t in_area = Shape(windows.in).elements();
    const int64_t kernel_area = Shape(windows.kernel).elements();
    const int64_t out_area = Shape(windows.Out()).elements();
    ForEachIndex({batch, groups, filters, channels}, [&](const Index& i) {
      const int64_t filter = i[1] * filters + i[2];
      for (const Windows::Tap& tap : taps) {
        visit(windows.At(groups * channels, in_area, i[0], i[1] * channels + i[3], tap.in),
              windows.At(channels, kernel_area, filter, i[3], tap.kernel),
              windows.At(groups * filters, out_area, i[0], filter, tap.out));
      }
    });
  }

  int64_t FilterOf(const Index& in_y) const {
    return windows.channels_last ? in_y.back() : in_y[1];
  }

  Arrays Forward(const Arrays& in) const {
    Array y(Y());
    if (in.size() > 2)
      ForEachIndex(y.shape, [&](const Index& i) { y[i] = in[2].values[FilterOf(i)]; });
    ForEachProduct([&](int64_t x, int64_t w, int64_t at) {
      y.values[at] += in[0].values[x] * in[1].values[w];
    });
    return {y};
  }

  Arrays Backward(const Arrays& in) const {
    Array dw(W());
    Array db({groups * filters});
    Array dx(X());
    ForEachIndex(Y(), [&](const Index& i) { db.values[FilterOf(i)] += in[2][i]; });
    ForEachProduct([&](int64_t x, int64_t w, int64_t y) {
      dw.values[w] += in[0].values[x] * in[2].values[y];
      dx.values[x] += in[1].values[w] * in[2].values[y];
    });
    return {dw, db, dx};
  }

  OperatorCase Case(const std::string& args, bool bias, Random& random) const {
    Arrays inputs = {random.Values(X()), random.Values(W())};
    if (bias) inputs.push_back(random.Values({groups * filters}));
    return {"Conv " + args, inputs, [*this](const Arrays& in) { return Forward(in); }, kTolerance};
  }

  void Check(Random& random) const {
    CheckForward(Case(Args(), random.Coin(), random));
    CheckForward({"ConvGradient" + Args(),
                  {random.Values(X()), random.Values(W()), random.Values(Y())},
                  [&](const Arrays& in) { return Backward(in); },
                  kTolerance});
  }
};

}  // namespace doppio::test
