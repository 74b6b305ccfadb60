// An optimiser's formula on the rows that indices name, one after another.
#pragma once

#include <variant>
#include <vector>

#include "doppio/kernels/lookup/lookup.h"
#include "doppio/operators/optimizer/formulas.h"

namespace doppio {
struct Kernel;  // Declared here to keep this header light enough for nvcc.
}

namespace doppio::ops {

// Which row of an operand an update uses: the one that the index names, the one at the index's
// position, or always the same.
enum class RowChoice : uint8_t { kByIndex, kByPosition, kScalar };

struct RowUpdate {
  std::variant<formula::Momentum, formula::Adagrad, formula::Adam, formula::RectifiedAdam,
               formula::Adadelta>
      formula;
  double flops;  // For each element.
  int indices;   // The input that has them.
  // The other inputs are the formula's operands, in order.
  std::vector<RowChoice> operands;
  // For each of the operator's outputs, the operand that it updates.
  std::vector<int> results;

  int InputOf(int operand) const { return operand < indices ? operand : operand + 1; }
};

// (operands..., indices) -> (results)
Kernel PrepareRowUpdate(const RowUpdate& update, const Lookup& lookup);

}  // namespace doppio::ops
