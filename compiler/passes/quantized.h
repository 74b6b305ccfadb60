// What the passes for quantised models share.
//
// A QDQ model is a float32 model with a QuantizeLinear and a DequantizeLinear around each operator.
// The passes let each operator read and write the integers instead, and the conversions then die.
// Inside the graph those integers are always uint8: an int8 value gets 128 added.
#pragma once

#include "doppio/compiler/fused/quantized.h"
#include "doppio/compiler/passes/queries.h"

namespace doppio::ops {

// The stages of MakeIntegerLayers, in order.

// QuantizeLinear and DequantizeLinear become QuantizeTensor and DequantizeTensor, and operators
// that only move or select elements do so before they are dequantised.
void DequantizeLate(Graph& graph);
// Averages and Concat take in the QuantizeTensor that follows them.
void QuantizeEarly(Graph& graph);
// Whatever is a function of one quantised value becomes a LookUpBytes, or nothing.
void MakeByteTables(Graph& graph);
// Makes the QuantizedConv and QuantizedFC.
void PackIntegerLayers(Graph& graph);

constexpr bool IsEightBits(DType dtype) { return dtype == DType::kUInt8 || dtype == DType::kInt8; }

// The elements of a node's optional input, which is one 0 if it is left out. Nothing, unless it is
// a constant of `dtype`, which has 8 bits.
std::optional<std::vector<int32_t>> ZeroPointsOf(const Graph& graph, const Node& node, int input,
                                                 DType dtype);

// The same for one zero point, as it is once the value is uint8.
std::optional<int32_t> UnsignedZeroPointOf(const Graph& graph, const Node& node, int input,
                                           DType dtype);

// Beyond this, dequantised values or their products may overflow where integers would not.
constexpr float kLargestScale = 0x1p40F;

// A uint8 value, and what it stands for.
struct QuantizedBytes {
  std::string bytes;
  Quantization quantization;
};

// Nothing, unless a DequantizeTensor writes `value`. It may have other readers.
std::optional<QuantizedBytes> BeforeDequantizing(const Graph& graph, const std::string& value);

// The rest is for use inside a rewrite.

// An int8 or uint8 value as uint8.
std::string Unsigned(Graph& graph, const std::string& value);

// An operator of another type with the first input, the first output and the arguments of `node`.
OperatorDef Retyped(const Node& node, std::string_view type);

// Emits `def`, which wants its channels last, for a first input and an output that have them first.
void EmitWithChannelsLast(Graph& graph, OperatorDef def, int rank,
                          std::vector<internal::SourceOp> sources);

std::vector<internal::SourceOp> SourcesOf(const std::vector<const Node*>& nodes);

}  // namespace doppio::ops
