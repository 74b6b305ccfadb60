#include "doppio/operators/family.h"
#include "doppio/operators/language/ctc.h"
#include "doppio/operators/language/tokens.h"

namespace doppio::ops {

void LanguageFamily(Table& table) {
  AddOperators<NoFormulas, SinusoidPositionEncoding, Perplexity, CTCGreedyDecoder,
               CTCBeamSearchDecoder>(table);
}

}  // namespace doppio::ops
