// Updates that are no element-wise formula: they keep state for a row as a whole, or in pairs. A
// *rule* is the constants of one, and row_rules-inl.h has what each does to a row.
#pragma once

#include <limits>
#include <optional>
#include <variant>
#include <vector>

#include "doppio/kernels/lookup/lookup.h"
#include "doppio/operators/optimizer/formulas.h"

namespace doppio {
struct Kernel;  // Declared here to keep this header light enough for nvcc.
}

namespace doppio::ops {
namespace rule {

struct RowWiseAdagrad {
  float epsilon = 1e-5F;
  float weight_decay = 0;
  int64_t counter_halflife = -1;
};

struct RowWiseAdam : formula::Adam {
  float correction = 0;  // Each run sets it.
};

struct SmartDecayAdam : formula::Adam {};

struct Counter {
  int64_t halflife = -1;
};

struct Ftrl {
  float alpha = 0.005F;
  float beta = 1;
  float lambda1 = 0.001F;
  float lambda2 = 0.001F;
  int gradient = 0;  // The input that has it. The next may have alpha.
};

struct Normalize {
  bool only_down = true;
  float norm = 1;
};

struct Shrink {
  float p = 2;
  float lambda = 1e-5F;
};

struct Clip {
  float min = std::numeric_limits<float>::lowest();
  float max = std::numeric_limits<float>::max();
};

}  // namespace rule

using RowRule = std::variant<rule::RowWiseAdagrad, rule::RowWiseAdam, rule::SmartDecayAdam,
                             rule::Counter, rule::Ftrl, rule::Normalize, rule::Shrink, rule::Clip>;

// The first inputs are the *state*: tensors with a part for each row. The first outputs are the
// same.
struct RuleRows {
  RowRule rule;
  Lookup lookup;
  std::optional<int> indices;  // The input that has them. Without any, all rows are updated.
  std::vector<size_t> state_row_bytes;
};

// Works on the outputs, which must hold the state already. The indices must have been checked.
Kernel PrepareRowRule(const RuleRows& rows);

}  // namespace doppio::ops
