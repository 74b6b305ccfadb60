#include "doppio/operators/entmax/entmax.h"
#include "doppio/operators/entmax/loss.h"
#include "doppio/operators/family.h"

namespace doppio::ops {

void EntmaxFamily(Table& table) {
  // clang-format off
  AddOperators<NoFormulas,
               Sparsemax, SparsemaxGradient, SparsemaxLoss, SparsemaxLossGradient,
               Entmax15, Entmax15Gradient, Entmax15Loss, Entmax15LossGradient,
               EntmaxBisect, EntmaxBisectGradient, EntmaxBisectLoss, EntmaxBisectLossGradient,
               NormmaxBisect, NormmaxBisectGradient, BudgetBisect, BudgetBisectGradient>(table);
  // clang-format on
}

}  // namespace doppio::ops
