#include "doppio/operators/family.h"
#include "doppio/operators/signal/fourier.h"

namespace doppio::ops {

void SignalFamily(Table& table) { AddOperators<NoFormulas, DFT, STFT>(table); }

}  // namespace doppio::ops
