// An optimiser's formula on the rows that indices name, one after another.
#pragma once

#include "doppio/operators/index/rows.h"

namespace doppio::ops {

// Which row of a buffer an index's turn is about.
enum class Pace : uint8_t { kNamed, kNext, kFixed };

struct RowUpdate {
  decltype(formula::kUpdates)::Variant formula;
  double flops;
  int indices;
  // For each of the formula's operands, the operator's input and its pace.
  std::vector<std::pair<int, Pace>> operands;
  // For each of the operator's outputs, the operand that it updates.
  std::vector<int> results;
};

// (operands..., indices) -> (results)
Kernel PrepareRowUpdate(const RowUpdate& update, const Lookup& lookup);

}  // namespace doppio::ops
