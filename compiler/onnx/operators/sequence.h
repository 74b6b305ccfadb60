// Internal: what translations know of a value that is a sequence. Its blob holds a TensorSequence.
#pragma once

#include "doppio/compiler/onnx/node.h"

namespace doppio::onnx {

struct Sequence {
  // A tensor cut into pieces of one size, however many there are.
  struct EvenSplit {
    Value whole;
    int64_t axis;
    int64_t size;
    bool drops_axis;
  };

  DType dtype;  // Of its tensors.
  // Where the graph spells out its tensors, translations read those and not the blob. Their ranks
  // then stay known, and the passes drop the operators that build the sequence.
  std::optional<Values> tensors;
  std::optional<EvenSplit> split;
};

// Whether both are tensors, or both sequences, of one type.
inline bool HaveSameType(const Value& a, const Value& b) {
  return a.dtype == b.dtype &&
         (!a.sequence || !b.sequence || a.sequence->dtype == b.sequence->dtype);
}

// `value`, which has the type of `model` but may have other content.
inline Value TypedLike(Value value, const Value& model) {
  if (model.sequence) value.sequence = std::make_shared<Sequence>(Sequence{model.sequence->dtype});
  return value;
}

}  // namespace doppio::onnx
