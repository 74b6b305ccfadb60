#include "doppio/tests/simt/cudnn_problem.h"

#include <cuda_fp16.h>

#include <tuple>

#include "doppio/tests/simt/abort.h"
#include "doppio/tests/simt/products.h"

namespace doppio::simt {
namespace {

using Layout = CudnnProblem::Layout;

constexpr int kMaxRank = 5;
constexpr int64_t kPadding = -1;

void Check(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS)
    Abort("cuDNN refused a descriptor: %s", cudnnGetErrorString(status));
}

// What a tensor's or a filter's descriptor holds.
struct Described {
  explicit Described(cudnnTensorDescriptor_t tensor) {
    Check(cudnnGetTensorNdDescriptor(tensor, kMaxRank, &type, &rank, dims.data(), strides.data()));
    if (rank == 4) dims[4] = 1;
  }

  explicit Described(cudnnFilterDescriptor_t filter) {
    Check(cudnnGetFilterNdDescriptor(filter, kMaxRank, &type, &format, &rank, dims.data()));
    if (rank == 4) dims[4] = 1;
  }

  Layout As(cudnnTensorFormat_t order) const {
    return {dims[0], dims[1], {dims[2], dims[3], dims[4]}, order == CUDNN_TENSOR_NHWC};
  }

  bool IsDense(const Layout& layout) const {
    const std::array<int64_t, kMaxRank> dense = {layout.Offset(1, 0, 0), layout.Offset(0, 1, 0),
                                                 layout.Offset(0, 0, int64_t{dims[3]} * dims[4]),
                                                 layout.Offset(0, 0, dims[4]),
                                                 layout.Offset(0, 0, 1)};
    for (int axis = 0; axis < rank; ++axis) {
      if (dims[axis] > 1 && strides[axis] != dense[axis]) return false;
    }
    return true;
  }

  cudnnDataType_t type = {};
  cudnnTensorFormat_t format = {};
  int rank = 0;
  std::array<int, kMaxRank> dims = {};
  std::array<int, kMaxRank> strides = {};
};

// For each pixel of Y and each tap, the offset within a channel of X, or kPadding.
std::vector<int64_t> WindowOffsets(const CudnnProblem& conv) {
  const auto& [x, w, y] = conv.layouts;
  std::vector<int64_t> offsets;
  offsets.reserve(y.area() * w.area());
  for (int pixel = 0; pixel < y.area(); ++pixel) {
    const CudnnProblem::Axes out = y.Point(pixel);
    for (int tap = 0; tap < w.area(); ++tap) {
      const CudnnProblem::Axes within = w.Point(tap);
      int64_t in = 0;
      for (int i = 0; i < 3 && in != kPadding; ++i) {
        const int at = out[i] * conv.strides[i] + within[i] * conv.dilations[i] - conv.pads[i];
        in = at >= 0 && at < x.sizes[i] ? in * x.sizes[i] + at : kPadding;
      }
      offsets.push_back(in == kPadding ? kPadding : x.Offset(0, 0, in));
    }
  }
  return offsets;
}

std::vector<float> Rounded(const void* data, const Layout& layout, cudnnMathType_t math) {
  const auto* first = static_cast<const float*>(data);
  std::vector<float> values(first, first + layout.elements());
  if (math == CUDNN_FMA_MATH) return values;
  for (float& value : values) {
    value = math == CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION ? __half2float(__float2half_rn(value))
                                                          : ToTf32(value);
  }
  return values;
}

}  // namespace

