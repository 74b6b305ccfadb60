#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

// Along each of two axes.
struct Axis {
  int64_t in;
  int64_t kernel;
  int64_t stride;
  int64_t pad_begin;
  int64_t pad_end;
  int64_t adj;

  int64_t out() const { return (in - 1) * stride + kernel + adj - pad_begin - pad_end; }
};

TEST(ConvTranspose, RandomGeometry) {
  Random random;
  const auto draw = [&] {
    Axis axis = {random.Between(2, 4), random.Between(2, 4), random.Between(1, 3),
                 random.Between(0, 1), random.Between(0, 1)};
    axis.adj = random.Between(0, axis.stride);
    return axis;
  };
  for (int trial = 0; trial < 24; ++trial) {
    const Axis h = draw();
    const Axis w = draw();
    const bool last = random.Coin();
    const int64_t n = trial == 0 ? 0 : 2;
    const int64_t groups = random.Between(1, 2);
    const int64_t from = random.Between(1, 3);
    const int64_t to = random.Between(1, 3);
    const auto at = [&](int64_t first, int64_t channel, int64_t y, int64_t x) {
      return last ? Index{first, y, x, channel} : Index{first, channel, y, x};
    };
    Arrays inputs = {random.Values(Shape(at(n, groups * from, h.in, w.in))),
                     random.Values(Shape(at(groups * from, to, h.kernel, w.kernel)))};
    if (random.Coin()) inputs.push_back(random.Values({groups * to}));
    CheckBoth({fmt::format("ConvTranspose group={} strides={} pads={} adjs={} order={}", groups,
                           List({h.stride, w.stride}),
                           List({h.pad_begin, w.pad_begin, h.pad_end, w.pad_end}),
                           List({h.adj, w.adj}), last ? "NHWC" : "NCHW"),
               inputs, Giving([&](const Arrays& in) {
                 Array y =
                     Tabulate(Shape(at(n, groups * to, h.out(), w.out())), [&](const Index& i) {
                       return in.size() > 2 ? in[2].values[i[last ? 3 : 1]] : 0;
                     });
                 ForEachIndex(
                     {n, groups * from, h.in, w.in, to, h.kernel, w.kernel}, [&](const Index& i) {
                       const int64_t row = i[2] * h.stride + i[5] - h.pad_begin;
                       const int64_t column = i[3] * w.stride + i[6] - w.pad_begin;
                       if (row < 0 || row >= h.out() || column < 0 || column >= w.out()) return;
                       y[at(i[0], i[1] / from * to + i[4], row, column)] +=
                           in[0][at(i[0], i[1], i[2], i[3])] * in[1][at(i[1], i[4], i[5], i[6])];
                     });
                 return y;
               }),
               1e-5});
  }
}

// With adj at the stride, no window reaches the last row and column of Y. These sizes are large
// enough for Winograd's algorithm and for the plain matrix product.
TEST(ConvTranspose, GradientsIgnoreWhatNoWindowReaches) {
  Random random;
  for (const int64_t kernel : {1, 3}) {
    const int64_t side = 16;
    const int64_t reached = side + kernel - 2;
    const Tensor x = random.Values({4, 64, side, side}).ToTensor();
    const Tensor w = random.Values({64, 64, kernel, kernel}).ToTensor();
    const Array dy = random.Values({4, 64, reached + 1, reached + 1});
    const Array cut = Tabulate({4, 64, reached, reached}, [&](const Index& i) { return dy[i]; });
    const std::string op = "ConvTransposeGradient no_bias=1 pads=[1,1,0,0]";
    const std::vector<Tensor> actual = Results(op + " adj=1", {x, w, dy.ToTensor()}, 2);
    const std::vector<Tensor> expected = Results(op, {x, w, cut.ToTensor()}, 2);
    for (int i = 0; i < 2; ++i) ExpectNear(actual[i], Array(expected[i]), 2e-5);
  }
}

TEST(ConvTranspose, Errors) {
  const TensorSpec x = F32({1, 2, 1, 1});
  EXPECT_TRUE(Rejects("ConvTranspose X,W -> Y", {x, F32({3, 2, 2, 2})}, {"2 channels", "takes 3"}));
  EXPECT_TRUE(Rejects("ConvTranspose X,W -> Y adj=2", {x, F32({2, 2, 2, 2})}, {"adj is 2"}));
  EXPECT_TRUE(Rejects("ConvTranspose X,W -> Y pad=1", {x, F32({2, 2, 2, 2})}, {"too small"}));
}

}  // namespace
}  // namespace doppio::test
