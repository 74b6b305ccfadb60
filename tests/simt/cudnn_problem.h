// A convolution as cuDNN's descriptors give it, and the loops that compute it.
#pragma once

#include <cudnn.h>

#include <array>
#include <cstdint>
#include <vector>

namespace doppio::simt {

// The stand-in's heuristics have no algorithm for these numbers of images, so that tests reach the
// code that does without cuDNN. For the first they list each as unsupported; for the second they
// fail.
constexpr int kBatchWithNoAlgorithm = 7;
constexpr int kBatchWithNoHeuristics = 11;

// A pass is named by the operand that it computes from the other two.
enum Operand : uint8_t { kX, kW, kY };

struct CudnnProblem {
  using Axes = std::array<int, 3>;

  // A dense tensor. With two spatial axes, it gets a third of size 1.
  struct Layout {
    int outer = 0;
    int channels = 0;
    Axes sizes = {1, 1, 1};
    bool channels_last = false;

    int64_t area() const { return int64_t{sizes[0]} * sizes[1] * sizes[2]; }
    int64_t elements() const { return int64_t{outer} * channels * area(); }
    int64_t Offset(int64_t n, int64_t channel, int64_t pixel) const {
      return channels_last ? (n * area() + pixel) * channels + channel
                           : (n * channels + channel) * area() + pixel;
    }
    Axes Point(int pixel) const {
      return {pixel / sizes[2] / sizes[1], pixel / sizes[2] % sizes[1], pixel % sizes[2]};
    }
  };

  CudnnProblem(cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w, cudnnTensorDescriptor_t y,
               cudnnConvolutionDescriptor_t conv);

  // The elements of `result` in float64, from the other two operands. Those are first rounded to as
  // few bits as the math type permits.
  std::vector<double> Compute(Operand result, const std::array<const void*, 3>& data) const;

  // Why cuDNN would refuse these descriptors with any algorithm. The rest is valid only on success.
  cudnnStatus_t status = CUDNN_STATUS_SUCCESS;
  std::array<Layout, 3> layouts;
  int spatial_axes = 0;
  Axes pads = {0, 0, 0};
  Axes strides = {1, 1, 1};
  Axes dilations = {1, 1, 1};
  int groups = 1;
  cudnnMathType_t math = {};
};

}  // namespace doppio::simt