CudnnProblem::CudnnProblem(cudnnTensorDescriptor_t x_descriptor,
                           cudnnFilterDescriptor_t w_descriptor,
                           cudnnTensorDescriptor_t y_descriptor,
                           cudnnConvolutionDescriptor_t conv) {
  const Described x(x_descriptor);
  const Described w(w_descriptor);
  const Described y(y_descriptor);
  layouts = {x.As(w.format), w.As(w.format), y.As(w.format)};
  cudnnConvolutionMode_t mode = {};
  cudnnDataType_t sum_type = {};
  Check(cudnnGetConvolutionNdDescriptor(conv, 3, &spatial_axes, pads.data(), strides.data(),
                                        dilations.data(), &mode, &sum_type));
  // cuDNN writes all three.
  if (spatial_axes == 2) std::tie(pads[2], strides[2], dilations[2]) = std::tuple(0, 1, 1);
  Check(cudnnGetConvolutionGroupCount(conv, &groups));
  Check(cudnnGetConvolutionMathType(conv, &math));

  const int rank = spatial_axes + 2;
  std::array<int, kMaxRank> expected = {1, 1, 1, 1, 1};
  if (rank < 4 || x.rank != rank || w.rank != rank || y.rank != rank || x.type != w.type ||
      x.type != y.type || w.dims[0] % groups != 0 ||
      cudnnGetConvolutionNdForwardOutputDim(conv, x_descriptor, w_descriptor, rank,
                                            expected.data()) != CUDNN_STATUS_SUCCESS ||
      expected != y.dims) {
    status = CUDNN_STATUS_BAD_PARAM;
  } else if (x.type != CUDNN_DATA_FLOAT || sum_type != CUDNN_DATA_FLOAT ||
             mode != CUDNN_CROSS_CORRELATION || !x.IsDense(layouts[kX]) ||
             !y.IsDense(layouts[kY])) {
    // cuDNN has some of these, for some algorithms. Only what doppio may use is emulated.
    status = CUDNN_STATUS_NOT_SUPPORTED;
  }
}

// With M for the window matrix of one image and group: Y = M W', dW' = M' dY and dM = dY W.
std::vector<double> CudnnProblem::Compute(Operand result,
                                          const std::array<const void*, 3>& data) const {
  std::array<std::vector<float>, 3> values;
  for (const Operand i : {kX, kW, kY}) {
    if (i != result) values[i] = Rounded(data[i], layouts[i], math);
  }
  const Layout& x = layouts[kX];
  const Layout& w = layouts[kW];
  const Layout& y = layouts[kY];
  const int64_t pixels = y.area();
  const int64_t taps = w.area();
  const int64_t depth = w.channels * taps;
  const int64_t filters = y.channels / groups;
  const std::vector<int64_t> windows = WindowOffsets(*this);
  // The columns of M are in the order of a filter's elements.
  struct Column {
    int64_t tap;
    int64_t channel_offset;
  };
  std::vector<Column> columns(depth);
  for (int64_t p = 0; p < depth; ++p)
    columns[w.Offset(0, p / taps, p % taps)] = {p % taps, x.Offset(0, p / taps, 0)};

  std::vector<double> sums(layouts[result].elements());
  for (int64_t part = 0; part < int64_t{x.outer} * groups; ++part) {
    const int64_t group = part % groups;
    const int64_t first_x = x.Offset(part / groups, group * w.channels, 0);
    const int64_t first_y = y.Offset(part / groups, group * filters, 0);
    const auto in_x = [&](int64_t pixel, int64_t p) {
      const int64_t offset = windows[pixel * taps + columns[p].tap];
      return offset == kPadding ? kPadding : first_x + offset + columns[p].channel_offset;
    };
    const auto in_w = [&](int64_t f, int64_t p) { return (group * filters + f) * depth + p; };
    const auto in_y = [&](int64_t pixel, int64_t f) { return first_y + y.Offset(0, f, pixel); };
    const auto transposed = [](auto matrix) {
      return [=](int64_t i, int64_t j) { return matrix(j, i); };
    };
    const auto of = [&](Operand operand, auto place) {
      return [place, first = values[operand].data()](int64_t i, int64_t j) {
        const int64_t offset = place(i, j);
        return offset == kPadding ? 0 : first[offset];
      };
    };
    const auto add = [&](int64_t m, int64_t k, int64_t n, auto a, auto b, auto place) {
      const std::vector<double> product = MatrixProduct(m, k, n, a, b);
      for (int64_t i = 0; i < m; ++i) {
        for (int64_t j = 0; j < n; ++j) {
          const int64_t offset = place(i, j);
          if (offset != kPadding) sums[offset] += product[i * n + j];
        }
      }
    };
    if (result == kY) add(pixels, depth, filters, of(kX, in_x), transposed(of(kW, in_w)), in_y);
    if (result == kX) add(pixels, filters, depth, of(kY, in_y), of(kW, in_w), in_x);
    if (result == kW)
      add(depth, pixels, filters, transposed(of(kX, in_x)), of(kY, in_y), transposed(in_w));
  }
  return sums;
}

}  // namespace doppio::simt
