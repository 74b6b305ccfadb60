// Internal: which blobs a net reads from outside and which it leaves behind. Every list has each
// name once, in the order of the operators, and covers the nets that are nested in them.
#pragma once

#include <string>
#include <vector>

#include "doppio/proto/doppio.pb.h"

namespace doppio::internal {

using Names = std::vector<std::string>;

struct BlobNames {
  Names inputs;
  Names outputs;
};

// What the nets among an operator's arguments read from outside, and all that they write. One named
// `body` is a function: its external_input, and all that it writes, are blobs of its own.
BlobNames NestedBlobs(const OperatorDef& op);

// Whether it belongs to a backward pass.
bool IsGradientOperator(const OperatorDef& op);

// All that it reads or writes.
Names AllBlobs(const NetDef& net);

// All that it writes, also in nested nets.
Names WrittenBlobs(const NetDef& net);

// Read before any operator has written them: the data and the weights.
Names FreeInputs(const NetDef& net);

// The free inputs that an operator also writes.
Names OverwrittenInputs(const NetDef& net);

// Written, and not read afterwards.
Names UnreadOutputs(const NetDef& net);

// Its external_output as it stands, or else those.
Names OutputsOf(const NetDef& net);

}  // namespace doppio::internal
