// Internal: what the quantised operators of ONNX and of ONNX Runtime share. quantize.cc defines it.
//
// A quantised product becomes these steps, which keep its sums exact, and which a Predictor fuses:
//
//   MatMulInteger or ConvInteger -> [Add of the int32 bias] -> Cast -> Mul -> [QuantizeLinear]
#pragma once

#include "doppio/compiler/onnx/node.h"

namespace doppio::onnx {

// Integers with what gives them their meaning. The zero point may be left out.
struct QuantizedValue {
  Value integers;
  Value scale;
  Value zero_point;

  // Three inputs in a row, from `first` on.
  static QuantizedValue Input(const Node& node, size_t first) {
    return {node.input(first), node.input(first + 1), node.optional_input(first + 2)};
  }
};

// Emits MatMulInteger or ConvInteger, which take no scales.
Value IntegerSums(Node& node, std::string_view type, const QuantizedValue& a,
                  const QuantizedValue& b, const Args& args = {});

// The real numbers that those sums stand for. The scales must broadcast to them.
Value ScaledSums(Node& node, const Value& sums, const Value& a_scale, const Value& b_scale);

// Quantises with the scale that is the node's input `scale`, and the zero point that follows it.
// Without a zero point the result has the type `fallback`.
Value QuantizeResult(Node& node, const Value& y, size_t scale, DType fallback);

}  // namespace doppio::onnx
