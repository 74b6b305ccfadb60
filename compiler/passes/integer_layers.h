// Finds the layers of a quantised model. It may write one in three ways:
//
//   QDQ       Conv or a product of DequantizeLinear(X) and DequantizeLinear(W)
//   integer   ConvInteger or MatMulInteger, perhaps the Add of an int32 bias, and a Cast
//   dynamic   the same of DynamicQuantizeLinear(X), and then a Mul by its scale
//
// The Add of a float32 bias may follow each.
#pragma once

#include "doppio/compiler/passes/quantized.h"

namespace doppio::ops {

// Y = float(the integer sums + bias) * X's scale * scale + shift
struct IntegerLayer {
  // All that it replaces. The first is the convolution or the product, and the last writes Y.
  std::vector<const Node*> nodes;

  // uint8 or int8. With `dynamic`, it is that node's float32 input, and has no Quantization yet.
  std::string x;
  Quantization quantization;
  const Node* dynamic = nullptr;

  std::string w;
  FilterLayout layout = {};
  std::optional<Convolution> conv;  // In the order of the node.
  int64_t axis = -1;                // For a product, as FC's.

  std::vector<int32_t> zero_points;  // One, or one for each filter.
  // One for each filter. The bias and the shift are empty if there is none.
  std::vector<int32_t> bias;
  std::vector<float> scale;
  std::vector<float> shift;

  int64_t filters() const { return layout.groups * layout.filters; }
  const std::string& y() const { return nodes.back()->output(); }
};

// In the order of their first nodes.
std::vector<IntegerLayer> FindIntegerLayers(const Graph& graph);

}  // namespace doppio::ops
