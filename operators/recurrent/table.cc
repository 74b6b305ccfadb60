#include "doppio/operators/family.h"
#include "doppio/operators/recurrent/recurrent.h"

namespace doppio::ops {

void RecurrentFamily(Table& table) { AddOperators<NoFormulas, LSTM, GRU, RNN>(table); }

}  // namespace doppio::ops
