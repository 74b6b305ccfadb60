#include "doppio/operators/family.h"
#include "doppio/operators/sequence/sequence.h"

namespace doppio::ops {

void SequenceFamily(Table& table) {
  AddOperators<NoFormulas, SequenceConstruct, CopySequence, SequenceInsert, SequenceErase,
               SequenceAt, SequenceLength, SplitToSequence, ConcatFromSequence>(table);
}

}  // namespace doppio::ops
