// For each family of operators with weights, the shapes that its input and arguments give them.
#pragma once

#include <optional>
#include <vector>

#include "doppio/proto/doppio.pb.h"
#include "doppio/runtime/tensor/tensor.h"

namespace doppio::benchmark_net {

// What an operator's input is for. A weight's random values depend on it.
enum class Operand : uint8_t { kData, kMatrix, kTable, kScale, kBias, kSlope };

// What the shapes of an operator's weights are worked out from.
struct Layer {
  const OperatorDef& op;
  // The shape of its first operand that is data.
  const Shape& x;
  // The size that a net does not state: a Conv's filters, an FC's outputs, a table's columns.
  int64_t width;
  // Of a table.
  int64_t rows;
};

struct WeightRule {
  // By position. Any further inputs are data.
  std::vector<Operand> operands;
  // Of the matrix or the table, whose bias is then [width]. With neither, of every weight.
  Shape (*shape)(const Layer& layer);

  Operand operand(int position) const {
    return position < std::ssize(operands) ? operands[position] : Operand::kData;
  }
  int DataPosition() const { return has_table() ? 1 : 0; }
  bool has_table() const { return operands[0] == Operand::kTable; }
  bool has_width() const { return has_table() || operands[1] == Operand::kMatrix; }
  Shape ShapeOf(int position, const Layer& layer) const {
    return has_width() && operand(position) == Operand::kBias ? Shape{layer.width} : shape(layer);
  }
};

// Nothing if the operator has no weights, or if their shapes do not follow from the net.
std::optional<WeightRule> WeightRuleOf(const OperatorDef& op);

// The width of a layer whose matrix is given.
int64_t WidthOf(const OperatorDef& op, const Shape& matrix);

// That of a weight whose operator has data of type `data`.
DType WeightType(Operand operand, DType data);

// The sizes that an operator's arguments may state: each integer, and each list's sum and product.
std::vector<int64_t> NumbersOf(const OperatorDef& op);

bool HasChannelsLast(const OperatorDef& op);
int64_t IntArgument(const OperatorDef& op, std::string_view name, int64_t if_absent);

}  // namespace doppio::benchmark_net
