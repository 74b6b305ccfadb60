#include "doppio/operators/family.h"
#include "doppio/operators/recurrent/recurrent.h"
#include "doppio/operators/recurrent/units.h"

namespace doppio::ops {

void RecurrentFamily(Table& table) {
  AddOperators<NoFormulas, LSTM, GRU, RNN, LSTMUnit, LSTMUnitGradient, GRUUnit, GRUUnitGradient>(
      table);
}

}  // namespace doppio::ops
